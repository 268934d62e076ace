//! OpenTelemetry spans. The collector is a server of the test's own.

use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};

use crate::support::http::{Reply, Server};
use crate::support::shop::{GET, REFUND, run, shop};
use crate::support::{Project, eventually};

fn traced(collector: &Server, grants: &str) -> (Server, Project) {
    let (api, project) = shop(grants);
    let project = project
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url())
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b");
    (api, project)
}

/// Each with its attributes as an object.
#[track_caller]
fn await_spans(collector: &Server, count: usize) -> Vec<Value> {
    let spans = || -> Vec<Value> {
        let batches = collector
            .requests()
            .into_iter()
            .map(|it| it.json()["resourceSpans"][0]["scopeSpans"][0]["spans"].take());
        batches.flat_map(|batch| batch.as_array().cloned().unwrap()).collect()
    };
    eventually("the spans have come", || spans().len() == count);
    let plain = |it: &Value| {
        (
            it["key"].as_str().unwrap().to_owned(),
            it["value"].as_object().unwrap().values().next().unwrap().clone(),
        )
    };
    let flatten = |mut span: Value| {
        span["attributes"] =
            span["attributes"].as_array().unwrap().iter().map(plain).collect::<Map<_, _>>().into();
        span
    };
    spans().into_iter().map(flatten).collect()
}

#[test]
fn a_run_its_calls_and_its_turns_are_one_trace_without_contents() {
    let collector = Server::new(|_| Reply::json(200, json!({})));
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens": 5});
    let model = Server::new(move |_| Reply::json(200, json!({"model": "big", "usage": usage})));
    let (_api, project) = traced(
        &collector,
        &format!("model = {{ url = '{}', url_var = 'MODEL', record = true }}", model.url()),
    );
    let project = project.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    project.sh("echo 'Refund the walrus' > task.md").ok();
    let script = format!(
        "curl -s -d walrus $MODEL/chat/completions; sleep 0.2; {REFUND} --note walrus; {GET} --order 404; echo walrus"
    );
    run(&project, "--task task.md", &script).ok();
    let spans = await_spans(&collector, 4);
    let names: Vec<_> = spans.iter().map(|span| span["name"].as_str().unwrap()).collect();
    assert_eq!(
        names,
        [
            "chat big",
            "execute_tool tools/api/g/refund",
            "execute_tool tools/api/g/get",
            "invoke_agent bot"
        ]
    );
    assert!(
        spans[..3]
            .iter()
            .all(|it| it["parentSpanId"] == spans[3]["spanId"]
                && it["traceId"] == spans[3]["traceId"])
    );
    let usage = ["input_tokens", "cache_read.input_tokens", "output_tokens"]
        .map(|it| spans[0]["attributes"][format!("gen_ai.usage.{it}")].clone());
    assert_eq!(usage, ["100", "40", "5"]);
    assert_eq!(
        json!([spans[2]["attributes"]["error.type"], spans[2]["status"]["code"]]),
        json!(["404", 2])
    );
    assert!(!json!(spans).to_string().contains("walrus"));
    let request = collector.last_request();
    assert_eq!((request.line(), request.header("x-key")), ("POST /v1/traces", Some("a b")));
}

#[test]
fn contents_come_masked_when_they_are_asked_for_and_under_the_callers_span() {
    let collector = Server::new(|_| Reply::json(200, json!({})));
    let (_api, project) = traced(&collector, "");
    let project = project
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
        .env("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
        .env("TRACEPARENT", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01");
    // The daemon is running by then, without these settings.
    project.sh("env -u OTEL_EXPORTER_OTLP_ENDPOINT ctxfs runs").ok();
    project
        .ctxfs(&format!("call --agent bot {REFUND} --note walrus --password hunter2-secret"))
        .ok();
    let span = await_spans(&collector, 1).remove(0);
    assert_eq!(
        span["attributes"]["gen_ai.tool.call.arguments"],
        r#"{"note":"walrus","password":"***"}"#
    );
    assert_eq!(span["attributes"]["gen_ai.tool.call.result"], r#"{"serial":1}"#);
    assert_eq!(
        [&span["traceId"], &span["parentSpanId"]],
        ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"]
    );
}

#[test]
fn protobuf_is_the_default_and_the_last_spans_leave_when_the_daemon_stops() {
    let collector = Server::new(|_| Reply::new(200, ""));
    let (_api, project) = traced(&collector, "");
    project.sh("ctxfs run --agent bot -- true; ctxfs stop").ok();
    let request = collector.last_request();
    assert_eq!(request.header("content-type"), Some("application/x-protobuf"));
    assert!(String::from_utf8_lossy(&request.body).contains("invoke_agent bot"));
    project
        .sh("OTEL_EXPORTER_OTLP_PROTOCOL=grpc ctxfs run --agent bot -- true")
        .ok()
        .stderr_has("no traces are exported");
}

#[test]
fn a_collector_that_hangs_slows_nothing() {
    let collector = Server::new(|_| Reply::new(200, "").after(Duration::from_secs(600)));
    let (_api, project) = traced(&collector, "");
    let project = project.env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    run(&project, "", &format!("{GET} --order 1")).ok();
    eventually("the export hangs", || collector.requests().len() == 1);
    let began = Instant::now();
    run(&project, "", &format!("for n in {{1..20}}; do {GET} --order $n; done")).ok();
    project.ctxfs("stop").ok();
    assert!(began.elapsed() < Duration::from_secs(15));
}
