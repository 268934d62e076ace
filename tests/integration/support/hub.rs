//! A project whose agent `bot` has the API `tools/hub`. Its notices go to the file `notified`.

use serde_json::json;

use super::Project;
use super::http::{Reply, Server};

const DESCRIPTION: &str = "
openapi: 3.1.0
paths:
  /repos/{owner}/{repo}:
    parameters:
      - {name: owner, in: path, required: true, schema: {type: string, examples: [octocat]}}
      - {name: repo, in: path, required: true, schema: {type: string}}
    get:
      operationId: get
      tags: [repos]
      parameters: [{name: page, in: query, schema: {type: integer}}]
    patch:
      operationId: move
      tags: [repos]
      requestBody: {content: {application/json: {schema: {properties: {owner: {type: string}}}}}}
    post:
      operationId: free
      tags: [repos]
      requestBody: {content: {application/json: {schema: {type: object}}}}
    put:
      operationId: upload
      tags: [repos]
      requestBody: {content: {application/octet-stream: {}}}
  /charges:
    post:
      operationId: create
      tags: [charges]
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: true
              properties:
                amount: {}
                meta: {type: object, properties: {teamId: {type: string}}}
  /secret:
    get: {operationId: peek, tags: [vault]}
";

/// `rest` goes into the table of the agent `bot`.
pub fn project(rest: &str) -> (Server, Project) {
    let api = Server::new(|_| Reply::json(200, json!([])));
    let config = format!(
        "notify = ['sh', '-c', 'echo \"$0\" >> \"$PROJECT/notified\"']
         tools.hub = {{ openapi = 'hub.yaml', base_url = '{}', browse = true }}
         [agents.bot]
         allow = ['tools/hub']
         {rest}",
        api.url()
    );
    (api, Project::new(&config).file("hub.yaml", DESCRIPTION))
}
