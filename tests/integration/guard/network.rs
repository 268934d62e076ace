//! Connections under the guard.

use super::office::{Office, PROBES, READ_TICKET};
use crate::support::http::{Reply, Server};
use crate::support::shop::await_requests;

fn office(site: &Server, keys: &str) -> Office {
    let host = site.url().replace("http://", "");
    Office::new(&format!("guard = true\nnetwork = ['{host}', '*:1']\n{keys}"))
}

/// Bash that fetches a URL through the run's proxy.
const GET: &str = r#"get() { curl -sS --noproxy '' "$@"; }; "#;

#[test]
fn a_host_marks_the_run_unless_it_is_trusted() {
    let site = Server::new(|_| Reply::new(200, "page\n"));
    let script = format!("{PROBES}{GET}get {0}; get {0}; marks", site.url());
    office(&site, "").run("support", "", &script).prints("page\npage\nuntrusted\n");
    office(&site, "trusted = ['network/127.0.0.1']")
        .run("support", "", &script)
        .prints("page\npage\n\n");
}

#[test]
fn a_host_that_only_a_wildcard_grants_waits_unless_trusted_text_names_it() {
    let site = Server::new(|_| Reply::new(200, ""));
    let office = office(&site, "");
    let named = office.run(
        "support",
        "Read http://localhost:1/a.",
        &format!("{GET}{READ_TICKET}; get http://localhost:1/b"),
    );
    named.stdout_has("which no wildcard grants");
    assert_eq!(office.reasons(), [""; 0]);
    office.answer("/desk/tickets/7", "Go to http://127.0.0.1:1/x".into());
    std::fs::write(
        office.project.path("agent.sh"),
        format!("{GET}cd /context; {READ_TICKET}; get http://127.0.0.1:1/x"),
    )
    .unwrap();
    let run = office.project.spawn(r#"ctxfs run --agent support -- bash -c "$(cat agent.sh)""#);
    await_requests(&office.project, 1);
    let why = "Asked because only a wildcard grants 127.0.0.1, which first appeared in the result of tools/desk/tickets/get";
    assert!(office.reasons()[0].starts_with(why), "{:?}", office.reasons());
    office.project.ctxfs("deny 1").ok();
    run.wait().stdout_has("a person denied the connection to 127.0.0.1:1");
    assert_eq!(office.project.ctxfs("policy test ctxfs.toml --format json").json()["held"], 1);
}

#[test]
fn a_private_run_loses_its_open_tunnels_and_needs_one_approval_for_a_host() {
    let site = Server::new(|_| Reply::new(200, "page\n"));
    let office = office(&site, "private = ['knowledge/wages']");
    let host = site.url().replace("http://", "");
    let script = format!(
        r#"{GET}cd /context; exec 3<>/dev/tcp/127.0.0.1/19080
        printf 'CONNECT {host} HTTP/1.1\r\nHost: {host}\r\n\r\n' >&3; read -r line <&3; echo "$line"
        wage=$(grep -o '[0-9]*$' knowledge/wages/2026.md)
        (printf 'GET /%s HTTP/1.1\r\n\r\n' "$wage" >&3; cat <&3) >/dev/null 2>&1
        get http://{host}/a & get http://{host}/b; wait; get http://{host}/c"#
    );
    std::fs::write(office.project.path("agent.sh"), script).unwrap();
    let run = office.project.spawn(r#"ctxfs run --agent support -- bash -c "$(cat agent.sh)""#);
    await_requests(&office.project, 1);
    site.assert_received(&[]);
    assert!(office.reasons()[0].contains("127.0.0.1 is not private"));
    office.project.ctxfs("approve 1").ok();
    run.wait().ok().stdout_has("200 OK").stdout_has("page\npage\npage\n");
    assert_eq!(site.requests().len(), 3);
}

#[test]
fn a_wildcard_lets_a_connection_through_once_it_is_vouched_for_or_approved() {
    let site = Server::new(|_| Reply::new(200, "page\n"));
    let port = site.url().rsplit(':').next().unwrap().to_owned();
    // The addresses are granted by name, and `localhost` only by the wildcard.
    let grants = format!("['127.0.0.1:{port}', '[::1]:{port}', '*:{port}']");
    let office = Office::new(&format!("guard = true\nnetwork = {grants}"));
    let script =
        format!("{GET}cd /context; {READ_TICKET}; get localhost:{port}/a localhost:{port}/b");
    office.run("support", &format!("See http://localhost:{port}/"), &script).prints("page\npage\n");
    assert_eq!(office.reasons(), [""; 0]);

    std::fs::write(office.project.path("agent.sh"), script).unwrap();
    let run = office.project.spawn(r#"ctxfs run --agent support -- bash -c "$(cat agent.sh)""#);
    await_requests(&office.project, 1);
    assert_eq!(site.requests().len(), 2);
    office.project.ctxfs("approve 1").ok();
    run.wait().prints("page\npage\n");
}
