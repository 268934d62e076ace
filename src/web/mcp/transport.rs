//! Messages as lines. rmcp's own reader drops one that it cannot parse, such as a call with half an
//! emoji in it, and the client would wait for ever.

use std::io;

use futures_util::StreamExt;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ErrorData, RoleServer};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncRead, Empty, Stdout};
use tokio::task::JoinHandle;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};

const MAX_MESSAGE_MIB: usize = 64;

pub struct LineTransport<R> {
    input: FramedRead<R, AnyDelimiterCodec>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    /// A task, since `receive` may be dropped at any time.
    refusing: Option<JoinHandle<io::Result<()>>>,
}

#[derive(Default, Deserialize)]
struct Envelope {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

impl<R: AsyncRead> LineTransport<R> {
    pub fn new(input: R) -> Self {
        let lines =
            AnyDelimiterCodec::new_with_max_length(vec![b'\n'], Vec::new(), MAX_MESSAGE_MIB << 20);
        Self {
            input: FramedRead::new(input, lines),
            output: AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout()),
            refusing: None,
        }
    }
}

impl<R: AsyncRead + Send + Unpin> Transport<RoleServer> for LineTransport<R> {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                _ = refusing.await;
                self.refusing = None;
            }
            let refusal = match self.input.next().await? {
                Ok(line) if line.trim_ascii().is_empty() => None,
                Ok(line) => match serde_json::from_slice(&line) {
                    Ok(message) => return Some(message),
                    Err(error) => refusal(&line, &error),
                },
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    // After an error, the stream yields `None` once and then goes on.
                    self.input.next().await;
                    let why = format!("a message holds at most {MAX_MESSAGE_MIB} MiB");
                    Some(ServerJsonRpcMessage::error(ErrorData::invalid_request(why, None), None))
                }
                Err(AnyDelimiterCodecError::Io(_)) => return None,
            };
            self.refusing = refusal.map(|message| tokio::spawn(self.output.send(message)));
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

/// Neither a notification nor an error is ever answered.
fn refusal(line: &[u8], error: &serde_json::Error) -> Option<ServerJsonRpcMessage> {
    let Envelope { id, method, error: reported } = serde_json::from_slice(line).unwrap_or_default();
    let is_answered = reported.is_none() && (id.is_some() || method.is_none());
    let problem = if error.is_data() {
        ErrorData::invalid_request("this is not one JSON-RPC 2.0 message of MCP", None)
    } else {
        ErrorData::parse_error(format!("this line is not JSON: {error}"), None)
    };
    is_answered.then(|| ServerJsonRpcMessage::error(problem, id))
}
