//! Every case in `tests/cases`, through a mount.

use std::fs;
use std::path::{Path, PathBuf};

use ctxfs_core::record::hex;
use ctxfs_core::wording::single_quoted;
use parking_lot::Mutex;
use serde_json::Value;

use crate::support::http::{Reply, Request, Server};
use crate::support::{Project, REPOSITORY};

struct Case {
    name: String,
    case: Value,
    spec: PathBuf,
    api: Server,
    elsewhere: Server,
}

impl Case {
    fn load(folder: &Path) -> Self {
        let case: Value =
            serde_json::from_slice(&fs::read(folder.join("case.json")).unwrap()).unwrap();
        let mut specs = ["spec.json", "spec.yaml"].into_iter().map(|name| folder.join(name));
        let spec = specs.find(|path| path.exists()).unwrap();
        let elsewhere = Server::new(|_| Reply::new(200, ""));
        let replies = items(&case["replies"]).iter().map(|it| reply(it, &elsewhere.url()));
        let replies = Mutex::new(replies.collect::<Vec<_>>().into_iter());
        let spec_at = case["serve_spec_at"].clone();
        let description = fs::read(&spec).unwrap();
        let api = Server::new(move |request| match request.line().strip_prefix("GET ") {
            Some(target) if spec_at == target => Reply::new(200, description.clone()),
            _ => replies.lock().next().unwrap_or_else(|| Reply::new(200, "{}")),
        });
        let name = folder.file_name().unwrap().to_str().unwrap().to_owned();
        Self { name, case, spec, api, elsewhere }
    }

    fn config(&self) -> String {
        let url = self.api.url();
        let place = match self.case["serve_spec_at"].as_str() {
            Some(path) => format!("openapi = '{url}{path}'"),
            None => format!("openapi = {:?}\nbase_url = '{url}'", self.spec),
        };
        let auth =
            entries(&self.case["credentials"]).map(|(name, key)| format!("auth.{name} = {key}\n"));
        format!("[tools.{}]\n{place}\n{}", self.name, auth.collect::<String>())
    }

    fn check(&self, project: &Project, words: &str) {
        let Self { name, case, .. } = self;
        let list = format!("find context/tools/{name} -type f -executable");
        let actions = project.sh(&list).ok().stdout.clone();
        assert_eq!(
            actions.lines().count() as u64,
            case["action_count"].as_u64().unwrap_or(1),
            "{name}"
        );
        let is_meant = |action: &&str| {
            case["operation"].is_null()
                || project.sh(&format!("{action} --schema")).json()["origin"] == case["operation"]
        };
        let action = actions.lines().find(is_meant).unwrap();
        let paging = if case["all_pages"] == true { "--all-pages" } else { "" };
        let output = project.sh(&format!("{action} {words} {paging} > stdout"));
        let mut requests = self.api.requests();
        requests.retain(|request| case["serve_spec_at"] != target(request));
        if let Some(word) = case["expect"]["refused"].as_str() {
            output.exits(2).stderr_has(word);
            return assert!(requests.is_empty(), "{name}");
        }
        output.ok();
        self.check_request(&requests[0]);
        let stdout = fs::read(project.path("stdout")).unwrap();
        for (key, expected) in entries(&case["outcome"]) {
            let actual: Value = match key.as_str() {
                "success" => (output.code == 0).into(),
                "output_hex" => hex(&stdout).into(),
                "items" => serde_json::from_slice(&stdout).unwrap(),
                "targets" => requests.iter().map(target).collect(),
                "second_origin_never_sees" => {
                    assert!(!self.elsewhere.last_request().head.contains(&text(expected)));
                    continue;
                }
                other => panic!("{name}: unknown outcome {other}"),
            };
            assert_eq!(actual, *expected, "{name}");
        }
    }

    fn check_request(&self, request: &Request) {
        let name = &self.name;
        let expect = &self.case["expect"];
        let boundary = request.header("content-type").and_then(|it| it.split_once("boundary="));
        let filled = |value| text(value).replace("{boundary}", boundary.unwrap_or_default().1);
        let line = format!("{} {}", text(&expect["method"]), text(&expect["target"]));
        assert_eq!(request.line(), line, "{name}");
        for (header, value) in entries(&expect["headers"]) {
            assert_eq!(request.header(header), Some(&*filled(value)), "{name}");
        }
        let body = expect
            .get("json")
            .map_or_else(|| expect.get("body").map(filled), |json| Some(json.to_string()));
        assert_eq!(String::from_utf8_lossy(&request.body), body.unwrap_or_default(), "{name}");
    }
}

fn reply(script: &Value, second_origin: &str) -> Reply {
    let body = match script["body_hex"].as_str() {
        Some(hex) => {
            let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
            (0..hex.len()).step_by(2).map(byte).collect()
        }
        None => script["json"].to_string().into_bytes(),
    };
    let reply = Reply::new(script["status"].as_u64().unwrap().try_into().unwrap(), body);
    entries(&script["headers"]).fold(reply, |reply, (name, value)| {
        reply.header(name, &text(value).replace("{second_origin}", second_origin))
    })
}

fn target(request: &Request) -> &str {
    request.line().split_once(' ').unwrap().1
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn check_all(words: fn(&Value) -> Vec<String>) {
    let folders = fs::read_dir(Path::new(REPOSITORY).join("tests/cases")).unwrap();
    let folders = folders.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let cases: Vec<_> = folders.map(|folder| Case::load(&folder)).collect();
    assert!(cases.len() >= 60);
    let project = Project::new(&cases.iter().map(Case::config).collect::<String>());
    project.mount();
    for case in &cases {
        let words: Vec<_> = words(&case.case["input"]).iter().map(|it| single_quoted(it)).collect();
        case.check(&project, &words.join(" "));
    }
}

#[test]
fn every_case_passes_with_json() {
    check_all(|input| vec!["--json".to_owned(), input.to_string()]);
}

#[test]
fn every_case_passes_with_flags() {
    check_all(|input| {
        let flags = entries(input).flat_map(|(name, value)| {
            let flag = if name == "help" { "--arg.help".to_owned() } else { format!("--{name}") };
            match value {
                // No flag stands for null.
                Value::Null => vec!["--json".to_owned(), format!("{{{name:?}:null}}")],
                Value::Array(items) if items.len() > 1 => {
                    items.iter().flat_map(|item| [flag.clone(), text(item)]).collect()
                }
                _ => vec![flag, text(value)],
            }
        });
        flags.collect()
    });
}
