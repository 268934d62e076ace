//! The streams that the service returns.

use futures_util::stream::{self, BoxStream, StreamExt};
use tokio::sync::mpsc;

use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};

/// It ends after its first error. Dropping it stops the work.
pub type Items<T> = BoxStream<'static, Result<T>>;

/// Runs `produce` off the async workers. Its `send` waits for the reader, and fails once that has
/// left. The stream ends only after `produce` has returned.
pub fn blocking_stream<T: Send + 'static>(
    produce: impl FnOnce(&dyn Fn(T) -> Result<()>) -> Result<()> + Send + 'static,
) -> Items<T> {
    let (sender, mut receiver) = mpsc::channel(1);
    let for_items = sender.clone();
    let send = move |item| for_items.blocking_send(Ok(item)).map_err(|_| Error::plain(libc::EPIPE));
    tokio::spawn(async move {
        // A panic is an error too, so that a stream that broke off cannot pass for a whole one.
        if let Err(error) = blocking::run(move || produce(&send)).await {
            _ = sender.send(Err(error)).await;
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_stream_that_breaks_off_ends_in_an_error() {
        let mut items = blocking_stream(|send| send(1).map(|()| panic!("broken")));
        assert_eq!(items.next().await, Some(Ok(1)));
        assert_eq!(items.next().await.unwrap().unwrap_err().errno, libc::EIO);
        assert_eq!(items.next().await, None);
    }
}
