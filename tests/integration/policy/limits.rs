//! Limits on arguments and calls, and what `check` says of an agent.

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::hub::project;
use crate::support::{Project, mcp};

const ACME: &str = "path = 'tools/hub'
    args = { owner = { const = 'acme' }, repo = { enum = ['web', 'api'] } }";

fn limited(limit: &str) -> (Server, Project) {
    project(&format!("[[agents.bot.limits]]\n{limit}"))
}

#[test]
fn a_const_is_filled_in_and_the_rest_is_required_and_shown() {
    let (api, project) = limited(ACME);
    let bot = project.mount_as("bot");
    bot.sh("tools/hub/repos/get web").ok();
    bot.sh("tools/hub/repos/get").exits(2).stderr_has("--repo is required");
    bot.sh("tools/hub/repos/get --repo infra").exits(3).stderr_has("must fit");
    let input = &bot.sh("tools/hub/repos/get --schema").json()["input"];
    assert_eq!(input["required"], json!(["repo"]));
    assert_eq!(input["properties"]["owner"]["const"], "acme");
    assert_eq!(input["properties"]["repo"]["enum"], json!(["web", "api"]));
    bot.sh("cat tools/hub/repos/get").stdout_has("acme").never_mentions("octocat");
    bot.sh("eval \"$(sed -n 's/^Example: //p' tools/hub/repos/get)\"").ok();
    assert_eq!(api.requests().len(), 2);
    assert_eq!(api.requests()[0].line(), "GET /repos/acme/web");
    bot.sh("grep -c 'outside a limit' history/bot/*").stdout_has("1");
}

#[test]
fn a_limit_binds_its_argument_however_it_is_passed() {
    let (api, project) = limited(ACME);
    let bot = project.mount_as("bot");
    for line in [
        "get web --owner rival",
        "get web --owner rival --dry-run",
        r#"get --json '{"repo":"web","owner":"rival"}'"#,
        "get web --owner-file <(printf rival)",
        "move web --path.owner rival",
        "move web --body.owner rival",
        "free web --body.owner rival",
        "free web --Owner rival",
        "free web --target.owner rival",
        r#"free web --items '[{"owner":"rival"}]'"#,
        "free web '--owner[x]' acme",
        "free web --content-type text/plain --body owner=rival",
        "upload web --body-file README.md",
    ] {
        bot.sh(&format!("tools/hub/repos/{line}")).exits(3).stderr_has("limits");
    }
    bot.sh("cat knowledge/hub/repos/rival/web.json").exits(1).stderr_has("not permitted");
    api.assert_received(&[]);
    bot.sh("cat knowledge/hub/repos/acme/web.json; tools/hub/repos/get web --all-pages").ok();
    api.assert_received(&["GET /repos/acme/web", "GET /repos/acme/web"]);
}

#[test]
fn dotted_keys_other_spellings_and_other_types_are_bound() {
    let (api, project) = limited(
        "path = 'tools/hub'
         missing = 'allow'
         args = { amount.maximum = 100, 'meta.teamId'.const = 'a', page.maximum = 2 }",
    );
    let bot = project.mount_as("bot");
    bot.sh("tools/hub/charges/create --amount 100").ok();
    assert_eq!(api.last_request().json(), json!({"amount": 100, "meta": {"teamId": "a"}}));
    bot.sh("tools/hub/charges/create").exits(2).stderr_has("--amount is required");
    for line in [
        "charges/create --amount 101",
        r#"charges/create --json '{"amount":"5000"}'"#,
        r#"charges/create --json '{"amount":null}'"#,
        "charges/create --amount 1 --meta.team-id b",
        r#"charges/create --json '{"amount":1,"meta[team_id]":"b"}'"#,
        "repos/get --owner a --repo b --page 1 --all-pages",
    ] {
        bot.sh(&format!("tools/hub/{line}")).exits(3);
    }
    bot.sh("tools/hub/vault/peek").ok();
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn graphql_input_is_bound_at_any_depth() {
    let api = Server::new(|_| Reply::json(200, json!({"data": {"add": {"id": "1"}}})));
    let config = format!(
        "tools.g = {{ graphql = '{}', schema = 's.graphql' }}
         agents.bot.allow = ['tools/g']
         agents.bot.limits = [{{ path = 'tools', args.teamId.const = 'a' }}]",
        api.url()
    );
    let schema =
        "type Query { n: Int } type Mutation { add(input: New!): Made } type Made { id: ID }
                  input New { teamId: String, children: [New!] }";
    let project = Project::new(&config).file("s.graphql", schema);
    let bot = project.mount_as("bot");
    bot.sh(r#"tools/g/mutation/add --children '{"teamId":"b"}'"#).exits(3);
    bot.sh("tools/g/mutation/add && test -x tools/ctx/remember").ok();
    assert_eq!(api.last_request().json()["variables"], json!({"input": {"teamId": "a"}}));
    bot.sh("tools/g/mutation/add --select id").exits(3).stderr_has("`select` grant");
}

#[test]
fn an_action_that_lacks_the_argument_is_hidden_and_check_says_so() {
    let (_api, project) = limited(&format!("{ACME}\nexcept = ['tools/hub/charges']"));
    project.mount_as("bot").sh("ls tools/hub").prints("README.md\ncharges\nrepos\n");
    (project.ctxfs("check --agent bot").ok())
        .stdout_has("bot can see:\n  state\n  history/bot\n  knowledge/hub")
        .stdout_has("can write:\n  memory\n  pad\n")
        .stdout_has("  tools/hub/repos/get (read, limited)\n")
        .stdout_has("  hides tools/hub/vault/peek, which lacks `owner`\n")
        .stdout_has("0 warnings");
    project.ctxfs("check --agent nobody").exits(1).stderr_has("there is no agent");
}

#[test]
fn check_names_every_pattern_that_matches_nothing() {
    let (_api, project) = project(
        "hide = ['tools/hub/valut', 'knowledge/docs/a/hr', '**/*.env', 'knowledge/docs/a/rh']
         ask = ['tools/hub/repo']
         limits = [{ path = 'tools/hbu', max_calls = 1 },
                   { path = 'tools/hub', except = ['tools/hub/x'], args.onwer.const = 1 }]
         [knowledge.docs]
         dir = 'docs'",
    );
    let output = project.file("docs/a/hr/x.env", "").ctxfs("check");
    for pattern in ["hub/valut", "a/rh", "hub/repo", "tools/hbu", "hub/x"] {
        output.stdout_has(&format!("{pattern}` matches nothing"));
    }
    output.exits(1).stdout_has("has `onwer`").stdout_has("4 errors, 2 warnings");
}

#[test]
fn only_the_limit_that_says_so_lets_a_raw_body_pass() {
    let upload = "tools/hub/repos/upload --owner acme --repo web --body-file README.md";
    let with = |first: &str, second: &str| {
        let limit =
            |args| format!("{{ path = 'tools/hub', missing = 'allow', args = {{ {args} }} }}");
        project(&format!("limits = [{}, {}]", limit(first), limit(second)))
    };
    let (api, apart) = with("owner.const = 'acme'", "body = {}");
    let bot = apart.mount_as("bot");
    bot.sh(upload).exits(3).stderr_has("sent as it is");
    bot.sh("tools/hub/repos/free --repo web --body hi --content-type application/json").ok();
    assert_eq!(api.last_request().json(), json!({"body": "hi"}));
    let (_api, together) = with("owner.const = 'acme', body = {}", "body = {}");
    together.mount_as("bot").sh(upload).ok();
}

#[test]
fn check_warns_of_a_limit_that_no_call_fits_or_that_resources_pass() {
    let (_api, project) = limited(
        "path = 'tools/hub/repos/get'
         args = { owner.const = 7, repo.maximum = 3, page.maximum = 2.5 }",
    );
    let output = project.ctxfs("check");
    output.stdout_has("`owner` of tools/hub/repos/get has another type").stdout_has("2 warnings");

    let agent = "agents.bot.allow = ['tools/everything', 'knowledge/everything']
                 agents.bot.limits = [{ path = 'tools/everything', max_calls = 1 }]";
    let project = Project::new(&format!("{agent}\n{}", mcp::everything()));
    project.ctxfs("check").stdout_has("does not bind the resources in knowledge/everything");
}

#[test]
fn a_limit_that_would_not_hold_is_a_config_error() {
    for (limit, complaint) in [
        ("path = 'tools'\nargs.amount.maximun = 1", "nearest valid one is `maximum`"),
        ("path = 'tools'\nargs.owner = 'acme'", "expected a JSON Schema"),
        ("path = 'tools'\nargs.a.maximum = 'ten'", "not a valid JSON Schema"),
        ("path = 'tools'", "limits nothing"),
        ("max_calls = 1", "needs a `path`"),
        ("path = 'knowledge/hub'\nmax_calls = 1", "names no action"),
    ] {
        limited(limit).1.ctxfs("check").exits(1).stderr_has(complaint);
    }
}

#[test]
fn caps_hold_across_parallel_calls_views_and_restarts() {
    let (api, project) = project(
        "hide = ['tools/hub/vault']
         limits = [{ path = 'tools/hub/{charges,vault}', max_calls = 3 },
                   { path = 'tools/hub/repos', calls_per_minute = 1 },
                   { path = 'tools/hub/vault', max_calls = 9 }]",
    );
    let bot = project.mount_as("bot");
    bot.sh("tools/hub/charges/create --dry-run && tools/hub/charges/create").ok();
    let limits = &bot.sh("cat state/agent.json").never_mentions("vault").json()["limits"];
    assert_eq!(limits[0]["under"], "tools/hub/charges/create");
    assert_eq!(limits[0]["max_calls"], json!({"limit": 3, "left": 2}));
    assert_eq!(limits.as_array().unwrap().len(), 2);
    bot.sh("for n in {1..12}; do tools/hub/charges/create & done; wait").stderr_has("used up");
    assert_eq!(api.requests().len(), 3);
    bot.sh("cat knowledge/hub/repos/a/b.json").ok();
    bot.sh("tools/hub/repos/get --owner a --repo b").exits(3).stderr_has("used up for the next");
    project.ctxfs("stop").ok();
    project.ctxfs("call --agent bot tools/hub/charges/create").exits(3).stderr_has("max_calls = 3");
    assert_eq!(api.requests().len(), 4);
}

#[test]
fn a_rate_renews_in_a_store_of_an_older_format() {
    let (api, project) = limited("path = 'tools/hub'\ncalls_per_hour = 1");
    let call = || project.ctxfs("call --agent bot tools/hub/vault/peek");
    let edit_store = |sql: &str| project.sh(&format!("ctxfs stop; sqlite3 data/store.db '{sql}'"));
    project
        .sh(&format!("tar xf {}/tests/released/620deaa.tar.gz data", crate::support::REPOSITORY))
        .ok();
    call().ok();
    call().exits(3).stderr_has("calls_per_hour = 1 is used up for the next 3");
    edit_store("UPDATE tallies SET expires = expires - 3600000000000").ok();
    call().ok();
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_free_part_of_the_path_cannot_leave_a_fixed_one() {
    let (api, project) = limited("path = 'tools/hub'\nargs.owner.const = 'acme'");
    let bot = project.mount_as("bot");
    bot.sh("tools/hub/repos/get --repo ..").exits(2);
    bot.sh("tools/hub/repos/get --repo ../rival/web").exits(2);
    api.assert_received(&[]);
}

#[test]
fn an_mcp_tool_is_limited_too() {
    let project = Project::new(&format!(
        "{}
         [agents.bot]
         allow = ['tools/everything']
         limits = [{{ path = 'tools/everything', args.message.pattern = '^hi' }}]",
        mcp::everything()
    ));
    let bot = project.mount_as("bot");
    bot.sh("tools/everything/echo hi").prints("Echo: hi\n");
    bot.sh("tools/everything/echo bye").exits(3).stderr_has("must fit");
    bot.sh("ls tools/everything").stdout_has("echo\n").never_mentions("get-sum");
}

#[test]
fn check_says_who_must_agree_and_who_may_select() {
    let config = "tools.g = { graphql = 'http://127.0.0.1:1', schema = 's.graphql' }
         [agents.bot]
         allow = ['tools/g']
         select = ['tools/g/query']
         confirm = ['tools/g/mutation']
         ask = ['tools/g/mutation']
         write = ['memory/shared/team']";
    let schema = "type Query { get: It } type Mutation { add: It } type It { id: ID }";
    (Project::new(config).file("s.graphql", schema).ctxfs("check --agent bot").ok())
        .stdout_has("can write:\n  memory\n  pad\n  memory/shared/team\n")
        .stdout_has("tools/g/query/get (read, may --select)\n")
        .stdout_has("tools/g/mutation/add (write, needs --confirm, needs approval)\n");
}
