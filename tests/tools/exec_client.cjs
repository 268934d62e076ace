// Drives `ctxfs mcp` with the official TypeScript SDK, and prints what it was given.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport({ command: "ctxfs", args: ["mcp"], env: process.env }));
  const run = (args, options) => client.callTool({ name: "run", arguments: args }, undefined, options);
  const { tools } = await client.listTools();
  await run({ command: "cd /tmp; cat > note", stdin: "kept\n" });
  const cancelled = await run({ command: "sleep 600" }, { timeout: 300 }).catch(() => "cancelled");
  const together = await Promise.all([run({ command: "cat note" }), run({ command: "exit 3" })]);
  await client.close();
  console.log(JSON.stringify({ tools, cancelled, together }));
}

main();
