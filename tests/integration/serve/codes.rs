//! The link and the code that `notify` gets.

use std::fs;

use super::Served;
use crate::manual::example;
use crate::support::http::{Reply, Server};
use crate::support::shop::{REFUND, await_requests, run, shop};
use crate::support::{Output, Project, eventually};

const NOTIFY: &str = r#"notify = ["sh", "-c", 'cd "$PROJECT"; printf "%s\n" "$CTXFS_LINK" "$CTXFS_CODE" "$CTXFS_REQUEST_TEXT" > t$$ && mv t$$ told$CTXFS_REQUEST']"#;

fn notifying() -> (Server, Project) {
    let (api, project) = shop("ask = ['tools/api/g/refund']");
    let config = fs::read_to_string(project.path("ctxfs.toml")).unwrap();
    (api, project.file("ctxfs.toml", &format!("{NOTIFY}\n{config}")))
}

/// The link and the code.
#[track_caller]
fn told(project: &Project, id: u64) -> (String, String) {
    let file = project.path(&format!("told{id}"));
    eventually("the person is told", || file.exists());
    let text = fs::read_to_string(file).unwrap();
    assert!(text.contains("POST http://"), "{text}");
    let mut lines = text.lines().map(String::from);
    (lines.next().unwrap(), lines.next().unwrap())
}

#[track_caller]
fn refund(project: &Project, flags: &str) -> Output {
    project.ctxfs(&format!("call --agent bot {REFUND} {flags} --call-timeout 0.5"))
}

fn other_than(code: &str) -> String {
    format!("{:06}", (code.parse::<u32>().unwrap() + 1) % 1_000_000)
}

#[test]
fn a_link_shows_one_request_and_only_a_button_decides_it() {
    let (api, project) = notifying();
    let served = Served::new(&project, "");
    run(&project, "", &format!("for n in 1 2; do {REFUND} --order $n --call-timeout 0.1; done"))
        .exits(5);
    let (link, _) = told(&project, 1);
    let path = link.strip_prefix(&served.url).unwrap();
    let key = path.split("key=").nth(1).unwrap();
    served
        .curl("", &format!("{path}&decision=approve"))
        .stdout_has("refunds?order=1")
        .never_mentions("order=2");
    await_requests(&project, 2);
    assert_eq!(served.status("", &format!("/requests/2?key={key}")), 403);
    assert_eq!(served.status("", &format!("/runs?key={key}")), 401);
    assert_eq!(
        served.status(&format!("-d key={key} -d for=1h -d decision=send"), "/requests/1"),
        400
    );
    served
        .curl(&format!("-d key={key} -d id=2 -d decision=send"), "/requests/1")
        .stdout_has("Request 1 was sent");
    assert_eq!(served.status("", path), 403);
    api.assert_received(&["POST /refunds?order=1"]);
    await_requests(&project, 1);
    project.ctxfs("approvals --standing").ok().no_stdout();
    assert!(!project.holds(key));
}

#[test]
fn a_code_lets_its_one_request_go_once() {
    let (api, project) = notifying();
    refund(&project, "--order 1").exits(5).stderr_has("--approval-code CODE");
    refund(&project, "--order 2").exits(5);
    let (_, code) = told(&project, 1);
    let all_it_sees = run(&project, "", "cat state/* history/bot/*");
    all_it_sees.ok().never_mentions(&format!("\"{code}\"")).never_mentions(&format!(" {code}"));
    refund(&project, &format!("--order 3 --approval-code {code}"))
        .exits(3)
        .stderr_has("no identical request");
    refund(&project, &format!("--order 1 --approval-code {}", other_than(&code)))
        .exits(3)
        .stderr_has("after 2 more");
    refund(&project, "--order 1 --approval-code 12").exits(2);
    refund(&project, &format!("--order 1 --approval-code '{} {}'", &code[..3], &code[3..])).ok();
    refund(&project, &format!("--order 1 --approval-code {code}")).exits(3);
    api.assert_received(&["POST /refunds?order=1"]);
    project.ctxfs("history --kind approval -n 1").stdout_has(r#"by="approval code""#);
}

#[test]
fn three_wrong_codes_deny_a_request_and_nine_end_the_days_guessing() {
    let (api, project) = notifying();
    for id in 1..=3 {
        refund(&project, "--order 1").exits(5);
        let guess = format!("--order 1 --approval-code {}", other_than(&told(&project, id).1));
        (0..2).for_each(|_| _ = refund(&project, &guess).exits(3).stderr_has("not the code"));
        refund(&project, &guess).exits(3).stderr_has("three wrong approval codes");
        await_requests(&project, 0);
    }
    refund(&project, "--order 1").exits(5);
    refund(&project, &format!("--order 1 --approval-code {}", told(&project, 4).1))
        .exits(3)
        .stderr_has("too many wrong codes");
    api.assert_received(&[]);
}

#[test]
fn the_guides_webhook_posts_the_link_and_the_code() {
    let chat = Server::new(|_| Reply::new(200, "ok"));
    let (_api, project) = shop("ask = ['tools/api/g/refund']");
    let config = fs::read_to_string(project.path("ctxfs.toml")).unwrap();
    let script = example("docs/guide/console.md", "CTXFS_LINK");
    let project = project.file("chat.sh", &script).file("chat.url", &chat.url());
    let project = project.file(
        "ctxfs.toml",
        &format!("notify = ['./chat.sh']\nconsole_url = 'https://ctxfs.example'\n{config}"),
    );
    project.sh("chmod +x chat.sh").ok();
    refund(&project, r#"--order 1 --note '<!channel> "'"#).exits(5);
    eventually("the chat is told", || chat.requests().len() == 1);
    let message = chat.last_request().json()["text"].as_str().unwrap().to_owned();
    assert!(
        message.contains("https://ctxfs.example/requests/1?key=") && !message.contains("channel"),
        "{message}"
    );
}
