//! What a script that slips gets from the API.

use super::{Served, bearer};
use crate::support::shop::{run, shop};

#[test]
fn a_field_that_is_unclear_changes_nothing() {
    let (_api, project) = shop("");
    let project = project.file("site/kept", "");
    let script =
        r#"echo own > /context/memory/shared/team/f; cd /workspace; touch a b "$(printf "c\rd")""#;
    run(&project, "--workspace site --review", script).ok();
    project.mount().sh("echo later > memory/shared/team/f").ok();
    let served = Served::new(&project, "");
    let token = bearer(&served.token("operator", "ada"));
    let id = project.ctxfs("runs --agent bot --format json").json()[0]["run"]
        .as_str()
        .unwrap()
        .to_owned();
    let post = |flags: &str, verb: &str| {
        served.status(&format!("{token} {flags}"), &format!("/api/runs/{id}/{verb}"))
    };

    for (flags, status) in [
        ("-d force=False", 409),
        ("-d force=no", 409),
        ("-d force=maybe", 400),
        ("-d dry_run=1", 400),
    ] {
        assert_eq!(post(flags, "undo"), status, "{flags}");
    }
    project.ctxfs("cat memory/shared/team/f").prints("later\n");
    for flags in ["-d path=", "-d paths=a", r#"-d '{"path":"a"}'"#, "-F path=a"] {
        assert_eq!(post(flags, "apply"), 400, "{flags}");
    }
    assert_eq!(post("-X POST", "apply?path=a"), 200);
    project.sh("ls site").prints("a\nkept\n");
    served.curl(&token, &format!("/runs/{id}/workspace")).stdout_has(r#"name="path" value="c\rd""#);
    assert_eq!(post(r"-d 'path=c\rd'", "apply"), 200);
    for query in ["agnet=bot", "agent="] {
        assert_eq!(served.status(&token, &format!("/api/runs?{query}")), 400);
    }

    run(&project, "", "true").ok();
    let counted = |query: &str| -> u64 {
        let totals = served.curl(&token, &format!("/api/totals?agent=bot{query}")).json();
        totals.as_array().unwrap().iter().map(|it| it["runs"].as_u64().unwrap()).sum()
    };
    assert_eq!((counted(""), counted("&waiting=1")), (2, 1));
}

#[test]
fn versions_that_differ_in_bytes_that_are_not_utf8_are_told_apart() {
    let (_api, project) = shop("");
    run(
        &project,
        "",
        r#"for byte in e9 e8; do printf "caf\x$byte\n" > /context/memory/shared/team/f; done"#,
    )
    .ok();
    let served = Served::new(&project, "");
    let token = bearer(&served.token("operator", "ada"));
    let compared = served.curl(&token, "/api/memory/compare?path=memory/shared/team/f&from=1&to=2");
    assert_eq!(compared.json()["diff"], "@@ -1 +1 @@\n-caf\\xe9\n+caf\\xe8\n");
}

#[test]
fn the_console_shows_marks_and_clears_that_of_the_version_which_it_showed() {
    let (_api, project) = shop("");
    let script = "cd /context; tools/api/g/get --order 1 > memory/shared/team/f; echo x >> memory/shared/team/f";
    run(&project, "", script).ok();
    let served = Served::new(&project, "");
    let token = bearer(&served.token("operator", "ada"));
    served.curl(&token, "/runs/last").stdout_has("untrusted, from tools/api/g/get");
    let page = || served.curl(&token, "/memory?path=memory/shared/team/f");
    page().stdout_has("whoever reads it is marked untrusted").stdout_has("Trust it");
    let trust = |version: u8| {
        served.status(
            &format!("{token} -d path=memory/shared/team/f -d version={version}"),
            "/api/memory/trust",
        )
    };
    assert_eq!([trust(1), trust(2)], [409, 200]);
    page().never_mentions("Trust it").stdout_has(r#"<span class="tag">untrusted</span>"#);
}
