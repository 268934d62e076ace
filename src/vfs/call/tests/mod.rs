//! Drives [`serve`] as the runner would, against an action whose behaviour its arguments choose.

mod arguments;
mod calls;
mod example;
mod help;
mod properties;

use std::future::pending;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::{Caller, serve};
use crate::shares::Shares;
use ctxfs_core::action::{
    Action, Call, Effect, Exit, Failure, Interface, Operation, Output, Request,
};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::policy::{Cap, Left};
use ctxfs_core::record::Record;
use ctxfs_core::secret::Secrets;
use ctxfs_runner::frame::{self, Kind};
use std::sync::LazyLock;

const PATH: &str = "tools/api/act";
const SECRET: &str = "s3cret-token";

/// Records, syncs and sends, in the order in which they happened.
type Log = Arc<Mutex<Vec<Record>>>;

fn step(name: &str) -> Record {
    serde_json::from_value(serde_json::json!({ "kind": name })).unwrap()
}

struct Echo {
    interface: Interface,
    log: Log,
}

impl Operation for Echo {
    fn interface(&self) -> Interface {
        self.interface.clone()
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        Ok(Box::new(Prepared { args: call.args.clone().into(), log: self.log.clone() }))
    }
}

struct Prepared {
    args: Value,
    log: Log,
}

#[async_trait]
impl Request for Prepared {
    fn preview(&self) -> String {
        format!("POST /act?key={SECRET}\n{}", self.args)
    }

    async fn send(self: Box<Self>, output: &mut dyn Output) -> Result<(), Failure> {
        self.log.lock().push(step("sent"));
        match self.args["mode"].as_str() {
            Some("hang") => {
                output.stdout(b"first").await;
                pending().await
            }
            Some("leak") => {
                for byte in SECRET.as_bytes().chunks(1) {
                    output.stdout(byte).await;
                    output.stderr(byte).await;
                }
                return Err(Failure::new(Exit::Failed, format!("bad key {SECRET}")));
            }
            Some("large") => output.stdout(&vec![0xff; 3 << 20]).await,
            Some("panic") => panic!("a source's bug"),
            _ => output.stdout(self.args.to_string().as_bytes()).await,
        }
        Ok(())
    }
}

struct Bench {
    agent: Arc<str>,
    secrets: Secrets,
    action: Arc<Action>,
    log: Log,
    /// The step of keeping history that fails: `record` or `sync`.
    broken: Mutex<&'static str>,
    /// How long each call was ready to wait for a person, who never answers.
    waits: Mutex<Vec<Duration>>,
}

impl Caller for Bench {
    fn agent(&self) -> &Arc<str> {
        &self.agent
    }

    fn mount_path(&self) -> &Path {
        Path::new("/context")
    }

    fn secrets(&self) -> &Secrets {
        &self.secrets
    }

    fn shares(&self) -> &Arc<Shares> {
        static SHARES: LazyLock<Arc<Shares>> =
            LazyLock::new(|| Shares::new(Default::default()).into());
        &SHARES
    }

    fn action(&self, path: &str) -> Option<Arc<Action>> {
        (path == PATH).then(|| self.action.clone())
    }

    fn record(&self, record: Record) -> Result<u64> {
        self.keep("record", record)
    }

    fn record_call(&self, record: Record, _: &[(Cap, bool)]) -> Result<Result<u64, String>> {
        self.record(record).map(Ok)
    }

    fn count_call(&self, _: &[(Cap, bool)]) -> Result<Result<(), String>> {
        Ok(Ok(()))
    }

    fn calls_left(&self, _: &Cap) -> Result<Left> {
        unreachable!("no action here has a cap")
    }

    fn save_in_pad(&self, _: &Path, _: &[u8]) -> Result<()> {
        unreachable!("no operation here saves")
    }

    fn consult(
        &self,
        request: ctxfs_core::approval::ApprovalRequest,
    ) -> futures_util::future::BoxFuture<'_, Result<ctxfs_core::approval::Verdict>> {
        self.waits.lock().push(request.wait);
        Box::pin(async { Ok(ctxfs_core::approval::Verdict::Unanswered) })
    }

    fn sync_history(&self) -> Result<()> {
        self.keep("sync", step("synced")).map(drop)
    }
}

#[derive(Debug, Default)]
struct Answer {
    exit: u8,
    stdout: Vec<u8>,
    stderr: String,
}

impl Bench {
    fn new(effect: Effect, input: Value) -> Arc<Self> {
        Self::with_interface(effect, Interface { input, output: json!({}), ..Interface::default() })
    }

    fn with_interface(effect: Effect, interface: Interface) -> Arc<Self> {
        let log = Log::default();
        let secrets = Secrets::default();
        secrets.add(SECRET);
        let action = Arc::new(Action {
            unsuffixed: String::new(),
            source: "api".into(),
            group: None,
            name: "act".to_owned(),
            summary: "Does a thing".to_owned(),
            origin: "POST /act".to_owned(),
            effect,
            timeout: Duration::from_secs(10),
            operation: Arc::new(Echo { interface, log: log.clone() }),
            interface: OnceLock::new(),
        });
        Arc::new(Self {
            agent: "tester".into(),
            secrets,
            action,
            log,
            broken: Mutex::new(""),
            waits: Mutex::default(),
        })
    }

    fn keep(&self, step: &str, record: Record) -> Result<u64> {
        if *self.broken.lock() == step {
            return Err(Error::io("the disk is full"));
        }
        let mut log = self.log.lock();
        log.push(record);
        Ok(log.len() as u64)
    }

    fn kinds(&self) -> Vec<String> {
        self.log
            .lock()
            .iter()
            .map(|record| record.encode().kind.as_str().unwrap().to_owned())
            .collect()
    }

    fn fields(&self, kind: &str) -> Value {
        let log = self.log.lock();
        log.iter().map(Record::encode).rfind(|record| record.kind == kind).unwrap().fields.into()
    }

    async fn send(self: &Arc<Self>, bytes: &[u8]) -> (Peer, tokio::task::JoinHandle<Option<u16>>) {
        let (mut ours, theirs) = tokio::io::duplex(4096);
        let served = tokio::spawn(serve(self.clone(), theirs));
        ours.write_all(bytes).await.unwrap();
        (Peer(BufReader::new(ours)), served)
    }

    async fn call(self: &Arc<Self>, words: &[&str]) -> Answer {
        self.send(&request(words)).await.0.answer().await
    }
}

fn request(words: &[&str]) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame::encode(&mut bytes, Kind::Action, PATH.as_bytes());
    words.iter().for_each(|word| frame::encode(&mut bytes, Kind::Arg, word.as_bytes()));
    frame::encode(&mut bytes, Kind::Go, b"");
    bytes
}

struct Peer(BufReader<DuplexStream>);

impl Peer {
    async fn frame(&mut self) -> (Kind, Vec<u8>) {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await.unwrap();
        let (kind, length) = frame::parse_header(&line).unwrap();
        let mut payload = vec![0; length];
        self.0.read_exact(&mut payload).await.unwrap();
        (kind, payload)
    }

    async fn answer(mut self) -> Answer {
        let mut answer = Answer::default();
        loop {
            match self.frame().await {
                (Kind::Stdout, bytes) => answer.stdout.extend(bytes),
                (Kind::Stderr, bytes) => answer.stderr += str::from_utf8(&bytes).unwrap(),
                (Kind::File, path) => self.hand_over(&path).await,
                (_, code) => {
                    answer.exit = str::from_utf8(&code).unwrap().parse().unwrap();
                    return answer;
                }
            }
        }
    }

    async fn hand_over(&mut self, path: &[u8]) {
        let reply: &[u8] = match path {
            b"-" => b"data 17\n\xef\xbb\xbf{\"title\":\"in\"}end 0\n",
            b"note" => b"data 2\n00data 2\n7\nend 0\n",
            b"binary" => b"data 1\n\xffend 0\n",
            _ => b"error 7\nmissing",
        };
        self.0.write_all(reply).await.unwrap();
    }
}
