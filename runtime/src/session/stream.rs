//! A session's reads and writes of content that is too large to hold.

use std::io;
use std::ops::{Bound, RangeBounds};
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use alcove_core::resource::{
    ByteRange, ByteStream, CHUNK_BYTES, Download, Error, Metadata, Operation, Result, Upload, Uri,
    Write,
};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Session;

/// What the reader of an upload hands to the host: a chunk, an error, or `None` at its end.
type Piece = Result<Option<Bytes>>;

impl Session {
    /// Opens a range of a resource of any size, such as `..` or `4096..8192`. What lies past its
    /// end is left out.
    ///
    /// ```
    /// # use alcove::{Host, Plugin, Write};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let host = Host::builder().plugin(Plugin::builtin("mem")).build().await?;
    /// # let session = host.operator();
    /// session.write_from("mem:///a.txt", &b"hello"[..], Write::default()).await?;
    ///
    /// let mut reader = session.open("mem:///a.txt", 1..4).await?;
    /// assert_eq!(reader.metadata().size, Some(5));
    /// let mut part = Vec::new();
    /// tokio::io::copy(&mut reader, &mut part).await?;
    /// assert_eq!(part, b"ell");
    /// # Ok(()) }
    /// ```
    pub async fn open(&self, uri: &str, range: impl RangeBounds<u64>) -> Result<Reader> {
        let download = self.download(uri, byte_range(range)).await?;
        let chunks = repeating_its_error(download.body).map_err(io::Error::other);
        Ok(Reader {
            metadata: download.metadata,
            bytes: StreamReader::new(chunks.boxed()),
        })
    }

    pub(crate) async fn download(&self, uri: &str, range: ByteRange) -> Result<Download> {
        let parsed = self.host.parse_uri(uri)?;
        let call = self.begin(Operation::Get, &parsed, None).await?;

        let opening = self.host.download(&self.who, &call, &parsed, range);
        let mut download = self.host.tasks().track_future(opening).await?;
        download.metadata.uri = Uri::as_sent(download.metadata.uri, uri);
        Ok(download)
    }

    /// Replaces a resource with all that `content` gives, however much that is, and returns the
    /// new etag where the scheme has one.
    ///
    /// `options` may have conditions, a media type and attributes, but no data and no splice.
    /// Nothing is written if `content` fails, or if this future is dropped before it has ended.
    pub async fn write_from(
        &self,
        uri: &str,
        content: impl AsyncRead,
        options: Write,
    ) -> Result<Option<String>> {
        if !options.data.is_empty() || !options.is_whole() {
            return Err(Error::invalid(
                "a write from a stream replaces the whole content: it takes no data and no splice",
            ));
        }
        let uri = self.host.parse_uri(uri)?;
        let call = self.begin(Operation::Put, &uri, None).await?;

        // The write runs in a task of its own, so `content` is read here and handed over.
        let (sender, receiver) = mpsc::channel(1);
        let upload = Upload {
            body: received(receiver),
            size: None,
            condition: options.single_condition()?,
            content_type: options.content_type,
            attributes: options.attributes,
        };
        let mut writing = pin!(self.host.upload(&self.who, &call, &uri, upload));
        tokio::select! {
            refused = &mut writing => refused,
            () = send_all(content, sender) => writing.await,
        }
    }
}

/// Sends the chunks of `content` and then its end, for as long as the write takes them.
async fn send_all(content: impl AsyncRead, sender: mpsc::Sender<Piece>) {
    let mut chunks = pin!(ReaderStream::with_capacity(content, CHUNK_BYTES));
    loop {
        let piece = chunks.try_next().await;
        let piece = piece.map_err(|error| Error::io("the content cannot be read", error));
        let is_last = !matches!(piece, Ok(Some(_)));
        if sender.send(piece).await.is_err() || is_last {
            return;
        }
    }
}

/// Returns what [`send_all`] sends, which fails if that was dropped before the end.
fn received(receiver: mpsc::Receiver<Piece>) -> ByteStream {
    stream::try_unfold(receiver, |mut receiver| async move {
        let Some(piece) = receiver.recv().await else {
            return Err(Error::failed("the write was abandoned"));
        };
        Ok(piece?.map(|chunk| (chunk, receiver)))
    })
    .boxed()
}

/// Returns `body` for a reader who may read on after its end. After an error, an end would pass for
/// success.
fn repeating_its_error(body: ByteStream) -> ByteStream {
    let chunks = stream::unfold(body, |mut body| async move {
        let next = body.next().await?;
        if let Err(error) = &next {
            body = stream::repeat(Err(error.clone())).boxed();
        }
        Some((next, body))
    });
    chunks.fuse().boxed()
}

fn byte_range(range: impl RangeBounds<u64>) -> ByteRange {
    let offset = match range.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => Some(last.saturating_add(1)),
        Bound::Excluded(&end) => Some(end),
        Bound::Unbounded => None,
    };
    ByteRange {
        offset,
        length: end.map(|end| end.saturating_sub(offset)),
    }
}

/// A range of one version of a resource, from [`Session::open`].
///
/// A read fails if the rest of that version can no longer be had. The [`io::Error`] then holds
/// Alcove's own [`Error`].
pub struct Reader {
    metadata: Metadata,
    bytes: StreamReader<BoxStream<'static, io::Result<Bytes>>, Bytes>,
}

impl Reader {
    /// Returns the size, the etag and the other facts of the version that is being read.
    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.bytes).poll_read(cx, buffer)
    }
}
