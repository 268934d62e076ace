// The real server-everything over `sse` or `streamableHttp`, held to a free port on loopback.
const net = require("node:net");

const transport = process.argv[2];
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    const path = transport === "sse" ? "sse" : "mcp";
    process.stdout.write(`http://127.0.0.1:${this.address().port}/${path}\n`);
  });
};
console.log = console.error = () => {};
process.stdin.on("end", () => process.exit()).resume();
import(`${process.env.NODE_PATH}/@modelcontextprotocol/server-everything/dist/transports/${transport}.js`);
