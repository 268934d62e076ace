// An API behind a real OAuth 2 server that rotates refresh tokens. It prints its URL.
const http = require("node:http");
const OAuth = require("@node-oauth/oauth2-server");

const grants = ["authorization_code", "refresh_token", "client_credentials"];
const [codes, access, refresh] = [new Map(), new Map(), new Map()];
const seen = { refresh_token: 0, client_credentials: 0, authorization_code: 0, posts: 0 };

const oauth = new OAuth({
  requireClientAuthentication: { authorization_code: false, refresh_token: false },
  model: {
    getClient: (id, secret) =>
      (id === "app" || (id === "robot" && secret === "robot-secret")) && { id, grants, redirectUris: ["unused:"] },
    validateRedirectUri: (uri) => new URL(uri).hostname === "127.0.0.1",
    getUserFromClient: () => ({ name: "robot" }),
    saveAuthorizationCode: (code, client, user) =>
      code.codeChallengeMethod === "S256" && codes.set(code.authorizationCode, { ...code, client, user }) && code,
    getAuthorizationCode: (code) => codes.get(code),
    revokeAuthorizationCode: (code) => codes.delete(code.authorizationCode),
    saveToken: (token, client, user) => {
      const saved = { ...token, client, user };
      access.set(token.accessToken, saved);
      refresh.set(token.refreshToken, saved);
      return saved;
    },
    getAccessToken: (token) => access.get(token),
    getRefreshToken: (token) => refresh.get(token),
    revokeToken: (token) => refresh.delete(token.refreshToken),
  },
});

const routes = {
  "/authorize": (request, response) =>
    oauth.authorize(request, response, { authenticateHandler: { handle: () => ({ name: "person" }) } }),
  "/token": async (request, response) => {
    seen[request.body.grant_type]++;
    await oauth.token(request, response);
    // Long enough for other calls to want a token meanwhile.
    await new Promise((resolve) => setTimeout(resolve, 200));
  },
  "/me": async (request, response) => {
    seen.posts += request.method === "POST";
    const token = await oauth.authenticate(request, response);
    response.body = { user: token.user.name, scope: token.scope, token: token.accessToken };
  },
  "/revoke-access": () => access.clear(),
  "/revoke-refresh": () => refresh.clear(),
  "/seen": (_, response) => (response.body = seen),
};

const server = http.createServer(async (incoming, outgoing) => {
  let text = "";
  for await (const chunk of incoming) text += chunk;
  const url = new URL(incoming.url, "http://127.0.0.1");
  const [query, body] = [url.searchParams, new URLSearchParams(text)].map((pairs) => Object.fromEntries(pairs));
  const request = new OAuth.Request({ method: incoming.method, headers: incoming.headers, query, body });
  const response = new OAuth.Response();
  try {
    await routes[url.pathname](request, response);
  } catch (error) {
    Object.assign(response, { status: error.code ?? 500, body: { error: error.name } });
  }
  outgoing.writeHead(response.status, response.headers).end(JSON.stringify(response.body));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
process.stdin.resume().on("end", () => process.exit());
