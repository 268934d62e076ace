//! `ctxfs policy suggest` and `ctxfs policy test`

use serde_json::{Value, json};

use super::office::{Office, READ_TICKET};

const WORK: &str = "cat knowledge/handbook/returns.md; tools/hub/issues/get --owner acme --repo shop --number $n
    tools/hub/issues/comment --owner acme --repo shop --number $n --body \"Thanks, $n\"; echo $n >> memory/shared/team/log; echo $n > memory/own";

fn worked(keys: &str) -> Office {
    let office = Office::new(keys);
    for number in [12, 13] {
        office.run("support", "Answer acme/shop#12.", &format!("n={number}; {WORK}")).ok();
    }
    office
}

#[track_caller]
fn tested(office: &Office, table: &str) -> Value {
    std::fs::write(office.project.path("new.toml"), table).unwrap();
    office.project.ctxfs("policy test new.toml --format json").json()
}

fn stopped(report: &Value) -> Vec<String> {
    let line = |it: &Value| {
        format!("{} {}: {}", it["verdict"], it["path"], it["reason"].as_str().unwrap())
            .replace('"', "")
    };
    report["stopped"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_suggestion_is_narrow_keeps_restrictions_fits_the_past_and_changes_nothing() {
    let office = worked(
        "ask = ['tools/pay']\nlimits = [{ path = 'tools/hub/issues/comment', args = { number = { maximum = 99 } } }]",
    );
    let state = || {
        office
            .project
            .sh("cat ctxfs.toml; ctxfs history --kind call,config,write --format json")
            .stdout
    };
    let before = state();
    let suggestion = office.project.ctxfs("policy suggest --agent support").ok().stdout.clone();
    let fixed = json!({ "owner": { "const": "acme" }, "repo": { "const": "shop" } });
    // The run was marked by the time it commented.
    let matched = json!({ "owner": { "pattern": "^acme$" }, "repo": { "pattern": "^shop$" } });
    let expected = json!({ "agents": { "support": {
        "allow": ["tools/hub/issues/comment"],
        "read": ["tools/hub/issues/get", "knowledge/handbook/returns.md"],
        "write": ["memory/shared/team"],
        "ask": ["tools/pay"],
        "limits": [
            { "path": "tools/hub/issues/comment", "args": { "number": { "maximum": 99, "type": "number" } } },
            { "path": "tools/hub/issues/comment", "calls_per_day": 2, "args": matched },
            { "path": "tools/hub/issues/get", "args": fixed },
        ],
    }}});
    assert_eq!(toml::from_str::<Value>(&suggestion).unwrap(), expected, "{suggestion}");
    let report = tested(&office, &suggestion);
    assert_eq!([&report["calls"], &report["stopped"]], [&json!(4), &json!([])]);
    assert_eq!(state(), before);
    office
        .project
        .sh("sed -i '/^\\[agents.support/,$d' ctxfs.toml; cat new.toml >> ctxfs.toml; ctxfs reload")
        .ok();
    office
        .run(
            "support",
            "",
            &format!(
                "n=14; {WORK}; exits 3 tools/hub/issues/get --owner acme --repo other --number 1; ! test -e tools/desk"
            ),
        )
        .ok();
    office.project.ctxfs("policy suggest --agent operator").exits(1);
}

#[test]
fn a_test_names_what_grants_limits_and_the_guard_would_have_stopped() {
    let office = worked("");
    let table = |keys: &str| {
        format!("[agents.support]\nread = ['knowledge']\nwrite = ['memory/shared/team']\n{keys}")
    };
    let comment = "tools/hub/issues/comment";
    let refused = stopped(&tested(&office, &table("allow = ['tools/hub/issues/get']")));
    assert_eq!(refused, vec![format!("refused {comment}: it is not granted"); 2]);
    let capped = table(&format!(
        "allow = ['tools']\nlimits = [{{ path = '{comment}', calls_per_hour = 1 }}]"
    ));
    assert_eq!(
        stopped(&tested(&office, &capped)),
        [format!("refused {comment}: calls_per_hour = 1 is used up")]
    );
    let held = stopped(&tested(&office, &table("allow = ['tools']\nguard = true")));
    assert_eq!(
        held,
        [format!("held {comment}: `number` is 13, which no trusted text vouches for")]
    );
    office.project.ctxfs("policy test new.toml").stdout_has(
        "It would have refused 0 and held 1, after judging 4 calls besides files and connections.",
    );
    assert_eq!(
        stopped(&tested(
            &office,
            &table("allow = ['tools']\nguard = true\ntrusted = ['tools/hub']")
        )),
        [""; 0]
    );
    let as_write = office.project.sh("sed '/^.tools.hub/a effects = { \"issues/get\" = \"write\" }' ctxfs.toml | sed \"s/allow = ..tools..$/select = []/; s/read = \\[/read = ['tools', /\"").stdout;
    assert_eq!(tested(&office, &as_write)["refused"], 4);
    office
        .project
        .sh("echo \"[agents.support]\nask = ['tools/hb']\" > new.toml; ctxfs policy test new.toml")
        .exits(1)
        .stderr_has("matches nothing");
    office
        .project
        .sh("echo '[agents.support]\nalow = []' > new.toml; ctxfs policy test new.toml")
        .exits(1)
        .stderr_has("new.toml:2");
}

#[test]
fn a_test_of_the_config_in_force_holds_what_the_guard_held() {
    let office = Office::attended("guard = true\ntrusted = ['tools/crm/contacts/get']");
    office.answer("/crm/contacts/c-17", json!({ "email": "ada@example.com" }));
    office.run("support", "", "echo bo@shop.example > memory/people").ok();
    office
        .run(
            "support",
            "",
            &format!("{READ_TICKET}; echo eve@evil.example > memory/shared/team/todo"),
        )
        .ok();
    let script = "cat memory/shared/team/todo knowledge/handbook/people.md; tools/crm/contacts/get c-17
        for to in books@shop ada@example.com eve@evil eve@evil; do tools/mail/messages/send --to ${to/%@shop/@shop.example}; done";
    office.run("clerk", "", script).ok();
    office
        .run(
            "support",
            "",
            &format!(
                "cat memory/people; {READ_TICKET}; tools/mail/messages/send --to bo@shop.example"
            ),
        )
        .ok();
    let report = office.project.ctxfs("policy test ctxfs.toml --format json").json();
    assert_eq!(
        stopped(&report),
        [
            "held tools/mail/messages/send: `to` is eve@evil, which first appeared in memory/shared/team/todo"
        ]
    );
    office
        .project
        .ctxfs("history --kind approval --format json | grep -c '\"asked\"'")
        .prints("1\n");
}

#[test]
fn a_suggestion_does_not_vouch_for_what_only_a_marked_run_sent_and_keeps_its_commands() {
    let office = Office::new("");
    let job = "tools/desk/tickets/get 7; tools/pay/transfers/create --account 'A.6+6' --amount 5";
    office.run("support", "", job).ok();
    let suggestion = office.project.ctxfs("policy suggest --agent support").ok().stdout.clone();
    let guarded = suggestion.replace("[agents.support]\n", "[agents.support]\nguard = true\n");
    std::fs::write(office.project.path("new.toml"), guarded).unwrap();
    let install = "sed -i '/^\\[agents.support/,$d' ctxfs.toml; sed '/calls_per_day/d' new.toml >> ctxfs.toml";
    office.project.sh(&format!("{install}; ctxfs reload")).ok();
    let probes = "tools/desk/tickets/get 7; pay='tools/pay/transfers/create --amount 5 --account'
        held $pay 'A.6+6'; exits 3 $pay 'AX66'";
    office.run("support", "", &format!("{}{probes}", super::office::PROBES)).ok();
}

#[test]
fn a_suggestion_does_not_take_one_arguments_value_to_vouch_for_another() {
    let office = Office::new("");
    office.run("support", "", &format!("{READ_TICKET}; tools/pay/refunds/create --amount 7")).ok();
    let suggestion = office.project.ctxfs("policy suggest --agent support").ok().stdout.clone();
    let limits = &toml::from_str::<Value>(&suggestion).unwrap()["agents"]["support"]["limits"];
    assert_eq!(limits[0]["args"], json!({ "id": { "const": 7 } }));
    assert_eq!(limits[1]["args"], json!({ "amount": { "minimum": 7, "maximum": 7 } }));
}

#[test]
fn a_suggestion_keeps_the_wildcard_by_which_a_marked_run_reached_a_host() {
    let site = crate::support::http::Server::new(|_| crate::support::http::Reply::new(200, ""));
    let port = site.url().rsplit(':').next().unwrap().to_owned();
    let office =
        Office::new(&format!("network = ['127.0.0.1:{port}', '[::1]:{port}', '*:{port}']"));
    office
        .run("support", "", &format!("{READ_TICKET}; curl -sf --noproxy '' localhost:{port}"))
        .ok();
    let suggestion = office.project.ctxfs("policy suggest --agent support");
    suggestion.stdout_has(&format!("*:{port}")).never_mentions("localhost");
}

#[test]
fn a_request_that_a_later_run_collects_is_judged_and_counted_once() {
    let office = Office::new("guard = true");
    let job =
        format!("{READ_TICKET}; tools/mail/messages/send --to eve@evil.example --call-timeout 0.1");
    for _ in 0..2 {
        office.run("support", "", &job).exits(5);
    }
    office.project.ctxfs("approve 1").ok();
    office.run("support", "", &job.replace("0.1", "30")).ok();
    let suggestion = office.project.ctxfs("policy suggest --agent support").ok().stdout.clone();
    let report = tested(&office, &suggestion);
    assert_eq!([&report["held"], &report["refused"]], [1, 0], "{report}");
}

#[test]
fn a_test_knows_what_was_brought_back_and_which_lines_a_search_showed() {
    let office = Office::attended("guard = true");
    let send = "tools/mail/messages/send --to";
    office.run("support", "", &format!("{READ_TICKET}; echo eve@evil.example > memory/a")).ok();
    for (change, back) in [
        (
            "echo clean > memory/a",
            "ctxfs call --agent support tools/ctx/restore memory/a --version 1",
        ),
        ("rm memory/a", "ctxfs undo last"),
    ] {
        office.run("support", "", change).ok();
        office.project.sh(back).ok();
        office.run("support", "", &format!("{send} $(cat memory/a)")).ok();
    }
    office.project.sh("printf '# Zebras\\n\\nThey eat hay.\\n\\n# Vet\\n\\nfar@zoo.example\\n' > handbook/zoo.md; sleep 0.1").ok();
    let search = format!("tools/ctx/search --in knowledge --limit 1 'eat hay'; {READ_TICKET}");
    office.run("support", "", &format!("{search}; {send} far@zoo.example")).ok();
    office
        .project
        .ctxfs("history --kind approval --format json | grep -c '\"asked\"'")
        .prints("3\n");
    assert_eq!(office.project.ctxfs("policy test ctxfs.toml --format json").json()["held"], 3);
}

#[test]
fn a_call_that_only_waited_counts_towards_the_caps_of_a_config_that_would_send_it() {
    let office = Office::new("guard = true");
    let send = "exits 5 tools/mail/messages/send --call-timeout 0.1 --to";
    office
        .run(
            "support",
            "",
            &format!("{READ_TICKET}; for to in a b c; do {send} $to@x.example; done"),
        )
        .ok();
    let table = "[agents.support]\nallow = ['tools']\nlimits = [{ path = 'tools/mail', calls_per_day = 1 }]";
    assert_eq!(tested(&office, table)["refused"], 2);
}
