//! Credentials stay out of knowledge folders, workspaces and records.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::Project;
use crate::support::api::{self, operation};
use crate::support::history::fitting_records;
use crate::support::http::{Reply, Server};

const KEY: &str =
    "-----BEGIN OPENSSH PRIVATE KEY-----\nmade-up\n-----END OPENSSH PRIVATE KEY-----\n";

#[test]
fn a_knowledge_folder_leaves_them_out_and_check_says_so() {
    let server = Server::new(|_| Reply::new(200, ""));
    let keys = "headers = { Authorization = 'Bearer ${file:token.txt}', X-Api-Key = 'written-out-key' }\n\
                [knowledge.k]\ndir = '.'\nserve_secrets = ['test/*.pem']";
    let project = api::project(&server, json!({}), keys)
        .file("token.txt", "from-a-file\n")
        .file(".env", "A=made-up\n")
        .file("deploy/prod.env", "A=made-up\n")
        .file("deploy/id_ed25519", &KEY.replace('\n', "\r\n"))
        .file("cloud.json", &json!({ "private_key": KEY }).to_string())
        .file("key.pem.1", KEY)
        .file("app.json", &json!({ "privateKey": KEY }).to_string())
        .file("staging.toml", "[tools.x]\nheaders.Authorization = 'Bearer made-up-key'")
        .file("prod.env.bak", "A=made-up\n")
        .file(".netrc", "machine x password made-up\n")
        .file(".env.example", "A=\n")
        .file("test/sample.pem", KEY)
        .file("keys.txt", "A key starts with -----BEGIN PRIVATE KEY-----.\n");
    let left_out = [
        "token.txt",
        "ctxfs.toml",
        ".env",
        "deploy/prod.env",
        "deploy/id_ed25519",
        "cloud.json",
        "key.pem.1",
        "app.json",
        "staging.toml",
        "prod.env.bak",
        ".netrc",
    ];
    let check = project.ctxfs("check");
    let context = project.mount();
    for name in left_out {
        check.stdout_has(&format!("left out: `{name}`"));
        context.sh(&format!("cat knowledge/k/{name}")).exits(1).stderr_has("No such file");
    }
    context
        .sh("cd knowledge/k; find . -type f | sort")
        .prints("./.env.example\n./api.json\n./keys.txt\n./test/sample.pem\n");
    project.sh("ln -s .env link; cp test/sample.pem keys.txt").ok();
    context.sh("cat knowledge/k/{link,keys.txt}").exits(1).no_stdout();
}

#[test]
fn a_workspace_whose_env_file_holds_a_known_secret_is_refused() {
    let server = Server::new(|_| Reply::new(200, ""));
    let project = api::project(&server, json!({}), "headers.X-Api-Key = '${KEY}'\n[agents.a]");
    let project = project
        .env("KEY", "the-real-key")
        .file("work/web/.env.local", "KEY=the-real-key\n")
        .file("work/.env", "PORT=80\n");
    let run = "run --agent a --workspace work -- cat .env";
    project
        .ctxfs(run)
        .exits(1)
        .stderr_has("web/.env.local holds a secret")
        .never_mentions("the-real-key");
    project.sh("cd work/web; mv .env.local keys; ln -s keys .env").ok();
    project.ctxfs(run).exits(1).stderr_has("web/.env holds a secret");
    project.sh("rm -r work/web").ok();
    project.ctxfs(run).prints("PORT=80\n");
}

#[test]
fn passwords_and_tokens_reach_the_caller_and_no_record() {
    let server = Server::new(|request| {
        let filler = "x".repeat(request.query("size").map_or(0, |size| size.parse().unwrap()));
        Reply::json(
            200,
            json!({"access_token": "minted-4410", "next_page_token": "page-2", "more": filler}),
        )
    });
    let mut login = operation("login", "#size");
    let schema = json!({"type": "object", "properties": {"phrase": {"type": "string", "format": "password"}}});
    login["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    let project =
        api::project(&server, json!({"/t": {"post": login}}), "[agents.a]\nallow = ['tools']");
    project
        .ctxfs("exec --agent a 'tools/api/g/login --phrase open-sesame'")
        .stdout_has("minted-4410");
    project
        .ctxfs("call --agent a tools/api/g/login --phrase second-phrase --size 5000")
        .stdout_has("minted-4410");
    assert_eq!(server.last_request().json()["phrase"], "second-phrase");

    let records = fitting_records(&project);
    let blob = records.iter().find(|it| it["kept"] == true).unwrap()["sha256"].as_str().unwrap();
    let history = project
        .sh(&format!("ctxfs history export; ctxfs history blob {blob}; ctxfs history verify"));
    history
        .ok()
        .stdout_has("page-2")
        .never_mentions("minted")
        .never_mentions("sesame")
        .never_mentions("second-phrase");
}

#[test]
fn a_secret_is_masked_inside_base64() {
    let echoes = ["", "a", "ab"]
        .map(|before| BASE64_STANDARD.encode(format!("{before}the-real-key-of-ours")));
    let body = json!(echoes);
    let server = Server::new(move |_| Reply::json(200, body.clone()));
    let paths = json!({"/e": {"get": operation("echo", "")}});
    let project: Project =
        api::project(&server, paths, "headers.X-Api-Key = 'the-real-key-of-ours'");
    let echoed = project.ctxfs("call tools/api/g/echo");
    assert_eq!(echoed.stderr_has("held a secret").ok().stdout.matches("***").count(), 3);
}

#[test]
fn a_gitignore_that_is_too_long_closes_its_folder() {
    let project = Project::new("knowledge.k.dir = 'k'")
        .file("k/.gitignore", &format!("{}private\n", "# filler\n".repeat(120_000)))
        .file("k/private", "unseen");
    project.ctxfs("cat knowledge/k/private").exits(1).no_stdout().stderr_has("over 1 MiB");
}
