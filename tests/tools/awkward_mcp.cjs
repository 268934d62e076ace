// An MCP server with awkward tools and sessions. Arguments: `stdio` or `http`, the revision that it
// speaks, and how many seconds it takes to start.
const http = require("node:http");
const readline = require("node:readline");

const [transport, revision, delay = 0] = process.argv.slice(2);
const seen = [];
let session = 1;
let held;
let polls = 0;

const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
const task = (taskId, status, more) => ({
  taskId, status, createdAt: "2026-01-01T00:00:00Z", lastUpdatedAt: "2026-01-01T00:00:00Z",
  ttlMs: null, pollIntervalMs: 50, resultType: "complete", ...more,
});
const tools = {
  echo: (args) => text(JSON.stringify(args)),
  big: () => text("x".repeat(10_000_000)),
  count: ({ of }) => text(seen.filter((entry) => entry === of).length),
  expire: () => text(session++),
  drop: () => text("lost"),
  resume: () => text("resumed"),
  task: () => task("short", "working", { resultType: "task" }),
  endless: () => task("endless", "working", { resultType: "task" }),
  mixed: () => ({ content: [
    { type: "resource", resource: { uri: "x://note", text: "a note" } },
    { type: "resource", resource: { uri: "x://a/data.bin", blob: "AAH/" } },
    { type: "audio", mimeType: "audio/wav", data: "UklGRg==" },
    { type: "resource_link", name: "site", uri: "https://example.com/" },
  ] }),
};
for (const name of ["a/b", "a b", "..", "Case", "case"]) tools[name] = () => text(name);
const inputSchema = {
  type: "object",
  $defs: { Point: { type: "object", properties: { x: { type: "integer" } } } },
  properties: {
    of: { type: "string" },
    help: { type: "string" },
    stamp: { type: "string" },
    at: { $ref: "#/$defs/Point" },
    limit: { anyOf: [{ type: "integer" }, { type: "null" }] },
  },
};

function result(method, params) {
  const capabilities = { tools: {} };
  const fresh = { resultType: "complete", ttlMs: 0, cacheScope: "private" };
  switch (method) {
    case "server/discover":
      return revision === "2026-07-28" && { supportedVersions: [revision], capabilities, ...fresh };
    case "initialize":
      return { protocolVersion: revision, capabilities, serverInfo: { name: "awkward", version: "1" } };
    case "tools/list":
      return { tools: Object.keys(tools).map((name) => ({ name, inputSchema })), ...fresh };
    case "tools/call":
      return tools[params.name](params.arguments);
    case "tasks/get":
      return params.taskId === "short" && ++polls > 2
        ? task("short", "completed", { result: text("done") })
        : task(params.taskId, "working");
    case "tasks/cancel":
      return { resultType: "complete" };
  }
}

function answer({ id, method, params }) {
  seen.push(params?.name ?? method);
  if (id === undefined) return undefined;
  const found = result(method, params);
  const reply = found ? { result: found } : { error: { code: -32601, message: "no such method" } };
  return JSON.stringify({ jsonrpc: "2.0", id, ...reply });
}

async function serve(request, response) {
  const stream = { "content-type": "text/event-stream" };
  if (request.headers["x-key"] !== "open-sesame") return response.writeHead(403).end("no key");
  if (request.headers["last-event-id"] === "1") return response.writeHead(200, stream).end(`id: 2\ndata: ${held}\n\n`);
  if (request.method !== "POST") return response.writeHead(405).end();
  let body = "";
  for await (const chunk of request) body += chunk;
  const message = JSON.parse(body);
  if (message.method !== "initialize" && request.headers["mcp-session-id"] !== `${session}`) {
    return response.writeHead(404).end();
  }
  const reply = answer(message);
  if (!reply) return response.writeHead(202).end();
  if (message.params?.name === "drop") return request.socket.destroy();
  if (message.params?.name === "resume") {
    held = reply;
    return response.writeHead(200, stream).end("id: 1\nretry: 50\ndata: \n\n");
  }
  response.writeHead(200, { "content-type": "application/json", "mcp-session-id": session }).end(reply);
}

if (transport === "http") {
  const server = http.createServer(serve);
  server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/mcp`));
  process.stdin.on("end", () => process.exit()).resume();
} else {
  setTimeout(async () => {
    for await (const line of readline.createInterface(process.stdin)) {
      const reply = answer(JSON.parse(line));
      if (reply) console.log(reply);
    }
  }, delay * 1000);
}
