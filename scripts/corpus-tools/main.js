// main.js MOUNT DIR [NAME...]: mounts the descriptions, checks each, and prints the table.
"use strict";
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const { execFile } = require("node:child_process");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { checkSource } = require("./checks.js");

const SHOWN_FAILURES = 10;
const GITHUB_MEDIAN_HELP = 1500;

const fromNpm = (file) => path.join(process.env.NODE_PATH, "@octokit", file);
// The counts are those of the versions in package.json.
const GITHUB = [
  {
    name: "github",
    file: fromNpm("openapi/generated/api.github.com.json"),
    operations: 1234,
    medianHelp: GITHUB_MEDIAN_HELP,
  },
  {
    name: "github-graphql",
    file: fromNpm("graphql-schema/schema.json"),
    operations: 317,
    medianHelp: GITHUB_MEDIAN_HELP,
    isGraphql: true,
  },
];

function readManifest(dir) {
  const lines = fs.readFileSync(path.join(dir, "MANIFEST.tsv"), "utf8").split(/\r?\n/);
  const [header, ...rows] = lines.filter(Boolean).map((line) => line.split("\t"));
  const taken = new Set(GITHUB.map(({ name }) => name));
  return rows.map((cells, index) => {
    const row = Object.fromEntries(header.map((column, at) => [column, cells[at]]));
    if (!row.file || !/^\d+$/.test(row.operations)) {
      throw new Error(`row ${index + 1} of MANIFEST.tsv needs a \`file\` and its \`operations\``);
    }
    // The first folder only sorts the files by kind.
    const [first, second = first] = row.file.split("/");
    let name = second.replace(/\.[a-z]+$/, "").toLowerCase().replace(/[^a-z0-9]+/g, "-");
    if (taken.has(name)) name += `-${index + 1}`;
    taken.add(name);
    const isGraphql = /^graphql/.test(row.spec_version) || /\.(graphqls?|gql)$/.test(row.file);
    return { name, file: path.resolve(dir, row.file), operations: +row.operations, isGraphql };
  });
}

function config({ name, file, isGraphql }, url) {
  const keys = isGraphql ? { graphql: url, schema: file } : { openapi: file, base_url: url };
  const lines = Object.entries(keys).map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`);
  return `[tools.${name}]\n${lines.join("")}`;
}

function printRow(name, ...cells) {
  console.log(name.padEnd(40) + cells.map((cell) => String(cell).padStart(12)).join(""));
}

function median(numbers) {
  const sorted = [...numbers].sort((a, b) => a - b);
  return sorted[Math.floor(sorted.length / 2)] ?? 0;
}

async function main([mount, dir, ...wanted]) {
  const isWanted = ({ name }) => !wanted.length || wanted.some((word) => name.includes(word));
  const sources = [...readManifest(dir), ...GITHUB].filter(isWanted);
  if (!sources.length) throw new Error(`no description has ${wanted.join(" or ")} in its name`);

  // Every source points here, so a dry run that sends anything is caught, and harms nobody.
  const failures = [];
  const trap = net.createServer((socket) => {
    failures.push("a request was sent");
    socket.destroy();
  });
  await once(trap.listen(0, "127.0.0.1").unref(), "listening");
  const url = `http://127.0.0.1:${trap.address().port}`;
  fs.writeFileSync(process.env.CTXFS_CONFIG, sources.map((each) => config(each, url)).join("\n"));
  const { stderr } = await promisify(execFile)(process.env.CTXFS_BIN, ["mount", mount]);
  process.stderr.write(stderr);

  printRow("description", "operations", "actions", "failures", "median help");
  const all = { operations: 0, sizes: [] };
  for (const source of sources) {
    const { sizes, problems } = await checkSource(path.join(mount, "tools", source.name), source);
    if (sizes.length !== source.operations) {
      problems.unshift(`${sizes.length} actions for ${source.operations} operations`);
    }
    if (median(sizes) > source.medianHelp) {
      problems.unshift(`the median help is over ${source.medianHelp} bytes`);
    }
    printRow(source.name, source.operations, sizes.length, problems.length, median(sizes));
    problems.slice(0, SHOWN_FAILURES).forEach((text) => console.error(`  ${source.name}: ${text}`));
    failures.push(...problems);
    all.operations += source.operations;
    all.sizes.push(...sizes);
  }
  printRow("all", all.operations, all.sizes.length, failures.length, median(all.sizes));
  if (failures.length) throw new Error(`${failures.length} failed, the first: ${failures[0]}`);
}

main(process.argv.slice(2)).catch((error) => {
  console.error(`error: ${error.message}`);
  process.exitCode = 1;
});
