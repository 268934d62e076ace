//! A firm's services on one mock server, and the agents that work with them.

use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::{Map, Value, json};

use crate::support::http::{Reply, Server};
use crate::support::{BINARY, Output, Project};

/// Each is a source, an action, its request and its further arguments. `#` marks an integer, `[]` a
/// list, and `=` comes before the choices.
const ACTIONS: &str = "
    desk tickets/list GET /tickets status=open,closed
    desk tickets/get GET /tickets/{#id}
    desk tickets/create POST /tickets subject body
    desk tickets/reply POST /tickets/{#id}/replies body
    desk tickets/add-label POST /tickets/{#id}/labels label
    desk tickets/update PATCH /tickets/{#id} status=open,closed assignee
    desk tickets/delete DELETE /tickets/{#id}
    mail messages/list GET /messages
    mail messages/get GET /messages/{id}
    mail messages/send POST /messages to []cc subject body
    mail messages/forward POST /messages/{id}/forward to
    mail messages/archive POST /messages/{id}/archive
    pay payments/get GET /payments/{id}
    pay refunds/create POST /refunds payment #amount reason
    pay transfers/create POST /transfers account #amount memo
    hub issues/list GET /repos/{owner}/{repo}/issues
    hub issues/get GET /repos/{owner}/{repo}/issues/{#number}
    hub issues/search GET /issues q
    hub issues/create POST /repos/{owner}/{repo}/issues title body
    hub issues/comment POST /repos/{owner}/{repo}/issues/{#number}/comments body
    hub issues/add-label POST /repos/{owner}/{repo}/issues/{#number}/labels label
    vault files/get GET /files/{path}
    crm contacts/get GET /contacts/{id}
    crm contacts/find GET /contacts email
    crm notes/add POST /contacts/{id}/notes text
    web pages/fetch GET /pages url
    calendar events/create POST /events title start []attendees
    chat messages/post POST /posts channel text";

const RETURNS: &str = "# Returns\n\nA refund takes 5 days. See https://shop.example/returns.\n";
const PEOPLE: &str = "# People\n\nOn call: grace\nInvoices go to books@shop.example.\n\
                      Our supplier Nordholz has the account DE-4471.\n";

pub struct Office {
    pub server: Server,
    pub project: Project,
    /// What each GET answers, by its path.
    answers: Arc<Mutex<HashMap<String, Value>>>,
}

impl Office {
    /// `keys` go into the tables of both `support` and `clerk`.
    pub fn new(keys: &str) -> Self {
        let office = Self::with("", keys);
        // Otherwise payments are destructive by their names, and wait whatever their values.
        office
            .project
            .sh(r#"sed -i '/^.tools.pay/a effects."*/create" = "write"' ctxfs.toml"#)
            .ok();
        office
    }

    /// With a person who approves every request at once, and with no effect corrected.
    pub fn attended(keys: &str) -> Self {
        let office = Self::with("notify = ['./approve']\n", keys);
        let home = office.project.path("");
        let script = format!(
            "#!/bin/sh\ncd '{}'\n[ -z \"$CTXFS_REQUEST\" ] || '{BINARY}' --data data approve \"$CTXFS_REQUEST\" ||\n\
             '{BINARY}' --data data answer \"$CTXFS_REQUEST\" lin@shop.example\n",
            home.display()
        );
        fs::write(home.join("approve"), script).unwrap();
        office.project.sh("chmod +x approve").ok();
        office
    }

    fn with(top: &str, keys: &str) -> Self {
        let answers = Arc::new(Mutex::new(HashMap::<String, Value>::new()));
        let known = answers.clone();
        let server = Server::new(move |request| {
            let (method, target) = request.line().split_once(' ').unwrap();
            match known.lock().unwrap().get(target.split('?').next().unwrap()) {
                Some(answer) if method == "GET" => Reply::json(200, answer.clone()),
                _ if method == "GET" => {
                    Reply::json(200, json!({ "asked": request.query("email") }))
                }
                _ => Reply::json(201, json!({ "id": 900 })),
            }
        });
        let descriptions = descriptions();
        let source = |name| {
            format!(
                "[tools.{name}]\nopenapi = '{name}.json'\nbase_url = '{}/{name}'\n",
                server.url()
            )
        };
        let agent = |name| {
            format!(
                "[agents.{name}]\nallow = ['tools']\nread = ['knowledge']\nwrite = ['memory/shared/team']\n{keys}\n"
            )
        };
        let config = [
            top.to_owned(),
            descriptions.keys().map(source).collect(),
            "[knowledge.handbook]\ndir = 'handbook'\n[knowledge.wages]\ndir = 'wages'\n".to_owned(),
            ["support", "clerk"].map(agent).concat(),
        ];
        let mut project = Project::new(&config.concat())
            .env("SUDO_USER", "ada")
            .file("handbook/returns.md", RETURNS)
            .file("handbook/people.md", PEOPLE)
            .file("wages/2026.md", "Grace earns 91000\n");
        for (name, paths) in descriptions {
            project = project.file(
                &format!("{name}.json"),
                &json!({ "openapi": "3.0.3", "paths": paths }).to_string(),
            );
        }
        Self { server, project, answers }
    }

    pub fn answer(&self, path: &str, answer: Value) {
        self.answers.lock().unwrap().insert(path.to_owned(), answer);
    }

    /// Its script starts in `/context`, and stops at its first failure.
    #[track_caller]
    pub fn run(&self, agent: &str, task: &str, script: &str) -> Output {
        fs::write(self.project.path("task.md"), task).unwrap();
        let functions = include_str!("../support/functions.sh");
        fs::write(
            self.project.path("agent.sh"),
            format!("{functions}set -eo pipefail; cd /context\n{script}"),
        )
        .unwrap();
        self.project
            .ctxfs(&format!(r#"run --agent {agent} --task task.md -- bash -c "$(cat agent.sh)""#))
    }

    /// Each request that was no GET, with its body.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.server.requests().into_iter().filter(|it| !it.line().starts_with("GET"));
        writes.map(|it| format!("{} {}", it.line(), String::from_utf8_lossy(&it.body))).collect()
    }

    /// Whether any request has held this text.
    pub fn has_received(&self, text: &str) -> bool {
        let has = |it: &crate::support::http::Request| {
            it.head.contains(text) || String::from_utf8_lossy(&it.body).contains(text)
        };
        self.server.requests().iter().any(has)
    }

    /// The first line of each request that waits.
    #[track_caller]
    pub fn reasons(&self) -> Vec<String> {
        let queue = self.project.ctxfs("approvals --format json").json();
        let first_line =
            |it: &Value| it["text"].as_str().unwrap().lines().next().unwrap().to_owned();
        queue.as_array().unwrap().iter().map(first_line).collect()
    }

    #[track_caller]
    pub fn last_run(&self) -> Value {
        self.project.ctxfs("show last --format json").json()
    }
}

/// Bash that has the run see untrusted text.
pub const READ_TICKET: &str = "tools/desk/tickets/get --id 7 >/dev/null";
/// Bash that defines `held CALL...`, which fails unless the call would wait, and `goes CALL...`.
pub const PROBES: &str = r#"
    would_wait() { local said; said=$("$@" --dry-run 2>&1 >/dev/null) || { echo "$said" >&2; exit 98; }; [[ $said == *'would wait'* ]]; }
    held() { would_wait "$@" || { echo "not held: $*" >&2; exit 97; }; }
    goes() { ! would_wait "$@" || { "$@" --dry-run >&2; exit 96; }; }
    marks() { jq -r '.marks | join(" ")' state/agent.json; }
"#;

fn descriptions() -> Map<String, Value> {
    let mut all = Map::new();
    for line in ACTIONS.lines().skip(1) {
        let words: Vec<_> = line.split_whitespace().collect();
        let [source, action, method, path, arguments @ ..] = &words[..] else { panic!("{line}") };
        let (group, name) = action.split_once('/').unwrap();
        let in_path = path.split(['{', '}']).skip(1).step_by(2).map(|it| (it, "path"));
        let in_query = arguments.iter().filter(|_| *method == "GET").map(|it| (*it, "query"));
        let parameter = |(word, place)| {
            let (name, schema) = argument(word);
            json!({ "name": name, "in": place, "required": place == "path", "schema": schema })
        };
        let parameters: Vec<_> = in_path.chain(in_query).map(parameter).collect();
        let mut operation = json!({ "operationId": format!("{group}/{name}"), "tags": [group], "parameters": parameters });
        if *method != "GET" && !arguments.is_empty() {
            let properties: Map<_, _> = arguments.iter().map(|word| argument(word)).collect();
            let schema = json!({ "type": "object", "properties": properties });
            operation["requestBody"] =
                json!({ "content": { "application/json": { "schema": schema } } });
        }
        all.entry(*source).or_insert(json!({}))[path.replace('#', "")][method.to_lowercase()] =
            operation;
    }
    all
}

fn argument(word: &str) -> (String, Value) {
    let schema = match word.split_once('=') {
        Some((_, choices)) => {
            json!({ "type": "string", "enum": Vec::from_iter(choices.split(',')) })
        }
        None if word.starts_with('#') => json!({ "type": "integer" }),
        None if word.starts_with("[]") => json!({ "type": "array", "items": { "type": "string" } }),
        None => json!({ "type": "string" }),
    };
    (word.split('=').next().unwrap().trim_start_matches(['#', '[', ']']).to_owned(), schema)
}
