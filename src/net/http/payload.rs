//! A request's body: bytes in memory and uploads, one after another.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::sync::Notify;

use ctxfs_core::upload::Upload;

#[derive(Clone, Default)]
pub struct Payload {
    pieces: Vec<Piece>,
    advanced: Arc<Notify>,
}

#[derive(Clone)]
enum Piece {
    Bytes(Bytes),
    Upload(Upload),
}

impl<T: Into<Bytes>> From<T> for Payload {
    fn from(bytes: T) -> Self {
        Self { pieces: vec![Piece::Bytes(bytes.into())], ..Self::default() }
    }
}

impl Payload {
    pub fn push(&mut self, bytes: impl Into<Bytes>) {
        self.pieces.push(Piece::Bytes(bytes.into()));
    }

    pub fn push_upload(&mut self, upload: &Upload) {
        self.pieces.push(Piece::Upload(upload.clone()));
    }

    pub fn size(&self) -> u64 {
        self.pieces.iter().map(Piece::size).sum()
    }

    /// `None` unless it is one piece in memory.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let [Piece::Bytes(bytes)] = &self.pieces[..] { Some(bytes) } else { None }
    }

    /// Returns when the server has taken some more of it.
    pub async fn advanced(&self) {
        self.advanced.notified().await;
    }

    pub(super) fn preview(&self) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Bytes(bytes) => String::from_utf8_lossy(bytes).into_owned(),
            Piece::Upload(upload) => upload.label(),
        };
        self.pieces.iter().map(text).collect()
    }

    pub(super) fn body(&self) -> reqwest::Body {
        if let [Piece::Bytes(bytes)] = &self.pieces[..] {
            return bytes.clone().into();
        }
        let advanced = self.advanced.clone();
        let chunks = stream::iter(self.pieces.clone()).flat_map(Piece::chunks);
        reqwest::Body::wrap_stream(chunks.inspect(move |_| advanced.notify_one()))
    }
}

impl Piece {
    fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Upload(upload) => upload.size,
        }
    }

    fn chunks(self) -> impl Stream<Item = io::Result<Bytes>> {
        stream::try_unfold((self, 0), |(piece, offset)| async move {
            let chunk = match &piece {
                _ if offset >= piece.size() => return Ok(None),
                Self::Bytes(bytes) => bytes.clone(),
                Self::Upload(upload) => upload.read(offset).await?,
            };
            let end = offset + chunk.len() as u64;
            Ok(Some((chunk, (piece, end))))
        })
    }
}
