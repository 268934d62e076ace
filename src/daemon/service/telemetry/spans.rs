//! Turns one run's records into spans, by OpenTelemetry's conventions for generative AI.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use ctxfs_core::record::{
    Call, CallResult, Entry, Outcome, Output, Record, Run, RunEnd, RunStart, Turn, from_hex,
};
use ctxfs_store::Store;
use ctxfs_vfs::view::View;

const MAX_CONTENT_BYTES: usize = 16 << 10;

pub struct Spans {
    store: Arc<Store>,
    agent: String,
    run: String,
    trace: Vec<u8>,
    /// The span of whoever started the run.
    outer: Vec<u8>,
    has_contents: bool,
    /// Each with its record's `seq`.
    starts: Vec<(u64, RunStart)>,
    calls: HashMap<u64, Call>,
}

/// What is particular to one span. Null attributes are left out.
struct Facts {
    operation: &'static str,
    subject: String,
    /// Of the record that it began with.
    seq: u64,
    ms: u64,
    error: Option<String>,
    attributes: Value,
    contents: Value,
}

impl Spans {
    /// `parent` is a W3C `traceparent`.
    pub fn new(store: Arc<Store>, view: &View, parent: Option<&str>, has_contents: bool) -> Self {
        let (agent, run) = (view.agent().to_string(), view.run().to_owned());
        let ids: Vec<_> = parent.unwrap_or_default().split('-').skip(1).map(from_hex).collect();
        let (trace, outer) = match &ids[..] {
            [trace, span, ..] if trace.len() == 16 && span.len() == 8 && *trace != [0; 16] => {
                (trace.clone(), span.clone())
            }
            _ => (Sha256::digest(format!("{agent} {run}"))[..16].to_vec(), Vec::new()),
        };
        Self {
            store,
            agent,
            run,
            trace,
            outer,
            has_contents,
            starts: Vec::new(),
            calls: HashMap::new(),
        }
    }

    pub fn ended_by(&mut self, Entry { seq, time, record, .. }: Entry) -> Option<Span> {
        let facts = match record {
            Record::Run(Run::Start(start)) => {
                self.starts.insert(0, (seq, start));
                None
            }
            Record::Call(call) => {
                self.calls.insert(seq, call);
                None
            }
            Record::Run(Run::End(end)) => self.of_run(&end),
            Record::Result(result) => self.of_call(result),
            Record::Turn(turn) => Some(of_turn(seq, turn)),
            _ => None,
        }?;
        let end = u64::try_from(time.parse::<Timestamp>().ok()?.as_nanosecond()).ok()?;
        let start = self.starts.first().filter(|_| facts.operation != "invoke_agent");
        let common = json!({
            "gen_ai.operation.name": facts.operation,
            "gen_ai.agent.name": self.agent,
            "gen_ai.conversation.id": self.run,
            "error.type": facts.error,
        });
        let tables =
            [Some(common), Some(facts.attributes), self.has_contents.then_some(facts.contents)];
        let members = tables.iter().flatten().filter_map(Value::as_object).flatten();
        let is_local = matches!(facts.operation, "invoke_agent" | "execute_tool");
        Some(Span {
            trace_id: self.trace.clone(),
            span_id: self.id(facts.seq),
            parent_span_id: start.map_or_else(|| self.outer.clone(), |(seq, _)| self.id(*seq)),
            name: format!("{} {}", facts.operation, facts.subject).trim_end().to_owned(),
            kind: if is_local { SpanKind::Internal } else { SpanKind::Client }.into(),
            start_time_unix_nano: end.saturating_sub(facts.ms.saturating_mul(1_000_000)),
            end_time_unix_nano: end,
            attributes: members
                .filter(|(_, value)| !value.is_null())
                .map(|(key, value)| attribute(key, value.clone()))
                .collect(),
            status: facts
                .error
                .map(|_| Status { code: StatusCode::Error.into(), ..Status::default() }),
            ..Span::default()
        })
    }

    fn id(&self, seq: u64) -> Vec<u8> {
        Sha256::digest(format!("{} {} {seq}", self.agent, self.run))[..8].to_vec()
    }

    fn of_run(&mut self, end: &RunEnd) -> Option<Facts> {
        let (seq, start) = self.starts.pop()?;
        let message = |role, text: String| json!([{ "role": role, "parts": [{ "type": "text", "content": text }] }]);
        let answer = self.text(&end.output).map(|text| {
            let mut messages = message("assistant", text);
            messages[0]["finish_reason"] =
                json!(if end.exit == Some(0) { "stop" } else { "error" });
            messages
        });
        Some(Facts {
            operation: "invoke_agent",
            subject: self.agent.clone(),
            seq,
            ms: end.ms,
            error: end.outcome.filter(|it| *it != Outcome::Done).map(|it| it.name().to_owned()),
            attributes: json!({ "process.exit.code": end.exit, "ctxfs.replay_of": start.replay_of }),
            contents: json!({
                "gen_ai.input.messages": start.task.map(|task| message("user", bounded(task))),
                "gen_ai.output.messages": answer,
            }),
        })
    }

    fn of_call(&mut self, result: CallResult) -> Option<Facts> {
        let call = self.calls.remove(&result.call())?;
        let CallResult::Ended { call: seq, exit, status, ms, output, .. } = result else {
            return None;
        };
        Some(Facts {
            operation: "execute_tool",
            seq,
            ms,
            error: (exit != 0).then(|| {
                status.filter(|it| *it >= 400).map_or(format!("exit {exit}"), |it| it.to_string())
            }),
            attributes: json!({
                "gen_ai.tool.name": call.path,
                "gen_ai.tool.type": "extension",
                "gen_ai.tool.call.id": seq.to_string(),
                "http.response.status_code": status,
                "ctxfs.effect": call.effect,
                "ctxfs.origin": call.origin,
            }),
            contents: json!({ "gen_ai.tool.call.arguments": call.arguments.args, "gen_ai.tool.call.result": self.text(&output) }),
            subject: call.path,
        })
    }

    fn text(&self, output: &Output) -> Option<String> {
        let bytes = self.has_contents.then(|| self.store.output_if_kept(output).ok())???;
        String::from_utf8(bytes).ok().filter(|text| !text.is_empty()).map(bounded)
    }
}

fn of_turn(seq: u64, turn: Turn) -> Facts {
    let path = turn.endpoint.to_ascii_lowercase();
    // The conventions let the style of the API stand for the provider.
    let (provider, operation) = match &*path {
        _ if path.ends_with("/messages") => ("anthropic", "chat"),
        _ if path.ends_with("generatecontent") => ("gcp.gen_ai", "generate_content"),
        _ if path.contains("/model/") => ("aws.bedrock", "chat"),
        _ if path.ends_with("/embeddings") => ("openai", "embeddings"),
        _ => ("openai", "chat"),
    };
    Facts {
        operation,
        seq,
        ms: turn.ms,
        error: match turn.status {
            Some(..400) => None,
            status => Some(status.map_or("no reply".into(), |status| status.to_string())),
        },
        attributes: json!({
            "gen_ai.provider.name": provider,
            "gen_ai.response.model": turn.model,
            "gen_ai.usage.input_tokens": turn.input_tokens.saturating_add(turn.cached_tokens),
            "gen_ai.usage.cache_read.input_tokens": turn.cached_tokens,
            "gen_ai.usage.output_tokens": turn.output_tokens,
            "ctxfs.cost": turn.cost,
        }),
        contents: json!({ "ctxfs.request": turn.request, "ctxfs.reply": turn.reply }),
        subject: turn.model.unwrap_or_default(),
    }
}

fn bounded(mut text: String) -> String {
    if text.len() > MAX_CONTENT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_CONTENT_BYTES));
        text += " [...]";
    }
    text
}

pub fn attribute(key: &str, value: impl Into<Value>) -> KeyValue {
    let value = match value.into() {
        Value::String(text) => any_value::Value::StringValue(text),
        Value::Number(number) if let Some(whole) = number.as_i64() => {
            any_value::Value::IntValue(whole)
        }
        Value::Number(number) => any_value::Value::DoubleValue(number.as_f64().unwrap_or_default()),
        other => any_value::Value::StringValue(other.to_string()),
    };
    KeyValue {
        key: key.to_owned(),
        value: Some(AnyValue { value: Some(value) }),
        ..KeyValue::default()
    }
}
