//! Cuts a stream when its token ends, even if neither side is moving.

use std::sync::Arc;
use std::task::{Poll, Waker};

use alcove_core::resource::{ByteStream, Error};
use alcove_storage::access::Who;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Host;

/// What the reader of a stream shares with the task that may cut it.
struct Shared {
    /// It is replaced by the cause when the stream is cut.
    body: Result<ByteStream, Error>,
    reader: Option<Waker>,
}

impl Host {
    /// Returns `body`, which fails once the token of `who` has ended.
    ///
    /// Nobody polls a download whose client has stopped reading. So a task drops the body, which
    /// releases its file and its reservation.
    pub(super) fn until_token_ends(&self, who: &Who, body: ByteStream) -> ByteStream {
        let Some(token) = who.token().cloned() else {
            return body;
        };
        let shared = Arc::new(Mutex::new(Shared {
            body: Ok(body),
            reader: None,
        }));
        let cutting = self.clone().cut_at_end(who.clone(), shared.clone());
        let cutter = AbortOnDropHandle::new(tokio::spawn(cutting));

        stream::poll_fn(move |context| {
            let _cutter = &cutter;
            let mut shared = shared.lock();
            let next = match &mut shared.body {
                Ok(body) => body.poll_next_unpin(context),
                Err(cause) => return Poll::Ready(Some(Err(cause.clone()))),
            };
            if next.is_pending() {
                shared.reader = Some(context.waker().clone());
                return next;
            }
            // The task may not have run yet, and the end of an upload would publish it.
            match token.check() {
                Ok(()) => next,
                Err(cause) => Poll::Ready(Some(Err(cause))),
            }
        })
        .boxed()
    }

    async fn cut_at_end(self, who: Who, shared: Arc<Mutex<Shared>>) {
        let cause = self.token_ended(&who).await;
        let cut = Shared {
            body: Err(cause),
            reader: None,
        };
        let before = std::mem::replace(&mut *shared.lock(), cut);
        if let Some(reader) = before.reader {
            reader.wake();
        }
    }
}
