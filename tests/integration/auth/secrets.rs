//! Secrets stay in the daemon.

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::mcp;
use crate::support::petstore::{self, DELETE_PET, GET_PET, TOKEN};

/// Answers with the credentials that it was sent.
fn indiscreet_api() -> Server {
    Server::new(|request| {
        let status = if request.line() == "GET /pets/1" { 200 } else { 401 };
        Reply::json(status, json!({ "you_sent": request.header("authorization") }))
    })
}

#[test]
fn a_token_reaches_the_api_and_nothing_else() {
    let api = indiscreet_api();
    let project = petstore::project(&api, "");
    let context = project.mount();

    context.sh(&format!("{GET_PET} 1")).ok().mentions("you_sent").never_mentions(TOKEN);
    assert_eq!(api.last_request().header("authorization"), Some(&*format!("Bearer {TOKEN}")));
    context.sh(&format!("{GET_PET} 2")).exits(1).mentions("you_sent").never_mentions(TOKEN);
    context.sh(&format!("{GET_PET} 1 --dry-run")).ok().never_mentions(TOKEN);
    context.sh(&format!("{DELETE_PET} 1")).exits(3).never_mentions(TOKEN);

    context.sh(&format!("grep -rl {TOKEN} . tools/petstore/.schema")).exits(1).no_stdout();
    project.sh(&format!("grep -rl {TOKEN} data")).exits(1).no_stdout();
    project.sh("ctxfs status; ctxfs status --format json; ctxfs check").ok().never_mentions(TOKEN);
    let daemon = project.daemon().as_raw_pid();
    project.sh(&format!("cat /proc/{daemon}/cmdline")).ok().never_mentions(TOKEN);
}

#[test]
fn an_mcp_server_gets_its_own_variables_and_no_others() {
    let config = mcp::everything() + "env = { OWN_KEY = '${KEY}', MODE = 'plain' }";
    let project = petstore::project(&petstore::api(), &config).env("KEY", "key-73a9c0d1e5");
    let output = project.mount().sh("tools/everything/get-env");
    output
        .never_mentions("key-73a9c0d1e5")
        .never_mentions("PETSTORE_TOKEN")
        .never_mentions("CTXFS_DATA");
    let env = output.json();
    assert_eq!(env["MODE"], "plain");
    assert_eq!(env["OWN_KEY"], "***");
}
