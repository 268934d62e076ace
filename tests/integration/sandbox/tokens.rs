//! What the model proxy counts and records. The model is a server of the test's own.

use serde_json::{Value, json};

use crate::support::history::records_of_kind;
use crate::support::http::{Reply, Server, gzip};
use crate::support::{Output, Project};

const KEY: &str = "sk-test-91c4e07b5a2d";
const CHAT: &str = r#"{"usage":{"prompt_tokens":70,"completion_tokens":30}}"#;
const STARTED: &str = "event: message_start\ndata: {\"message\":{\"usage\":\
    {\"input_tokens\":5,\"cache_read_input_tokens\":1000,\"output_tokens\":1}}}\n\n";

fn run(model: &Server, keys: &str, script: &str) -> (Output, Project) {
    let config = format!(
        "[agents.scout.model]\nurl = '{}'\nurl_var = 'MODEL'\n\
         headers = {{ x-api-key = '${{KEY}}' }}\n{keys}",
        model.url()
    );
    let project = Project::new(&config).env("KEY", KEY).file("agent.sh", script);
    (project.sh(r#"ctxfs run --agent scout -- bash -c "$(cat agent.sh)""#), project)
}

#[test]
fn tokens_are_counted_and_turns_recorded_without_secrets() {
    let events = gzip(&format!("{STARTED}data: {KEY}\n\n"));
    let model = Server::script([
        Reply::new(200, CHAT),
        Reply::new(200, events.clone()).header("Content-Encoding", "gzip"),
        Reply::new(200, &events[..events.len() - 8]).header("Content-Encoding", "gzip"),
        Reply::new(200, CHAT),
    ]);
    let script = r#"curl -s -d hello "$MODEL/chat"
        printf %05000d 0 | curl -s -d @- "$MODEL/messages"
        curl -s -d cut "$MODEL/messages"
        curl -s "$MODEL/responses/1"
        grep tokens /context/state/agent.json"#;
    let (output, project) = run(&model, "record = true", script);
    output.ok().stdout_has("data: ***").stdout_has(r#""tokens": 2116"#).never_mentions(KEY);
    let turns = records_of_kind(&project, "turn");
    let fields = ["endpoint", "status", "input_tokens", "output_tokens", "request", "reply"];
    let first = Value::from_iter(fields.map(|name| turns[0][name].clone()));
    assert_eq!(first, json!(["/chat", 200, 70, 30, "hello", CHAT]));
    let kept = project.ctxfs(&format!("history blob {}", turns[1]["sha256"])).json();
    let reply = format!("{STARTED}data: ***\n\n");
    assert_eq!(kept, json!({ "request": "0".repeat(5000), "reply": reply }));
    let cut = ["cut", "input_tokens", "cached_tokens"].map(|name| turns[2][name].clone());
    assert_eq!(Value::from_iter(cut), json!([true, 5, 1000]));
    project.ctxfs("history verify").ok();
}

#[test]
fn max_tokens_ends_the_run_and_refuses_further_requests() {
    let model = Server::new(|_| Reply::new(200, CHAT));
    let script = r#"trap '' TERM; for _ in 1 2 3 4; do curl -s -d go "$MODEL/chat"; done"#;
    let (output, project) = run(&model, "max_tokens = 150", script);
    output.exits(125).stdout_has("it has used 200 tokens, and its `max_tokens` is 150");
    model.assert_received(&["POST /chat"; 2]);
    let turns = records_of_kind(&project, "turn");
    assert_eq!(
        (turns.len(), &turns[0]["input_tokens"], turns[0].get("reply")),
        (2, &json!(70), None)
    );
}

#[test]
fn a_run_that_awaits_its_model_is_not_idle_but_an_open_connection_is() {
    let model = Server::new(|_| Reply::new(200, "late\n").after(std::time::Duration::from_secs(3)));
    let script = r#"curl -s -d go "$MODEL"; exec 3<>/dev/tcp/127.0.0.1/19080; sleep 60"#;
    let (output, _) = run(&model, "[agents.scout]\nidle_timeout = '2s'", script);
    output.exits(124).stdout_has("late");
}

#[test]
fn the_limit_trips_however_a_reply_reports_its_usage() {
    let words =
        format!("data: {}\n\n", json!({"choices": [{"delta": {"content": "word ".repeat(1000)}}]}));
    for reply in [
        r#"{"usageMetadata":{"promptTokenCount":900,"candidatesTokenCount":200}}"#,
        r#"{"usage":{"inputTokens":900,"outputTokens":200}}"#,
        r#"{"usage":{"input_tokens":9,"iterations":[{"input_tokens":2000},{"input_tokens":9}]}}"#,
        &words,
    ] {
        let model = Server::script([Reply::new(200, reply)]);
        run(&model, "max_tokens = 1000", "curl -s -d '{}' $MODEL/chat; sleep 20").0.exits(125);
    }
}

#[test]
fn a_background_reply_counts_once_when_it_is_fetched() {
    let done = || {
        Reply::json(200, json!({"id": "r1", "usage": {"input_tokens": 500, "output_tokens": 10}}))
    };
    let model =
        Server::script([Reply::json(200, json!({"id": "r1", "usage": null})), done(), done()]);
    let script =
        "{ curl -s -d '{}' $MODEL/responses; curl -s $MODEL/r1; curl -s $MODEL/r1; } > /dev/null
                  jq .tokens state/agent.json";
    run(&model, "", script).0.prints("510\n");
    model.assert_received(&["POST /responses", "GET /r1", "GET /r1"]);
}

#[test]
fn an_upload_is_no_tokens() {
    let model = Server::script([Reply::json(200, json!({"id": "f1"}))]);
    let script =
        "seq 9000 | curl -s -F file=@- $MODEL/files > /dev/null; jq .tokens state/agent.json";
    run(&model, "max_tokens = 1000", script).0.prints("0\n");
    model.assert_received(&["POST /files"]);
}
