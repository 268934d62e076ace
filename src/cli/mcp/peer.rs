//! The MCP client, as JSON-RPC on stdin and stdout. Calls are queued; all else is answered at once.

use std::collections::VecDeque;
use std::io::{self, Stdin};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use serde_json::{Value, json};

use super::tool::{self, Call};
use ctxfs_core::wording::shown;
use ctxfs_sandbox::run::present;

/// It has no `initialize`: each request names its revision.
const STATELESS: &str = "2026-07-28";
const WITH_HANDSHAKE: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_MESSAGE_BYTES: usize = 64 << 20;
const CACHE_MS: u64 = 3_600_000;

const NOT_JSON: i32 = -32700;
const BAD_REQUEST: i32 = -32600;
const NO_SUCH_METHOD: i32 = -32601;
const BAD_PARAMETERS: i32 = -32602;
const UNKNOWN_REVISION: i32 = -32022;

/// Whom a result is for.
struct Ticket {
    id: Value,
    is_stateless: bool,
}

pub struct Peer {
    stdin: Stdin,
    unfinished: Vec<u8>,
    is_skipping: bool,
    queue: VecDeque<(Ticket, Call)>,
    /// That of the call under way, unless it was cancelled.
    current: Option<Ticket>,
    /// When it closed stdin or stdout.
    pub left: Option<Instant>,
}

impl Peer {
    pub fn new() -> Self {
        Self {
            stdin: io::stdin(),
            unfinished: Default::default(),
            is_skipping: false,
            queue: Default::default(),
            current: Default::default(),
            left: Default::default(),
        }
    }

    /// What to wait on before [`Self::listen`].
    pub fn watched(&self) -> Option<BorrowedFd<'_>> {
        self.left.is_none().then(|| self.stdin.as_fd())
    }

    pub fn next_call(&mut self) -> Option<Call> {
        let (ticket, call) = self.queue.pop_front()?;
        self.current = Some(ticket);
        Some(call)
    }

    pub fn has_cancelled(&self) -> bool {
        self.current.is_none()
    }

    /// The protocol wants no answer to a cancelled call.
    pub fn finish_call(&mut self, result: Value) {
        if let Some(ticket) = self.current.take() {
            self.answer(&ticket, result);
        }
    }

    /// Nothing more is read or run.
    pub fn dismiss(&mut self) {
        self.queue.clear();
        self.left.get_or_insert_with(Instant::now);
    }

    /// Reads once, and handles each message that is then whole.
    pub fn listen(&mut self) {
        let mut bytes = Vec::with_capacity(64 << 10);
        match rustix::io::read(&self.stdin, spare_capacity(&mut bytes)) {
            Err(Errno::AGAIN | Errno::INTR) => return,
            Ok(0) | Err(_) => {
                self.left = Some(Instant::now());
                bytes.push(b'\n');
            }
            Ok(_) => {}
        }
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.is_skipping |= self.unfinished.len() > MAX_MESSAGE_BYTES;
            if !self.is_skipping {
                self.unfinished.extend_from_slice(piece);
            }
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = std::mem::take(&mut self.unfinished);
            if std::mem::take(&mut self.is_skipping) {
                self.refuse(&Value::Null, BAD_REQUEST, "a message can have at most 64 MB");
            } else if !line.trim_ascii().is_empty() {
                match serde_json::from_slice(&line) {
                    Ok(message) => self.handle(message),
                    Err(error) => self.refuse(&Value::Null, NOT_JSON, &error.to_string()),
                }
            }
        }
    }

    fn handle(&mut self, mut message: Value) {
        let id = message["id"].clone();
        let method = message["method"].clone();
        let Some(method) = method.as_str() else {
            if message.get("result").or(message.get("error")).is_none() {
                self.refuse(&id, BAD_REQUEST, "a request is one object with a `method`");
            }
            return;
        };
        let mut parameters = message["params"].take();
        if id.is_null() {
            if method == "notifications/cancelled" {
                self.queue.retain(|(ticket, _)| ticket.id != parameters["requestId"]);
                self.current.take_if(|ticket| ticket.id == parameters["requestId"]);
            }
            return;
        }
        let supported = [&[STATELESS][..], &WITH_HANDSHAKE].concat();
        let revision = parameters["_meta"]["io.modelcontextprotocol/protocolVersion"].as_str();
        if let Some(unknown) = revision.filter(|revision| !supported.contains(revision)) {
            let code = UNKNOWN_REVISION;
            let data = json!({ "requested": unknown, "supported": supported });
            let error =
                json!({ "code": code, "message": "Unsupported protocol version", "data": data });
            return self.send(&json!({ "jsonrpc": "2.0", "id": id, "error": error }));
        }
        let is_stateless = revision == Some(STATELESS) || method == "server/discover";
        let ticket = Ticket { id, is_stateless };
        let capabilities = json!({ "tools": {} });
        let cacheable = |mut result: Value| {
            if is_stateless {
                result["ttlMs"] = CACHE_MS.into();
                result["cacheScope"] = "public".into();
            }
            result
        };
        let result = match method {
            "initialize" => {
                let asked = WITH_HANDSHAKE.iter().find(|it| parameters["protocolVersion"] == **it);
                let revision = asked.unwrap_or(&WITH_HANDSHAKE[0]);
                json!({
                    "protocolVersion": revision,
                    "capabilities": capabilities,
                    "serverInfo": identity(),
                })
            }
            "server/discover" => {
                cacheable(json!({ "supportedVersions": supported, "capabilities": capabilities }))
            }
            "ping" => json!({}),
            "tools/list" => cacheable(json!({ "tools": [tool::definition()] })),
            "tools/call" if parameters["name"] != tool::NAME => {
                return self.refuse(&ticket.id, BAD_PARAMETERS, "the only tool is `run`");
            }
            "tools/call" => match Call::parse(parameters["arguments"].take()) {
                Ok(call) => return self.queue.push_back((ticket, call)),
                // As a result, so that the model reads it.
                Err(why) => {
                    let why = format!("the line did not run: {why}");
                    tool::result(present::failure(&why, Duration::ZERO))
                }
            },
            _ => {
                let why = format!("there is no method {}", shown(method));
                return self.refuse(&ticket.id, NO_SUCH_METHOD, &why);
            }
        };
        self.answer(&ticket, result);
    }

    fn answer(&mut self, ticket: &Ticket, mut result: Value) {
        if ticket.is_stateless {
            result["resultType"] = "complete".into();
            result["_meta"] = json!({ "io.modelcontextprotocol/serverInfo": identity() });
        }
        self.send(&json!({ "jsonrpc": "2.0", "id": ticket.id, "result": result }));
    }

    fn refuse(&mut self, id: &Value, code: i32, why: &str) {
        self.send(
            &json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": why } }),
        );
    }

    fn send(&mut self, message: &Value) {
        let line = format!("{message}\n");
        let stdout = io::stdout();
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            match rustix::io::write(&stdout, rest) {
                Ok(written) => rest = &rest[written..],
                // Some clients leave it non-blocking.
                Err(Errno::AGAIN | Errno::INTR) => {
                    _ = poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], None);
                }
                Err(_) => return self.dismiss(),
            }
        }
    }
}

fn identity() -> Value {
    json!({ "name": "ctxfs", "version": env!("CARGO_PKG_VERSION") })
}
