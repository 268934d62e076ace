use sha2::{Digest, Sha256};

use super::*;
use ctxfs_core::policy::Terms;
use ctxfs_core::record::hex;

fn bench(effect: Effect) -> Arc<Bench> {
    Bench::new(effect, json!({"type": "object"}))
}

#[tokio::test]
async fn a_write_is_on_disk_before_it_is_sent() {
    let bench = bench(Effect::Write);
    bench.call(&["--n", "1"]).await;
    assert_eq!(bench.kinds(), ["call", "synced", "sent", "result"]);
    assert_eq!(
        bench.fields("call"),
        json!({"path": PATH, "effect": "write", "origin": "POST /act", "args": {"n": 1}})
    );
    let result = bench.fields("result");
    let ms = result["ms"].as_u64().unwrap();
    assert_eq!(
        result,
        json!({"path": PATH, "call": 1, "effect": "write", "exit": 0, "ms": ms, "output": r#"{"n":1}"#})
    );
}

#[tokio::test]
async fn a_short_answer_takes_one_read_and_no_sync() {
    let bench = bench(Effect::Read);
    let (mut peer, _) = bench.send(b"action 13\ntools/api/actgo 0\n").await;
    assert_eq!(peer.0.fill_buf().await.unwrap(), b"stdout 2\n{}exit 1\n0");
    assert_eq!(bench.kinds(), ["call", "sent", "result"]);
}

#[tokio::test]
async fn what_cannot_be_recorded_is_not_sent() {
    for (step, kinds) in [("record", &[][..]), ("sync", &["call", "result"])] {
        let bench = bench(Effect::Write);
        *bench.broken.lock() = step;
        let answer = bench.call(&[]).await;
        assert_eq!(answer.exit, 4);
        assert_eq!(bench.kinds(), kinds);
        assert!(answer.stderr.contains("the disk is full; nothing was sent"), "{answer:?}");
    }
}

#[tokio::test]
async fn a_destructive_call_needs_confirming() {
    let bench = bench(Effect::Destructive);
    let dry = bench.call(&["--dry-run", "--confirm"]).await;
    assert_eq!((dry.exit, &dry.stdout[..]), (0, &b"POST /act?key=***\n{}\n"[..]));
    let refused = bench.call(&["--confirm=false"]).await;
    assert_eq!((refused.exit, refused.stdout.len()), (3, 0));
    assert!(refused.stderr.starts_with("POST /act?key=***\n"), "{refused:?}");
    assert_eq!(bench.kinds(), ["denied"]);
    assert_eq!(bench.call(&["--confirm"]).await.exit, 0);
}

/// Puts an action under terms, as a policy does.
struct Narrowed(Arc<Action>, Terms);

impl Operation for Narrowed {
    fn interface(&self) -> Interface {
        self.0.operation.interface()
    }

    fn narrows(&self) -> Option<(&Action, &Terms)> {
        Some((&self.0, &self.1))
    }

    fn prepare(&self, call: &Call) -> Result<Box<dyn Request>, Failure> {
        self.0.operation.prepare(call)
    }
}

#[tokio::test]
async fn a_call_waits_a_minute_for_a_person_or_less_if_it_says_so() {
    let terms = Terms { limits: Vec::new(), confirm: false, ask: true };
    let narrowed = Narrowed(bench(Effect::Write).action.clone(), terms);
    let mut bench = bench(Effect::Write);
    let action = &mut Arc::get_mut(&mut bench).unwrap().action;
    Arc::get_mut(action).unwrap().operation = Arc::new(narrowed);
    for words in [&[][..], &["--call-timeout", "5"], &["--call-timeout", "600"]] {
        assert_eq!(bench.call(words).await.exit, 5, "{words:?}");
    }
    assert_eq!(*bench.waits.lock(), [60, 5, 60].map(Duration::from_secs));
}

#[tokio::test]
async fn output_streams_and_closing_cancels() {
    let bench = bench(Effect::Read);
    let (mut peer, served) = bench.send(&request(&["--mode", "hang"])).await;
    assert_eq!(peer.frame().await, (Kind::Stdout, b"first".to_vec()));
    drop(peer);
    served.await.unwrap();
    assert_eq!(bench.fields("result")["exit"], 130);
}

#[tokio::test]
async fn a_timeout_says_whether_the_call_may_have_taken_effect() {
    for (effect, words) in [(Effect::Read, "safe to repeat"), (Effect::Write, "may have taken")] {
        let answer = bench(effect).call(&["--mode", "hang", "--call-timeout", "20ms"]).await;
        assert_eq!((answer.exit, &answer.stdout[..]), (4, &b"first"[..]));
        assert!(answer.stderr.contains(words), "{answer:?}");
    }
}

#[tokio::test]
async fn a_panic_still_gets_an_answer_and_a_result() {
    let bench = bench(Effect::Write);
    assert_eq!(bench.call(&["--mode", "panic"]).await.exit, 4);
    assert_eq!(bench.fields("result")["exit"], 4);
}

#[tokio::test]
async fn secrets_reach_neither_caller_nor_history() {
    let bench = bench(Effect::Read);
    let answer = bench.call(&["--mode", "leak", "--key", SECRET]).await;
    assert_eq!((answer.exit, &answer.stdout[..]), (1, &b"***"[..]));
    let note = "note: the result held a secret, which is shown as ***; do not send that back.";
    assert_eq!(answer.stderr, format!("***\n{note}\nbad key ***\n"));
    assert!(!format!("{:?}", bench.log.lock()).contains(SECRET));
}

#[tokio::test]
async fn large_arguments_and_output_are_recorded_by_hash() {
    let bench = bench(Effect::Read);
    let text = "x".repeat(20_000);
    let answer = bench.call(&["--text", &text, "--mode", "large"]).await;
    assert!(answer.stdout == vec![0xff; 3 << 20]);
    let call = bench.fields("call");
    let result = bench.fields("result");
    let args = json!({"text": text, "mode": "large"}).to_string();
    assert_eq!(call["args"], json!({"mode": "large"}));
    assert_eq!(call["args_sha256"], hex(&Sha256::digest(args)));
    assert_eq!(result["sha256"], hex(&Sha256::digest(&answer.stdout)));
    assert_eq!(result["bytes"], 3 << 20);
}

#[tokio::test]
async fn a_bad_request_is_explained() {
    for (bytes, complaint) in [
        (&b"hello\n"[..], "is not `KIND LENGTH`"),
        (&[b'a'; 100], "is not `KIND LENGTH`"),
        (b"action 99999999999\n", "at most"),
        (b"go 0\n", "out of place"),
        (b"action 1\nxgo 0\n", "`x` is not an action"),
    ] {
        let answer = bench(Effect::Read).send(bytes).await.0.answer().await;
        assert!(answer.exit == 2 && answer.stderr.contains(complaint), "{answer:?}");
    }
}
