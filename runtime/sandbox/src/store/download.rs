//! Reads by `range-reader`: a source that the host drives, or bytes that the guest makes in parts.
//!
//! Each part is one call, which any instance may serve, and none is held while the client reads.

use std::future::ready;

use alcove_core::resource::{
    ByteRange, ByteStream, Download, Error, ErrorKind, Group, Kind, Metadata, Operation, Reason,
    Result, Uri, exactly, stream_of,
};
use alcove_core::sync::{Reservation, Reserved};
use alcove_core::units::Size;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::task::coop::consume_budget;

use super::call::{OwnedSchemeCall, SchemeCall};
use super::lift::bounded_label;
use crate::abi::borrow_caller;
use crate::abi::exported::range_reader;
use crate::guest::{CallContext, ReadPurpose, Source};
use crate::pool::{as_work, export_call};

/// The most bytes in one part. The WIT asks for about a MiB, and each open read holds one part.
const MAX_PART: Size = Size::mib(4);

/// One answer of `read-range`, once it has been checked.
pub(super) struct Part {
    pub metadata: Metadata,
    pub body: PartBody,
}

pub(super) enum PartBody {
    /// The start of the range.
    Bytes(Vec<u8>),
    /// All of the range. It fails unless it has the length that the metadata implies.
    Stream(ByteStream),
}

impl SchemeCall<'_> {
    pub async fn download(self, uri: &Uri, range: ByteRange) -> Result<Download> {
        let opened = if self.reads_ranges() {
            self.read_in_parts(uri, range, ReadPurpose::Reply).await
        } else {
            self.download_whole(uri, range).await
        };
        match opened {
            Err(error) if self.is_about_directory(uri, &error).await => {
                let error = Error::not_found(format!("{uri} is a directory"));
                Err(error.with_reason(Reason::IsDirectory))
            }
            other => other,
        }
    }

    pub fn reads_ranges(self) -> bool {
        self.scheme.pool().exports.range_reader.is_some()
    }

    /// Whether a read was refused because `uri` is a directory. A guest's own refusal cannot say
    /// so, since it has no reason.
    async fn is_about_directory(self, uri: &Uri, error: &Error) -> bool {
        let may_be = error.is(ErrorKind::NotFound) || error.is(ErrorKind::Invalid);
        if !may_be || error.reason().is_some() || !self.has(Operation::Resolve) {
            return false;
        }
        let found = self.resolve_target(uri).await;
        found.is_ok_and(|found| found.kind == Kind::Directory)
    }

    /// Opens `range` with one call. Further calls are made as the body is read, if it needs any.
    pub async fn read_in_parts(
        self,
        uri: &Uri,
        range: ByteRange,
        purpose: ReadPurpose,
    ) -> Result<Download> {
        let Part { metadata, body } = self.read_part(uri, range, purpose).await?;
        let body = match body {
            PartBody::Stream(body) => body,
            PartBody::Bytes(data) => {
                let reservation = self.call.budget.try_reserve(data.len())?;
                let mut rest = RemainingParts {
                    call: self.to_owned_call(),
                    uri: uri.clone(),
                    purpose,
                    version: metadata.clone(),
                    range: Some(range),
                };
                let first = rest.advance(data, reservation)?;
                first.chain(rest.into_stream()).boxed()
            }
        };
        Ok(Download { metadata, body })
    }

    /// Calls `read-range` once.
    pub async fn read_part(
        self,
        uri: &Uri,
        range: ByteRange,
        purpose: ReadPurpose,
    ) -> Result<Part> {
        let target = self.lower(uri)?;
        let work = as_work(move |exports, store| {
            Box::pin(async move {
                let call = export_call!(range_reader.call_read_range(
                    borrow_caller(),
                    &target,
                    range.into()
                ));
                let answer = call(exports, &mut *store).await?;
                Ok(answer.map(|part| {
                    let source = match &part.body {
                        range_reader::Body::Source(handle) => store.data_mut().take_source(handle),
                        range_reader::Body::Bytes(_) => None,
                    };
                    (part, source)
                }))
            })
        });
        let context = CallContext {
            read_purpose: purpose,
            ..self.context(Some(Group::Read))
        };
        let returned = self.run_read(context, work).await?;
        let (part, source) = returned.accepted()?.finish().await?;

        let mut metadata = self.lift_details(uri, part.details)?;
        metadata.content_type = part.content_type.map(bounded_label);
        let expected = Expected::of(range, metadata.size);
        let body = match (part.body, source) {
            (range_reader::Body::Bytes(data), _) => self.check_bytes(data, expected)?,
            (_, Some(source)) => self.check_source(source, expected)?,
            (_, None) => return Err(self.broken_rule("answered with a source of an earlier call")),
        };
        Ok(Part { metadata, body })
    }

    fn check_bytes(self, data: Vec<u8>, expected: Expected) -> Result<PartBody> {
        let length = data.len() as u64;
        if length > MAX_PART.0 {
            return Err(self.broken_rule(format!("gave a part of more than {MAX_PART}")));
        }
        let most = expected.most();
        if length > most {
            return Err(self.broken_rule(format!("gave {length} bytes for a range of {most}")));
        }
        Ok(PartBody::Bytes(data))
    }

    fn check_source(self, source: Source, expected: Expected) -> Result<PartBody> {
        let most = expected.most();
        let body = match source.length {
            Some(length) if expected.allows(length) => exactly(length, source.body),
            Some(length) => {
                let deed = format!("gave a source of {length} bytes for a range of {most}");
                return Err(self.broken_rule(deed));
            }
            None => {
                let excess = self.broken_rule(format!("gave a source of more than {most} bytes"));
                let body = at_most(most, source.body, excess);
                match expected {
                    Expected::Exactly(length) => exactly(length, body),
                    Expected::AtMost(_) => body,
                }
            }
        };
        Ok(PartBody::Stream(body))
    }
}

/// How many bytes a range has.
#[derive(Clone, Copy)]
enum Expected {
    Exactly(u64),
    /// The resource's size is not known, so it may end within the range.
    AtMost(u64),
}

impl Expected {
    fn of(range: ByteRange, size: Option<u64>) -> Self {
        let within = range.within(size.unwrap_or(u64::MAX));
        let length = within.end - within.start;
        match size {
            Some(_) => Self::Exactly(length),
            None => Self::AtMost(length),
        }
    }

    fn most(self) -> u64 {
        let (Self::Exactly(length) | Self::AtMost(length)) = self;
        length
    }

    fn allows(self, length: u64) -> bool {
        match self {
            Self::Exactly(expected) => length == expected,
            Self::AtMost(most) => length <= most,
        }
    }
}

/// Returns `body`, which fails with `excess` if it has more than `most` bytes.
///
/// A client that has all the bytes it expects looks no further. So the last of them are held back
/// until the body is known to end there.
fn at_most(most: u64, body: ByteStream, excess: Error) -> ByteStream {
    let chunks = body.try_filter(|chunk| ready(!chunk.is_empty())).fuse();
    let state = (chunks, most, excess);
    stream::try_unfold(state, |(mut chunks, left, excess)| async move {
        let Some(chunk) = chunks.try_next().await? else {
            return Ok(None);
        };
        let Some(left) = left.checked_sub(chunk.len() as u64) else {
            return Err(excess);
        };
        if left == 0 && chunks.try_next().await?.is_some() {
            return Err(excess);
        }
        Ok(Some((chunk, (chunks, left, excess))))
    })
    .boxed()
}

/// The parts of a read that the guest has not been asked for yet.
struct RemainingParts {
    call: OwnedSchemeCall,
    uri: Uri,
    purpose: ReadPurpose,
    /// What the first part said of the resource.
    version: Metadata,
    /// What is still to be read, or `None` once the read is complete.
    range: Option<ByteRange>,
}

impl RemainingParts {
    fn into_stream(self) -> ByteStream {
        let parts = stream::try_unfold(self, |mut this| async move {
            let Some(range) = this.range else {
                return Ok::<_, Error>(None);
            };
            Ok(Some((this.read(range).await?, this)))
        });
        parts.try_flatten().boxed()
    }

    async fn read(&mut self, range: ByteRange) -> Result<ByteStream> {
        // A quick call never yields by itself, and a fast reader would then keep the thread.
        consume_budget().await;

        let call = self.call.borrow();
        if !call.reads_ranges() {
            return Err(call.broken_rule("was replaced during the read"));
        }
        let most = Expected::of(range, self.version.size).most();
        let room = most.min(MAX_PART.0) as usize;
        let reservation = call.call.budget.reserve(room).await?;

        let part = call.read_part(&self.uri, range, self.purpose).await?;
        if !is_same_version(&part.metadata, &self.version) {
            let message = format!("{} changed while it was read", self.uri);
            return Err(Error::conflict(message));
        }
        match part.body {
            PartBody::Bytes(data) => self.advance(data, reservation),
            PartBody::Stream(body) => {
                self.range = None;
                Ok(body)
            }
        }
    }

    /// Moves past the bytes of a part, and returns them as a stream.
    fn advance(&mut self, data: Vec<u8>, reservation: Reservation) -> Result<ByteStream> {
        let length = data.len() as u64;
        if let Some(range) = self.range.take() {
            let expected = Expected::of(range, self.version.size);
            if length == 0 && !expected.allows(0) {
                let offset = range.offset;
                let deed = format!("gave no bytes at {offset}, before the end of {}", self.uri);
                return Err(self.call.borrow().broken_rule(deed));
            }
            if length > 0 && length < expected.most() {
                self.range = Some(ByteRange {
                    offset: range.offset + length,
                    length: range.length.map(|wanted| wanted - length),
                });
            }
        }

        Ok(stream_of(Bytes::from_owner(Reserved {
            value: data,
            reservation,
        })))
    }
}

/// Whether nothing shows that the content changed between the two.
pub(super) fn is_same_version(a: &Metadata, b: &Metadata) -> bool {
    a.etag == b.etag && a.size == b.size && a.modified == b.modified
}
