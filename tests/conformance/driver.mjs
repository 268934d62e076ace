// driver.mjs URL: uses the server at URL through the `ctxfs` on PATH, as a person with a browser
// would. It calls every action, signs in when ctxfs asks for that, and answers every question.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

// Above the suite's limit of three, so that it is ctxfs that has to stop asking.
const MAX_LOGINS = 5;
const SAMPLES = { string: "a", number: 2, integer: 2, boolean: true, object: {}, array: [], null: null };

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const folder = mkdtempSync(join(tmpdir(), "ctxfs-conformance."));
const env = { ...process.env, CTXFS_CONFIG: join(folder, "ctxfs.toml"), CTXFS_DATA: join(folder, "data") };
let logins = 0;

function config(url) {
  const { client_id, client_secret, issuer } = context;
  const oauth = { client_id, client_secret, issuer };
  if (scenario === "auth/basic-cimd") {
    // The suite expects this address as the client's ID. Nobody fetches it.
    oauth.client_metadata_url = "https://conformance-test.local/client-metadata.json";
  }
  const keys = Object.entries(oauth).filter(([, value]) => value);
  const lines = keys.map(([key, value]) => `oauth.${key} = ${JSON.stringify(value)}`);
  return ["[tools.server]", `mcp = ${JSON.stringify(url)}`, ...lines, ""].join("\n");
}

function ctxfs(args, watch = () => {}) {
  const child = spawn("ctxfs", args, { env, stdio: ["ignore", "pipe", "pipe"] });
  const output = { stdout: "", stderr: "" };
  child.stdout.on("data", (data) => watch((output.stdout += data)));
  child.stderr.on("data", (data) => (output.stderr += data));
  return new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (code) => {
      if (args[0] !== "approvals") console.log(`$ ctxfs ${args.join(" ")}\n${output.stdout}${output.stderr}`);
      resolve({ code, ...output });
    });
  });
}

async function must(running) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(stderr);
  return stdout;
}

async function logIn() {
  if (++logins > MAX_LOGINS) throw new Error("ctxfs keeps asking for a sign-in");
  let visit;
  const browse = (said) => {
    const address = said.match(/^ +(http\S+)\n/m)?.[1];
    if (address) visit ??= fetch(address).catch(console.error);
  };
  await must(ctxfs(["login", "server"], browse));
}

const asksForLogin = (text) => text.includes("`ctxfs login server`");

async function load() {
  for (;;) {
    const [{ error }] = JSON.parse(await must(ctxfs(["status", "--format", "json"]))).sources;
    if (!error) return;
    if (!asksForLogin(error)) throw new Error(error);
    await logIn();
  }
}

// What the schema requires, and nothing else.
function sample({ properties = {}, required = [] }) {
  return Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type ?? "string"]]));
}

// The suite gives a null where its schema allows none, and takes a missing argument for the same.
function withoutNulls(values) {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== null));
}

async function answerUntil(running) {
  const ended = running.then(() => true);
  while (!(await Promise.race([ended, sleep(100)]))) {
    const waiting = JSON.parse(await must(ctxfs(["approvals", "--format", "json"])));
    // No field is filled in, so the defaults are up to ctxfs.
    for (const { id } of waiting) await must(ctxfs(["answer", String(id), "{}"]));
  }
  return running;
}

async function call(path, values) {
  const args = ["call", path, "--json", JSON.stringify(values)];
  for (;;) {
    const outcome = await answerUntil(ctxfs(args));
    // That scenario's server lists a tool but has no `tools/call`.
    if (scenario === "json-schema-ref-no-deref" && outcome.stderr.includes("-32601")) return;
if (!asksForLogin(outcome.stderr)) return must(outcome);
    await logIn();
  }
}

async function* files(path) {
  const { code, stdout } = await ctxfs(["ls", path]);
  if (code !== 0) return;
  if (stdout === `${path}\n`) return yield path;
  for (const name of stdout.split("\n").filter((name) => /^[^.]/.test(name) && !name.endsWith(".md"))) {
    yield* files(`${path}/${name}`);
  }
}

async function useEverything() {
  await must(ctxfs(["mount", join(folder, "context")]));
  await load();
  const plain = (name) => name.replaceAll("_", "-");
  for await (const path of files("tools/server")) {
    const given = context.toolCalls?.find(({ name }) => plain(path).endsWith(`/${plain(name)}`));
    const schema = JSON.parse(await must(ctxfs(["call", path, "--schema"])));
    await call(path, given ? withoutNulls(given.arguments) : sample(schema.input));
  }
  for await (const path of files("knowledge/server")) await must(ctxfs(["cat", path]));
}

writeFileSync(env.CTXFS_CONFIG, config(process.argv.at(-1)));
try {
  await useEverything();
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await must(ctxfs(["stop"]));
  rmSync(folder, { recursive: true });
}
