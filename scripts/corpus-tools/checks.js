// What must hold for each action. Ajv and graphql-js share no code with ctxfs.
"use strict";
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { spawn } = require("node:child_process");
const { randomUUID } = require("node:crypto");
const Ajv = require("ajv/dist/2020");
const graphql = require("graphql");

const ajv = new Ajv();
const SCHEMA_KEYS = ["name", "description", "origin", "effect", "input", "output"];
const SHELL_TIMEOUT_MS = 600_000;

const quoted = (word) => `'${word.replaceAll("'", "'\\''")}'`;

function actionsIn(folder) {
  if (!fs.existsSync(folder)) return [];
  return fs.readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const file = path.join(folder, entry.name);
    if (entry.isDirectory()) return actionsIn(file);
    return entry.name === "README.md" ? [] : [file];
  });
}

// Runs the lines in one shell, which starts programs much faster than Node does.
async function runInShell(lines) {
  const mark = randomUUID();
  const shell = spawn("sh", { stdio: ["pipe", "pipe", "inherit"], timeout: SHELL_TIMEOUT_MS });
  const step = (line) => `command eval ${quoted(line)} </dev/null 2>&1; printf ${mark}%s${mark} $?\n`;
  shell.stdin.end(lines.map(step).join(""));
  const chunks = [];
  for await (const chunk of shell.stdout) chunks.push(chunk);
  const pieces = Buffer.concat(chunks).toString().split(mark);
  return lines.map((_, at) => ({ text: pieces[2 * at] ?? "", exit: pieces[2 * at + 1] }));
}

async function run(lines) {
  const share = Math.ceil(lines.length / os.cpus().length);
  const shells = [];
  for (let at = 0; at < lines.length; at += share) {
    shells.push(runInShell(lines.slice(at, at + share)));
  }
  return (await Promise.all(shells)).flat();
}

function output({ text, exit }, what) {
  if (exit !== "0") throw new Error(`${what} exits ${exit}: ${text}`);
  return text;
}

function checkSchema(text) {
  const description = JSON.parse(text);
  const missing = SCHEMA_KEYS.find((key) => !(key in description));
  if (missing) throw new Error(`--schema lacks ${missing}`);
  for (const side of ["input", "output"]) {
    const schema = description[side];
    if (!ajv.validateSchema(schema)) throw new Error(`${side}: ${ajv.errorsText(ajv.errors)}`);
    checkLeaves(schema, schema);
  }
}

// The meta-schema does not ask whether a reference leads anywhere, or a pattern is a regex.
function checkLeaves(schema, root) {
  if (typeof schema !== "object" || schema === null) return;
  if (typeof schema.pattern === "string") new RegExp(schema.pattern);
  if (typeof schema.$ref === "string") {
    const [start, ...steps] = decodeURIComponent(schema.$ref).split("/");
    const keys = steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~"));
    if (start !== "#" || keys.reduce((place, key) => place?.[key], root) === undefined) {
      throw new Error(`${schema.$ref} leads nowhere`);
    }
  }
  for (const [keyword, inner] of Object.entries(schema)) {
    if (["properties", "patternProperties", "$defs"].includes(keyword)) {
      Object.values(inner).forEach((member) => checkLeaves(member, root));
    } else if (!["const", "default", "enum", "example", "examples"].includes(keyword)) {
      checkLeaves(inner, root);
    }
  }
}

function readGraphqlSchema(file) {
  const text = fs.readFileSync(file, "utf8");
  if (!file.endsWith(".json")) return graphql.buildSchema(text, { assumeValid: true });
  const json = JSON.parse(text);
  return graphql.buildClientSchema(json.data ?? json, { assumeValid: true });
}

function checkDocument(preview, schema) {
  const { query, variables } = JSON.parse(preview.slice(preview.indexOf("\n\n")));
  const document = graphql.parse(query);
  const { variableDefinitions } = graphql.getOperationAST(document);
  const [error] = [
    ...graphql.validate(schema, document),
    ...(graphql.getVariableValues(schema, variableDefinitions, variables ?? {}).errors ?? []),
  ];
  if (error) throw new Error(`the document: ${error.message}`);
}

// Gives the size of each action's help, and the first problem of each action that has one.
async function checkSource(folder, { file, isGraphql }) {
  const actions = actionsIn(folder);
  const helps = await run(actions.map((action) => `${quoted(action)} --ctx.help`));
  const schemas = await run(actions.map((action) => `${quoted(action)} --ctx.schema`));
  const examples = helps.map(({ text }) => text.match(/^Example: .*$/gm)?.at(-1).slice(9));
  const dryRuns = await run(examples.map((line) => (line ? `${line} --ctx.dry-run` : ":")));
  const graphqlSchema = isGraphql && readGraphqlSchema(file);

  const problems = actions.flatMap((action, at) => {
    try {
      if (!/^Usage: /m.test(output(helps[at], "--help"))) throw new Error("the help has no usage");
      checkSchema(output(schemas[at], "--schema"));
      if (!examples[at]) throw new Error("the help has no example");
      const preview = output(dryRuns[at], examples[at]);
      if (graphqlSchema) checkDocument(preview, graphqlSchema);
      return [];
    } catch ({ message }) {
      return [`${path.relative(folder, action)}: ${message.replace(/\s+/g, " ").slice(0, 500)}`];
    }
  });
  return { sizes: helps.map(({ text }) => Buffer.byteLength(text)), problems };
}

module.exports = { checkSource };
