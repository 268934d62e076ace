// Two HTTPS origins and a proxy to the first, with the certificates in the folder given. It prints
// the URLs of the first origin and of the proxy.
const [fs, http, https, net] = ["fs", "http", "https", "net"].map((name) => require(`node:${name}`));

const read = (name) => fs.readFileSync(`${process.argv[2]}/${name}`);
const tls = { key: read("server.key"), cert: read("server.pem"), ca: read("ca.pem") };
const tunnels = new Set();

function answer(request, response) {
  if (request.url === "/away") {
    return response.writeHead(302, { location: `https://127.0.0.1:${other.address().port}/me` }).end();
  }
  const client = request.socket.getPeerCertificate().subject?.CN ?? null;
  response.end(JSON.stringify({ client, proxied: tunnels.has(request.socket.remotePort) }));
}

const [api, other] = [0, 1].map(() => https.createServer({ ...tls, requestCert: true, rejectUnauthorized: false }, answer));
const proxy = http.createServer().on("connect", (_, client) => {
  const upstream = net.connect(api.address().port, "127.0.0.1", () => {
    tunnels.add(upstream.localPort);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.pipe(upstream).pipe(client);
  });
  for (const socket of [client, upstream]) socket.on("error", () => socket.destroy());
});

const listen = (server) => new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
Promise.all([api, other, proxy].map(listen)).then(() =>
  console.log(`https://127.0.0.1:${api.address().port} http://127.0.0.1:${proxy.address().port}`),
);
process.stdin.resume().on("end", () => process.exit());
