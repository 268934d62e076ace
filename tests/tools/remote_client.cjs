// Drives `ctxfs serve` with the official TypeScript SDK, in two sessions, and prints what it was given.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StreamableHTTPClientTransport } = require("@modelcontextprotocol/sdk/client/streamableHttp.js");

async function connect() {
  const client = new Client({ name: "test", version: "1" });
  const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
  const transport = new StreamableHTTPClientTransport(new URL(process.argv[2]), { requestInit });
  await client.connect(transport);
  const run = (command, options) => client.callTool({ name: "run", arguments: { command } }, undefined, options);
  const firstLine = async (command) => (await run(command)).content[0].text.split("\n")[0];
  return { client, run, firstLine, end: () => transport.terminateSession().then(() => client.close()) };
}

async function main() {
  const [one, two] = [await connect(), await connect()];
  await one.run("echo kept > /tmp/note");
  const seen = {
    tools: (await one.client.listTools()).tools.map((tool) => tool.name),
    agent: await one.firstLine("jq -r .agent state/agent.json"),
    call: await one.firstLine("tools/api/g/get --order 7"),
    cancelled: await one.run("sleep 600", { timeout: 300 }).catch(() => true),
    own: await one.firstLine("cat /tmp/note"),
    other: (await two.run("cat /tmp/note")).isError,
  };
  await Promise.all([one.end(), two.end()]);
  console.log(JSON.stringify(seen));
}

main();
