use async_trait::async_trait;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use url::Url;

use super::*;
use ctxfs_core::action::Output;

#[derive(Default)]
struct Captured {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

#[async_trait]
impl Output for Captured {
    async fn partial(&mut self, line: &str) {
        self.stderr(line.as_bytes()).await;
    }

    fn masked(&self, text: &str) -> String {
        text.to_owned()
    }

    async fn stdout(&mut self, bytes: &[u8]) {
        self.stdout.extend(bytes);
    }

    async fn stderr(&mut self, bytes: &[u8]) {
        self.stderr.extend(bytes);
    }

    async fn report(&mut self, _: &str) {}

    async fn save(
        &mut self,
        _: &str,
        _: &[u8],
    ) -> Result<std::path::PathBuf, ctxfs_core::action::Failure> {
        unreachable!("an HTTP answer is never saved")
    }

    async fn ask(&mut self, _: ctxfs_core::approval::Question) -> ctxfs_core::approval::Verdict {
        unreachable!("an HTTP call asks nobody")
    }

    fn mount_path(&self) -> &std::path::Path {
        "/context".as_ref()
    }
}

/// Answers one request with `reply` and goes away. The task gives the request's head.
async fn serve_once(reply: Vec<u8>) -> (Url, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    let serving = tokio::spawn(async move {
        let mut stream = BufReader::new(listener.accept().await.unwrap().0);
        let mut head = String::new();
        while stream.read_line(&mut head).await.unwrap() > "\r\n".len() {}
        stream.write_all(&reply).await.unwrap();
        head
    });
    (url, serving)
}

fn reply(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn sole(method: &str) -> Fixture {
    Fixture::new(json!({"/a": {method: {}}}))
}

async fn call(fixture: &mut Fixture, url: Url) -> (Result<(), Failure>, Captured) {
    fixture.settings.base_url = Some(url);
    let mut captured = Captured::default();
    (fixture.prepare(json!({})).await.unwrap().send(&mut captured).await, captured)
}

#[tokio::test]
async fn the_answer_comes_byte_for_byte() {
    let (url, _) = serve_once(reply("200 OK", b"\0\xff\r\n")).await;
    let (result, captured) = call(&mut sole("get"), url).await;
    assert_eq!((result, captured.stdout, captured.stderr), (Ok(()), b"\0\xff\r\n".into(), vec![]));
}

#[tokio::test]
async fn a_refusal_goes_to_stderr() {
    let (url, _) = serve_once(reply("404 Not Found", b"no pet")).await;
    let (result, captured) = call(&mut sole("get"), url).await;
    assert_eq!(result, Err(Failure::new(Exit::Failed, "HTTP 404 Not Found").with_status(404)));
    assert_eq!((captured.stdout, captured.stderr), (vec![], b"no pet\n".into()));
}

#[tokio::test]
async fn each_kind_of_credential_is_sent_masked_and_kept_from_other_origins() {
    for (scheme, before, sent) in [
        ("header", "key: ", "ann:s3cret"),
        ("query", "/a?key=", "ann%3As3cret"),
        ("cookie", "cookie: key=", "ann:s3cret"),
        ("basic", "authorization: Basic ", "YW5uOnMzY3JldA=="),
        ("bearer", "authorization: Bearer ", "ann:s3cret"),
    ] {
        let (other_url, other) = serve_once(reply("200 OK", b"moved")).await;
        let (url, first) =
            serve_once(reply(&format!("302 Found\r\nlocation: {other_url}"), b"")).await;
        let mut fixture = sole("get").with_auth(scheme, "ann:s3cret");
        assert_eq!(call(&mut fixture, url).await.1.stdout, b"moved");
        assert!(first.await.unwrap().contains(&format!("{before}{sent}")), "{scheme}");
        assert!(!other.await.unwrap().contains(sent), "{scheme}");
        assert!(!fixture.context.secrets.mask(sent).contains(sent), "{scheme}");
    }
}

#[tokio::test]
async fn a_lost_answer_says_whether_the_call_may_have_run() {
    let message = async |url| {
        let failure = call(&mut sole("post"), url).await.0.unwrap_err();
        assert_eq!(failure.exit, Exit::Unreachable);
        failure.message
    };
    assert!(message(serve_once(Vec::new()).await.0).await.contains("may have taken effect"));

    let cut_short = b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf";
    assert!(message(serve_once(cut_short.into()).await.0).await.contains("took effect"));

    // Bound but not listening, so that nobody else can be on the port.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap()).parse().unwrap();
    assert!(message(url).await.contains("Nothing was sent"));
}

#[tokio::test]
async fn a_relative_server_is_relative_to_the_description() {
    let description = b"openapi: 3.0.3\nservers: [{url: /api/v7}]\npaths: {/kites: {get: {}}}";
    let (url, _) = serve_once(reply("200 OK", description)).await;
    let mut fixture = Fixture::from_text("");
    fixture.settings.description = Location::Url(url.join("docs/api.yaml").unwrap());
    assert_eq!(fixture.preview(json!({})).await, format!("GET {url}api/v7/kites\n"));
}
