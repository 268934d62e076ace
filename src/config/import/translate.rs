//! Reads a server's entry by its client's rules. It touches no file and goes on past a problem,
//! so that a pass without any variables finds all that the entry names.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::time::Duration;

use serde_json::Value;

use super::client::Client;
use super::entry::{Origin, Server};
use super::naming::tool_pattern;
use super::syntax::{Piece, pieces};
use crate::Variables;
use crate::credentials::secrets_of_variable;

#[derive(Default)]
pub struct Translation {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    pub url: Option<String>,
    pub is_sse: bool,
    pub headers: BTreeMap<String, String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub redirect_url: Option<String>,
    pub scopes: Vec<String>,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub timeout: Option<Duration>,
    pub variable_names: BTreeSet<String>,
    pub secrets: Vec<String>,
    pub problems: Vec<String>,
}

pub fn translate(server: &Server, variables: &Variables) -> Translation {
    let mut reader = Reader { origin: &server.origin, variables, out: Translation::default() };
    reader.server(&server.entry);
    reader.filters(&server.entry, &server.denied_tools);
    reader.timeout(&server.entry);
    reader.out
}

struct Reader<'a> {
    origin: &'a Origin,
    variables: &'a Variables,
    out: Translation,
}

impl Reader<'_> {
    fn server(&mut self, entry: &Value) {
        if entry["headersHelper"].is_string() {
            self.refuse("ctxfs does not run `headersHelper`");
        }
        if entry["sandboxEnabled"] == true {
            self.refuse("ctxfs has no sandbox for `sandboxEnabled`");
        }
        let kind = entry["type"].as_str();
        let url_key = ["httpUrl", "url"].into_iter().find(|&key| !entry[key].is_null());
        match (kind, url_key) {
            (None | Some("stdio"), None) | (Some("stdio"), _) => self.program(entry),
            (None | Some("http" | "streamable-http" | "streamableHttp" | "sse"), Some(key)) => {
                self.out.is_sse = key == "url" && kind == Some("sse");
                self.out.url = self.text(entry, key);
                self.endpoint(entry);
            }
            (Some("http" | "sse"), None) => self.problem("add its `url`".into()),
            _ => self.problem("`type` must be stdio, http or sse".into()),
        }
    }

    fn program(&mut self, entry: &Value) {
        let Some(program) = self.text(entry, "command").filter(|word| !word.is_empty()) else {
            return self.problem("add its `command` or `url`".into());
        };
        // Cursor takes a whole command line here.
        let is_line = self.origin.client == Client::Cursor
            && entry["args"].as_array().is_none_or(Vec::is_empty)
            && program.split_once(' ').is_some_and(|(first, _)| !first.contains('/'));
        if is_line && program.contains(['"', '\'', '\\']) {
            self.problem("move the arguments from `command` into `args`".into());
        }
        self.out.command = match is_line {
            true => program.split_whitespace().map(String::from).collect(),
            false => [vec![program], self.list(entry, "args")].concat(),
        };
        (self.out.cwd, self.out.env_file) = (self.text(entry, "cwd"), self.text(entry, "envFile"));
        for item in entry["env_vars"].as_array().into_iter().flatten() {
            let Some(name) = item.as_str().or(item["name"].as_str()) else { continue };
            let value = self.lookup(name);
            self.out.env.extend(value.map(|value| (name.into(), value)));
        }
        let env = self.map(entry, "env");
        self.out.env.extend(env);
    }

    fn endpoint(&mut self, entry: &Value) {
        self.out.headers = self.map(entry, "headers");
        let fixed = self.map(entry, "http_headers");
        self.out.headers.extend(fixed);
        for (header, variable) in self.map(entry, "env_http_headers") {
            let value = self.lookup(&variable).filter(|value| !value.trim().is_empty());
            self.out.headers.extend(value.map(|value| (header, value)));
        }
        if let Some(variable) = self.text(entry, "bearer_token_env_var") {
            let token = self.variable(&variable, None);
            self.out.headers.retain(|name, _| !name.eq_ignore_ascii_case("authorization"));
            self.out.headers.insert("Authorization".into(), format!("Bearer {token}"));
        }
        let (app, id, secret) = match self.origin.client {
            Client::Cursor => (&entry["auth"], "CLIENT_ID", "CLIENT_SECRET"),
            Client::Codex => (&entry["oauth"], "client_id", "client_secret"),
            _ => (&entry["oauth"], "clientId", "clientSecret"),
        };
        (self.out.client_id, self.out.client_secret) = (self.text(app, id), self.text(app, secret));
        let port =
            self.text(app, "callbackPort").map(|port| format!("http://localhost:{port}/callback"));
        // A registered app takes no address but its own, which is the client's unless it says so.
        let usual = match self.origin.client {
            Client::Gemini => Some("http://localhost:7777/oauth/callback".to_owned()),
            _ => None,
        };
        let stated = self.text(app, "redirectUri").or_else(|| self.text(app, "callback_url"));
        self.out.redirect_url = stated.or(port).or(usual);
        self.out.scopes = match app["scopes"].as_str() {
            Some(scopes) => scopes.split_whitespace().map(String::from).collect(),
            None => [self.list(app, "scopes"), self.list(entry, "scopes")].concat(),
        };
    }

    fn filters(&mut self, entry: &Value, denied: &[String]) {
        let (include, exclude) = match self.origin.client {
            Client::Codex => ("enabled_tools", "disabled_tools"),
            _ => ("includeTools", "excludeTools"),
        };
        (self.out.include, self.out.exclude) =
            (self.patterns(entry, include), self.patterns(entry, exclude));
        self.out.exclude.extend_from_slice(denied);
        if entry[include].is_array() && self.out.include.is_empty() {
            self.out.exclude.push("**".into());
        }
    }

    fn patterns(&mut self, entry: &Value, key: &str) -> Vec<String> {
        let names = self.list(entry, key);
        // Gemini also takes `name(arguments)`.
        let bare = names.iter().map(|name| name.split('(').next().unwrap_or(name));
        bare.map(tool_pattern).collect::<Option<_>>().unwrap_or_else(|| {
            self.refuse(&format!("a name in `{key}` cannot be matched to an action"));
            Vec::new()
        })
    }

    fn timeout(&mut self, entry: &Value) {
        let (key, per_second, least) = match self.origin.client {
            Client::Codex => ("tool_timeout_sec", 1.0, 0.001),
            Client::Gemini => ("timeout", 1000.0, 0.001),
            Client::ClaudeCode => ("timeout", 1000.0, 1.0),
            _ => return,
        };
        let seconds = entry[key].as_f64().map(|number| number / per_second);
        let seconds = seconds.filter(|&seconds| seconds >= least);
        self.out.timeout = seconds.map(|seconds| Duration::from_secs_f64(seconds.min(1e7)));
    }

    fn text(&mut self, parent: &Value, key: &str) -> Option<String> {
        self.scalar(&parent[key], key)
    }

    fn list(&mut self, parent: &Value, key: &str) -> Vec<String> {
        if !parent[key].is_null() && !parent[key].is_array() {
            self.problem(format!("`{key}` must be a list"));
        }
        let items = parent[key].as_array().into_iter().flatten();
        items.filter_map(|item| self.scalar(item, key)).collect()
    }

    fn map(&mut self, parent: &Value, key: &str) -> BTreeMap<String, String> {
        if !parent[key].is_null() && !parent[key].is_object() {
            self.problem(format!("`{key}` must hold values by name"));
        }
        let items = parent[key].as_object().into_iter().flatten();
        items.filter_map(|(name, item)| Some((name.clone(), self.scalar(item, key)?))).collect()
    }

    fn scalar(&mut self, value: &Value, key: &str) -> Option<String> {
        match value {
            Value::String(text) => {
                return Some(
                    pieces(self.origin.client, text).iter().map(|p| self.piece(p)).collect(),
                );
            }
            Value::Number(_) | Value::Bool(_) => return Some(value.to_string()),
            Value::Null => {}
            _ => self.problem(format!("`{key}` holds a list or an object where a string belongs")),
        }
        None
    }

    fn piece(&mut self, piece: &Piece) -> String {
        let workspace = &self.origin.workspace;
        match *piece {
            Piece::Text(text) => text.into(),
            Piece::Variable { name, default } => self.variable(name, default),
            Piece::Input(id) => self.input(id),
            Piece::Home => env::home_dir().unwrap_or_default().to_string_lossy().into(),
            Piece::Workspace => workspace.to_string_lossy().into(),
            Piece::WorkspaceName => {
                workspace.file_name().unwrap_or_default().to_string_lossy().into()
            }
            Piece::EditorOnly(name) => {
                self.refuse(&format!("only the editor knows ${{{name}}}"));
                String::new()
            }
        }
    }

    fn variable(&mut self, name: &str, default: Option<&str>) -> String {
        let value = self.lookup(name).filter(|value| !value.is_empty() || default.is_none());
        value.or(default.map(String::from)).unwrap_or_else(|| {
            self.problem(format!(
                "the variable {name} is not set; export it and run the command again"
            ));
            String::new()
        })
    }

    fn input(&mut self, id: &str) -> String {
        let name = id.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
        let name = format!("CTXFS_INPUT_{name}");
        let mut inputs = self.origin.inputs.as_array().into_iter().flatten();
        let default = inputs.find(|input| input["id"] == id).and_then(|i| i["default"].as_str());
        let given = self.lookup(&name);
        let mut inputs = self.origin.inputs.as_array().into_iter().flatten();
        if inputs.any(|input| input["id"] == id && input["password"] == true) {
            self.out.secrets.extend(given.clone());
        }
        given.or(default.map(String::from)).unwrap_or_else(|| {
            self.problem(format!(
                "${{input:{id}}} has no value; export it as {name} and run the command again"
            ));
            String::new()
        })
    }

    fn lookup(&mut self, name: &str) -> Option<String> {
        self.out.variable_names.insert(name.into());
        let value = self.variables.get(name)?;
        self.out.secrets.extend(secrets_of_variable(name, value).into_iter().map(String::from));
        Some(value.clone())
    }

    fn refuse(&mut self, why: &str) {
        self.problem(format!("{why}; write this server as a [tools.NAME] of the same name"));
    }

    fn problem(&mut self, problem: String) {
        if !self.out.problems.contains(&problem) {
            self.out.problems.push(problem);
        }
    }
}
