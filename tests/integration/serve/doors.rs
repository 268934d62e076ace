//! Who is let in, and where.

use rustix::process::Signal;

use super::{Served, bearer};
use crate::support::shop::{REFUND, await_requests, run, shop};
use crate::support::tls::MAKE_CERTIFICATES;
use crate::support::{Project, REPOSITORY};

const INITIALIZE: &str = r#"-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream' \
    -d '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}'"#;

/// Each with curl's flags, and the status that an operator gets. Every one is under /api too.
const CONSOLE: [(&str, &str, u16); 25] = [
    ("/approvals", "", 200),
    ("/approvals", "-d id=9 -d decision=approve", 409),
    ("/approvals/revoke", "-d id=9", 409),
    ("/runs", "", 200),
    ("/totals", "", 200),
    ("/runs/last", "", 200),
    ("/runs/last/timeline", "", 200),
    ("/runs/last/output", "", 200),
    ("/runs/last/memory", "", 200),
    ("/runs/last/workspace", "", 200),
    ("/runs/last/kill", "-d ''", 409),
    ("/runs/none/undo", "-d ''", 409),
    ("/runs/none/apply", "-d ''", 404),
    ("/runs/last/discard", "-d ''", 409),
    ("/agents", "", 200),
    ("/agents/bot", "", 200),
    ("/agents/bot/search?q=refund", "", 200),
    ("/agents/bot/limits", "", 200),
    ("/agents/bot/misses", "", 200),
    ("/memory", "", 200),
    ("/memory/compare?path=memory/shared/team/a&to=1", "", 200),
    ("/memory/restore", "-d path=memory/none -d version=1", 409),
    ("/memory/trust", "-d path=memory/none -d version=1", 409),
    ("/sources", "", 200),
    ("/sources/verify", "-d ''", 200),
];

#[test]
fn every_route_against_every_kind_of_caller() {
    let (_api, project) = shop("");
    run(&project, "", "echo x > memory/shared/team/a").ok();
    let served = Served::new(&project, "");
    let [operator, agent] = [("operator", "ada"), ("bot", "laptop")]
        .map(|(agent, name)| bearer(&served.token(agent, name)));
    project.sh(&format!("curl -sf -c jar '{}'", served.link)).ok();
    let browser = format!("-b jar -H 'Origin: {}'", served.url);

    let source = std::fs::read_to_string(format!("{REPOSITORY}/src/web/routes.rs")).unwrap();
    let others =
        [("/", "", 200), ("/metrics", "", 200), ("/nowhere", "", 404), ("/api/nowhere", "", 404)];
    assert_eq!(
        source.matches("shown!(").count(),
        CONSOLE.len() + others.len() + 3,
        "a route is missing here"
    );
    let both = CONSOLE.iter().flat_map(|(path, flags, status)| {
        ["", "/api"].map(|top| (format!("{top}{path}"), *flags, *status))
    });
    let routes: Vec<_> =
        both.chain(others.map(|(path, flags, status)| (path.to_owned(), flags, status))).collect();
    for (path, flags, status) in &routes {
        // A browser is sent on to a page that says how it went.
        let is_form = !flags.is_empty() && !path.starts_with("/api") && *status != 404;
        for (caller, expected) in [
            (String::new(), 401),
            ("-b ctxfs=1".into(), 401),
            (agent.clone(), 403),
            (operator.clone(), *status),
            (browser.clone(), if is_form { 303 } else { *status }),
            ("-b jar".into(), if flags.is_empty() { *status } else { 403 }),
            ("-b jar -H 'Origin: http://127.0.0.1:1'".into(), 403),
            (format!("{operator} -H 'Origin: null'"), 403),
            (format!("{operator} -H 'Host: rebound.example'"), 403),
        ] {
            assert_eq!(
                served.status(&format!("{caller} {flags}"), path),
                expected,
                "{path} {flags} for {caller}"
            );
        }
    }
    for (caller, expected) in [("", 401), (&*browser, 401), (&agent, 200), (&operator, 200)] {
        assert_eq!(served.status(&format!("{caller} {INITIALIZE}"), "/mcp"), expected, "{caller}");
        assert_eq!(served.status(caller, "/requests/1?key=00"), 403);
        assert_eq!(served.status(&format!("{caller} -d decision=approve"), "/requests/1"), 403);
        assert_eq!(served.status(caller, "/sign-in"), 401);
    }
    assert_eq!(
        served.status(&format!("{agent} -H 'Origin: http://evil.example' {INITIALIZE}"), "/mcp"),
        403
    );
    assert_eq!(served.status("-d ''", "/sign-out"), 401);
    assert_eq!(served.status(&format!("{browser} -d ''"), "/sign-out"), 303);
    assert_eq!(served.status(&browser, "/"), 401);

    // Wrong tokens are soon not even looked at, so this comes last.
    project.ctxfs("token revoke ada").ok();
    for (path, flags, _) in &routes {
        assert!(
            [401, 429].contains(&served.status(&format!("{operator} {flags}"), path)),
            "{path}"
        );
    }
    assert_eq!(served.status(&bearer("guess"), "/api/runs"), 401);
    let guesses =
        (0..20).map(|number| served.status(&bearer(&format!("guess{number}")), "/api/runs"));
    assert_eq!(guesses.max(), Some(429));
    assert_eq!(served.status(&format!("{agent} {INITIALIZE}"), "/mcp"), 200);
}

#[test]
fn a_link_signs_in_once_and_a_session_ends_with_its_token() {
    let (_api, project) = shop("");
    let served = Served::new(&project, "");
    let path = served.link.strip_prefix(&served.url).unwrap();
    let head = served.curl("-i", path);
    head.stdout_has("303")
        .stdout_has("HttpOnly; SameSite=Lax")
        .stdout_has("default-src 'none'")
        .stdout_has("frame-ancestors 'none'");
    assert_eq!(served.status("", path), 401);

    let [ada, bot] = [served.token("operator", "ada"), served.token("bot", "laptop")];
    assert_eq!(served.status(&format!("-d token={bot}"), "/sign-in"), 403);
    assert_eq!(served.status(&format!("-c jar -d token={ada}"), "/sign-in"), 303);
    assert_eq!(served.status("-b jar", "/runs"), 200);
    project.ctxfs("token list").ok().stdout_has("laptop").never_mentions(&bot);
    assert!(!project.holds(&ada));
    project.ctxfs("token create --agent operator --name ada").exits(1).no_stdout();
    project.ctxfs("token create --agent nobody").exits(1).no_stdout();
    project.ctxfs("token revoke ada").ok();
    assert_eq!(served.status("-b jar", "/runs"), 401);
}

#[test]
fn the_api_has_the_same_data_and_a_tokens_name_is_who_decided() {
    let (api, project) = shop("ask = ['tools/api/g/refund']");
    let served = Served::new(&project, "");
    let grace = bearer(&served.token("operator", "grace"));
    run(&project, "", &format!("{REFUND} --order 7 --call-timeout 0.1")).exits(5);
    run(&project, "", "true").ok();
    assert_eq!(served.curl(&grace, "/api/runs").json(), project.ctxfs("runs --format json").json());
    served.curl(&format!("-i {grace}"), "/api/runs?n=1").stdout_has("rel=\"next\"");
    assert_eq!(served.status(&grace, "/api/runs?outcome=fine"), 400);
    assert_eq!(served.curl(&grace, "/api/approvals").json()["requests"][0]["id"], 1);
    assert_eq!(
        served.curl(&format!("{grace} -d id=1 -d decision=send"), "/api/approvals").json()[0]["ok"],
        true
    );
    await_requests(&project, 0);
    api.assert_received(&["POST /refunds?order=7"]);
    project.ctxfs("history --kind approval -n 1").stdout_has(r#"by="grace""#);
    served
        .curl(&grace, "/metrics")
        .stdout_has(r#"ctxfs_calls_total{agent="bot",source="api",exit="0"} 1"#);
    project.sh("head -c 300000 /dev/zero | tr '\\0' x > big").ok();
    assert_eq!(served.status(&format!("{grace} --data-binary @big"), "/api/approvals"), 413);
}

#[test]
fn beyond_loopback_it_needs_tls_or_a_proxy() {
    let project = Project::new("");
    project.ctxfs("serve --listen 0.0.0.0:0").exits(1).stderr_has("--behind-proxy");
    project.ctxfs("serve --listen 0.0.0.0:0 --behind-proxy").exits(1).stderr_has("--url");
    project
        .ctxfs("serve --listen 0 --behind-proxy --url http://ctxfs.example")
        .exits(1)
        .stderr_has("has no TLS");
    project.sh(MAKE_CERTIFICATES).ok();
    project
        .ctxfs("serve --tls-cert server.pem --tls-key client.key")
        .exits(1)
        .stderr_has("server.pem");

    let served = Served::new(&project, "--tls-cert server.pem --tls-key server.key");
    project
        .sh(&format!("curl -si --cacert ca.pem '{}'", served.link))
        .stdout_has("__Host-ctxfs")
        .stdout_has("; Secure");
    served.running.signal(Signal::TERM);
    served.running.wait().ok();

    project.sh("rm link").ok();
    let served = Served::new(&project, "--behind-proxy --url https://ctxfs.example");
    assert!(served.link.starts_with("https://ctxfs.example/sign-in?code="));
    let token = bearer(&served.token("operator", "ada"));
    assert_eq!(
        served.status(
            &format!("{token} -H 'Host: ctxfs.example' -H 'Origin: https://ctxfs.example'"),
            "/runs"
        ),
        200
    );
    project.ctxfs("stop").ok();
    served.running.wait().exits(1);
}
