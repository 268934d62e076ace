//! Help and errors for arguments that hold others.

use serde_json::{Map, json};

use crate::support::http::{Reply, Server};
use crate::support::{Project, api};

const DEPLOY: &str = "tools/api/apps/deploy";

fn project() -> (Server, Project) {
    let port = json!({
        "type": "object", "additionalProperties": false, "required": ["number"],
        "properties": {
            "number": { "type": "integer", "description": "Where it listens" },
            "protocol": { "enum": ["TCP", "UDP"], "description": "How it listens" },
        },
    });
    let spec = json!({
        "type": "object", "additionalProperties": false,
        "properties": { "openPorts": { "type": "array", "items": port }, "replicas": { "type": "integer" } },
    });
    let session = json!({ "anyOf": [{ "type": "boolean" }, { "type": "string", "enum": ["once", "often"] }] });
    let labels = json!({ "type": "object", "additionalProperties": { "type": "string" } });
    let owner = json!({ "properties": { "name": {}, "session": session, "labels": labels } });
    let mut properties = Map::from_iter([("spec".to_owned(), spec), ("owner".to_owned(), owner)]);
    for number in 0..29 {
        let about =
            format!("Sets option {number} of the deployment, which is explained at length.");
        properties.insert(
            format!("a-long-option-{number}"),
            json!({ "type": "string", "description": about }),
        );
    }
    let body =
        json!({ "content": { "application/json": { "schema": { "properties": properties } } } });
    let operation = json!({ "operationId": "deploy", "tags": ["apps"], "requestBody": body });
    let server = Server::new(|_| Reply::new(200, "{}"));
    let project = api::project(&server, json!({ "/apps": { "post": operation } }), "");
    (server, project)
}

#[test]
fn one_argument_is_explained_to_any_depth() {
    let (server, project) = project();
    let view = project.mount();
    let help = |name: &str| view.sh(&format!("{DEPLOY} --help --arg {name}"));
    help("spec.open-ports").prints(
        "--spec.openPorts list (optional)\nKeys of each item (? is optional):\n  \
         number integer  Where it listens\n  protocol? TCP|UDP  How it listens\n\
         More: --help --arg spec.openPorts.KEY\n",
    );
    help("'spec.openPorts[0].protocol'")
        .prints("--spec.openPorts.protocol string (optional)\nHow it listens\nValues: TCP|UDP\n");
    help("spec.replica")
        .exits(2)
        .stderr_has("did you mean `replicas`?\nValid here: openPorts?, replicas?");
    view.sh(&format!("{DEPLOY} --help"))
        .stdout_has("Sets option 0")
        .stdout_has("--help --arg NAME");
    help("owner").stdout_has("session? boolean|once|often\n");
    help("owner.session").stdout_has("Values: once|often, or any boolean\n");
    help("owner.labels.app").prints("--owner.labels.app string (optional)\n");
    server.assert_received(&[]);
}

#[test]
fn an_error_inside_names_what_is_valid_there() {
    let (_server, project) = project();
    let view = project.mount();
    for (flags, said) in [
        (
            r#"--spec.open-ports '{"number": 1, "kind": 2}'"#,
            "no member `kind`; it has: number, protocol?",
        ),
        (r#"--spec.open-ports '{"number": 1, "protocol": "X"}'"#, r#"is not one of "TCP", "UDP""#),
        ("--spec.open-ports '{}'", "--spec.openPorts[0].number is required: integer"),
        ("--spec.open-ports 80", "it takes {number, protocol?}"),
        ("--spec.zzz 1", "--spec has: openPorts?, replicas?"),
        ("--spec.open-ports.number 1", "each time with one {number, protocol?} as JSON"),
    ] {
        view.sh(&format!("{DEPLOY} {flags}")).exits(2).stderr_has(said);
    }
}

#[test]
fn a_key_that_the_description_tolerates_but_lacks_is_named() {
    let (_server, project) = project();
    let view = project.mount();
    view.sh(&format!(r#"{DEPLOY} --owner '{{"nmae": 1}}'"#))
        .ok()
        .stderr_has("no `nmae` in --owner");
    view.sh(&format!(r#"{DEPLOY} --owner '{{"labels": {{"any": "x"}}}}'"#)).ok().no_stderr();
}
