//! A loopback HTTP server that records requests as they came, and replies as the test says.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

#[derive(Clone, Debug)]
pub struct Request {
    /// The request line and the headers, undecoded.
    pub head: String,
    pub body: Vec<u8>,
}

impl Request {
    /// Such as `GET /pets?status=sold`.
    pub fn line(&self) -> &str {
        self.head.split(" HTTP/").next().unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    /// A parameter of the query, decoded.
    pub fn query(&self, name: &str) -> Option<String> {
        let mut pairs = url::form_urlencoded::parse(self.line().split_once('?')?.1.as_bytes());
        Some(pairs.find(|(other, _)| other == name)?.1.into_owned())
    }

    /// The URL that was asked for, without its query.
    pub fn address(&self) -> String {
        let path = self.line().split([' ', '?']).nth(1).unwrap();
        format!("http://{}{path}", self.header("host").unwrap())
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request's body is JSON")
    }

    fn read(stream: &mut impl BufRead) -> io::Result<Self> {
        let mut request = Self { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut request.head)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        if request.header("transfer-encoding") == Some("chunked") {
            while read_chunk(stream, &mut request.body)? > 0 {}
        }
        let length = request.header("content-length").and_then(|length| length.parse().ok());
        stream.take(length.unwrap_or(0)).read_to_end(&mut request.body)?;
        Ok(request)
    }
}

fn read_chunk(stream: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<usize> {
    let mut line = String::new();
    stream.read_line(&mut line)?;
    let length = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
    let read = stream.take(length).read_to_end(body)?;
    stream.read_line(&mut line)?;
    Ok(read)
}

pub struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
    delay: Option<Duration>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: String::new(), body: body.into(), delay: None }
    }

    pub fn json(status: u16, body: Value) -> Self {
        Self::new(status, body.to_string()).header("Content-Type", "application/json")
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }

    /// Holds the reply back, unless the client hangs up first.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay: Some(delay), ..self }
    }

    fn write(&self, mut stream: &TcpStream) -> io::Result<()> {
        let status = self.status;
        let headers = &self.headers;
        let length = self.body.len();
        let head = format!(
            "HTTP/1.1 {status} \r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(&[head.as_bytes(), &self.body].concat())
    }
}

/// Serves each connection on a thread of its own, until it is dropped.
pub struct Server {
    address: SocketAddr,
    state: Arc<State>,
}

struct State {
    respond: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    requests: Mutex<Vec<Request>>,
    hang_ups: AtomicUsize,
    closed: AtomicBool,
}

impl Server {
    pub fn new(respond: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            respond: Box::new(respond),
            requests: Mutex::default(),
            hang_ups: AtomicUsize::new(0),
            closed: AtomicBool::new(false),
        });
        let server = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            let is_open = |_: &TcpStream| !state.closed.load(Ordering::SeqCst);
            for stream in listener.incoming().flatten().take_while(is_open) {
                let state = state.clone();
                thread::spawn(move || state.serve(&stream));
            }
        });
        server
    }

    /// Gives these replies in order, and then errors.
    pub fn script(replies: impl Into<Vec<Reply>>) -> Self {
        let replies = Mutex::new(replies.into().into_iter());
        let exhausted = || Reply::json(500, json!({ "message": "the script has run out" }));
        Self::new(move |_| replies.lock().next().unwrap_or_else(exhausted))
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.requests.lock().clone()
    }

    #[track_caller]
    pub fn last_request(&self) -> Request {
        self.requests().pop().expect("the server got a request")
    }

    /// Checks the line of every request so far.
    #[track_caller]
    pub fn assert_received(&self, lines: &[&str]) {
        assert_eq!(self.requests().iter().map(Request::line).collect::<Vec<_>>(), lines);
    }

    /// How many clients left while their reply was held back.
    pub fn hang_ups(&self) -> usize {
        self.state.hang_ups.load(Ordering::SeqCst)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.closed.store(true, Ordering::SeqCst);
        // Wakes the listener.
        TcpStream::connect(self.address).ok();
    }
}

impl State {
    fn serve(&self, mut stream: &TcpStream) -> io::Result<()> {
        let request = Request::read(&mut BufReader::new(stream))?;
        self.requests.lock().push(request.clone());
        let reply = (self.respond)(&request);
        if reply.delay.is_some() {
            stream.set_read_timeout(reply.delay)?;
            if !stream.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
            {
                self.hang_ups.fetch_add(1, Ordering::SeqCst);
                return Ok(());
            }
        }
        reply.write(stream)
    }
}

/// Bound but not listening: the port refuses, and no other test can take it.
pub struct ClosedPort(TcpSocket);

impl ClosedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        Self(socket)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.0.local_addr().unwrap())
    }
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}
