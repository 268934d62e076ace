const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  // Some of its functions run in the page.
  { files: ["tests/tools/console.cjs"], languageOptions: { globals: globals.browser } },
];
