// A small issue tracker on graphql-js, on a free loopback port that it prints.
// It appends each request's body to the file that its argument names.
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { buildSchema, graphql } = require("graphql");

const schema = buildSchema(`
  scalar Long
  enum State { OPEN CLOSED }
  interface Node { id: ID! }
  type User implements Node { id: ID!, name: String!, email: String, apiToken: String }
  type Label implements Node { id: ID!, name: String }
  type Issue implements Node {
    id: ID!, title: String!, state: State!, author: User, root: Query
    old: Int @deprecated(reason: "Gone.")
    labels(first: Int, after: String): LabelConnection!
  }
  type PageInfo { hasNextPage: Boolean!, endCursor: String }
  type IssueEdge { cursor: String!, node: Issue! }
  type IssueConnection { edges: [IssueEdge!]!, pageInfo: PageInfo! }
  type LabelConnection { nodes: [Label!]!, pageInfo: PageInfo! }
  type Payroll { total: Int, bonus: Int }
  union Hit = User | Label
  input IssueInput { id: ID, title: String!, state: State = OPEN, labels: [String!] }
  input Lookup @oneOf { id: ID, name: String }
  type IssuePayload { issue: Issue }
  type Query {
    "One issue."
    issue(id: ID!): Issue
    issues(first: Int, last: Int, after: String): IssueConnection!
    search(text: String!): [Hit!]!
    user(by: Lookup!): User
    payroll: Payroll
    echo(number: Long): Long
  }
  type Mutation {
    issueUpdate(id: ID!, input: IssueInput!): IssuePayload
    issueDelete(id: ID!): Boolean
  }
`);

function page(all, { first, after }) {
  if (!first) throw new Error("give first");
  const start = Number(after ?? 0);
  const nodes = all.slice(start, start + first);
  const pageInfo = { hasNextPage: start + first < all.length, endCursor: `${start + nodes.length}` };
  return { nodes, edges: nodes.map((node) => ({ node, cursor: node.id })), pageInfo };
}

const user = { __typename: "User", id: "u1", name: "dev", email: "dev@example.com", apiToken: "t" };
const labels = ["bug", "p1", "ui"].map((name) => ({ __typename: "Label", id: name, name }));
const issues = ["1", "2", "3", "4", "007"].map((id) => ({
  id,
  title: `Issue ${id}`,
  state: "OPEN",
  author: user,
  labels: (args) => page(labels, args),
}));
const rootValue = {
  issue: ({ id }) => issues.find((issue) => issue.id === id) ?? new Error("no such issue"),
  issues: (args) => page(issues, args),
  search: () => [user, labels[0]],
  user: () => user,
  payroll: () => ({ total: 7, bonus: new Error("not yours") }),
  echo: ({ number }) => number,
  issueUpdate: ({ id, input }) => ({ issue: { ...input, id } }),
  issueDelete: () => true,
};

const server = createServer(async (request, response) => {
  const chunks = [];
  for await (const chunk of request) chunks.push(chunk);
  const body = Buffer.concat(chunks).toString();
  appendFileSync(process.argv[2], `${body}\n`);
  if (request.headers.authorization !== "key-5f0c1e7a9b3d") return response.writeHead(401).end();
  const { query, variables } = JSON.parse(body);
  const result = await graphql({ schema, rootValue, source: query, variableValues: variables });
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(result));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
process.stdin.on("end", () => process.exit()).resume();
