//! Appends and splices, which the host makes of a read and a write of all the content.
//!
//! The content passes as a stream where the guest reads ranges and takes uploads, and otherwise it
//! passes whole.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{
    ByteRange, ByteStream, CHUNK_BYTES, Condition, Error, ErrorKind, Operation, Result, Upload,
    Uri, Write, WriteMode, stream_of,
};
use alcove_core::units::TimeSpan;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::call::SchemeCall;
use super::condition::has_condition;
use super::gather::gather;
use crate::guest::ReadPurpose;

/// The longest pause between two attempts at a splice, in milliseconds. Each pause is random, up to
/// a bound that doubles, so that rivals do not collide again.
const MAX_PAUSE_MS: u64 = 128;

/// How many more times a splice is tried on a version that it has already lost on. A bucket may
/// refuse a write because of a rival that has not landed yet.
const MAX_REPEATS: u32 = 2;

/// A splice by streams may take this many times the provider's timeout. It holds the resource's
/// lock and no client can end it, so a guest must not be able to make it last for ever.
const STREAM_TIMEOUT_FACTOR: u32 = 60;

impl SchemeCall<'_> {
    /// Splices `write` into what is there. The lock holds only within this daemon, and not against
    /// a sink, so another writer can win a race. The splice is then tried again.
    pub async fn splice(self, uri: &Uri, write: Write) -> Result<()> {
        let write = Arc::new(write);
        let deadline = Instant::now() + self.limits().timeout.0;
        let mut max_pause_ms = 1;
        let mut last_condition = None;
        let mut repeats = 0;

        loop {
            // The version is read first. Content that is read after it can only be newer, and the
            // write then fails.
            let mut condition = Condition::Any;
            if self.has(Operation::Resolve) {
                condition = self.check_conditions(uri, &write).await?;
                let is_same_version = last_condition.as_ref() == Some(&condition);
                repeats = if is_same_version { repeats + 1 } else { 0 };
                last_condition = Some(condition.clone());
            }

            let attempt = Attempt {
                call: self,
                uri,
                write: &write,
                condition,
            };
            let Err(error) = attempt.run().await else {
                return Ok(());
            };
            // If the version stands still, no other writer has won. The conflict is then of another
            // kind, such as a job.
            if repeats == MAX_REPEATS || !is_lost_race(&error) || has_condition(&write) {
                return Err(error);
            }
            if Instant::now() >= deadline {
                let contended = self.contended(uri);
                let message = format!("{contended}: {error}");
                return Err(contended.with_message(message).with_source(error));
            }

            max_pause_ms = (max_pause_ms * 2).min(MAX_PAUSE_MS);
            sleep(Duration::from_millis(fastrand::u64(..=max_pause_ms))).await;
        }
    }
}

/// One read of the old content, and one write of the new on `condition`.
struct Attempt<'a> {
    call: SchemeCall<'a>,
    uri: &'a Uri,
    write: &'a Arc<Write>,
    condition: Condition,
}

/// The data of a write, which a stream shares with any later attempt.
struct DataOf(Arc<Write>);

impl AsRef<[u8]> for DataOf {
    fn as_ref(&self) -> &[u8] {
        &self.0.data
    }
}

impl Attempt<'_> {
    async fn run(self) -> Result<()> {
        if self.condition == Condition::Absent {
            return self.store_whole(Vec::new(), None).await;
        }
        if self.call.reads_ranges() && self.call.writes_streams() {
            return self.by_streams().await;
        }
        self.by_whole_read().await
    }

    async fn by_whole_read(self) -> Result<()> {
        let reading = self.call.read(self.uri, ReadPurpose::Splice);
        let Some(old) = Error::optional(reading.await)? else {
            return self.store_whole(Vec::new(), None).await;
        };
        let _reservation = old.reservation;
        self.store_whole(old.value.data, old.value.content_type)
            .await
    }

    async fn by_streams(self) -> Result<()> {
        let Self { call, uri, .. } = self;
        let range = match self.write.mode {
            WriteMode::Truncate => ByteRange::new(0, self.write.position),
            _ => ByteRange::ALL,
        };
        let reading = call.read_in_parts(uri, range, ReadPurpose::Splice);
        let Some(old) = Error::optional(reading.await)? else {
            return self.store_whole(Vec::new(), None).await;
        };
        let content_type = old.metadata.content_type;
        let body = within_time(old.body, uri.clone(), call.limits().timeout);
        let budget = &call.call.budget;

        // A position may count from the end, so the content of an unknown size must be whole.
        let Some(kept) = old.metadata.size.map(|size| self.write.kept(size)) else {
            let old = gather(body, None, budget, |size| call.check_write_size(uri, size)).await?;
            let _reservation = old.reservation;
            return self.store_whole(old.value, content_type).await;
        };

        // One write costs a guest less than the three calls of a draft.
        let old_size = kept.before + kept.after;
        let size = old_size + self.write.data.len() as u64;
        if size <= CHUNK_BYTES as u64 && call.check_write_size(uri, size).is_ok() {
            let old = gather(body, Some(old_size), budget, |_| Ok(())).await?;
            let _reservation = old.reservation;
            return self.store_whole(old.value, content_type).await;
        }

        // One chunk is being read while another is written.
        let _reservation = budget.try_reserve(2 * CHUNK_BYTES)?;
        let data = Bytes::from_owner(DataOf(self.write.clone()));
        let upload = Upload {
            body: inserted(body, kept.before, data),
            size: Some(size),
            content_type: self.write.content_type.clone().or(content_type),
            condition: self.condition,
            attributes: self.write.attributes,
        };
        call.store_stream(uri, upload).await.map(drop)
    }

    async fn store_whole(self, old: Vec<u8>, old_content_type: Option<String>) -> Result<()> {
        let mut write = Write::new(self.write.applied_to(old)).attributes(self.write.attributes);
        write.content_type = self.write.content_type.clone().or(old_content_type);
        self.call.store(self.uri, write, self.condition).await
    }
}

/// Returns `body` with an error in place of any chunk that comes too late.
fn within_time(body: ByteStream, uri: Uri, timeout: TimeSpan) -> ByteStream {
    let limit = TimeSpan(timeout.0.saturating_mul(STREAM_TIMEOUT_FACTOR));
    let began = Instant::now();

    body.map(move |chunk| {
        if began.elapsed() > limit.0 {
            return Err(Error::timed_out(format!(
                "{uri} was still being copied after {limit}, \
                 which is {STREAM_TIMEOUT_FACTOR} times limits.timeout"
            )));
        }
        chunk
    })
    .boxed()
}

/// Returns `body` with `data` after its first `position` bytes.
fn inserted(body: ByteStream, mut position: u64, data: Bytes) -> ByteStream {
    if position == 0 {
        return stream_of(data).chain(body).boxed();
    }

    let mut data = Some(data);
    body.flat_map(move |chunk| {
        let Ok(mut chunk) = chunk else {
            return stream::iter([chunk]).boxed();
        };
        let length = chunk.len() as u64;
        let Some(data) = data.take_if(|_| position <= length) else {
            position = position.saturating_sub(length);
            return stream_of(chunk);
        };
        let before = stream_of(chunk.split_to(position as usize));
        before
            .chain(stream_of(data))
            .chain(stream_of(chunk))
            .boxed()
    })
    .boxed()
}

fn is_lost_race(error: &Error) -> bool {
    error.is(ErrorKind::Conflict) || error.is(ErrorKind::Exists)
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_endless_content_is_given_up() {
        let endless = stream::repeat(()).then(|()| async {
            sleep(Duration::from_secs(1)).await;
            Ok(Bytes::from("x"))
        });
        let uri = Uri::parse("mem:///log").unwrap();

        let body = within_time(endless.boxed(), uri, TimeSpan::seconds(1));

        let error = body.try_collect::<Vec<_>>().await.unwrap_err();
        assert!(error.to_string().contains("limits.timeout"), "{error}");
    }

    #[tokio::test]
    async fn data_is_inserted_within_a_chunk_or_between_two() {
        for (position, expected) in [(0, "+abcd"), (1, "a+bcd"), (2, "ab+cd"), (4, "abcd+")] {
            let body = stream::iter(["ab", "cd"]).map(|text| Ok(text.into()));
            let spliced = inserted(body.boxed(), position, "+".into());
            let chunks: Vec<Bytes> = spliced.try_collect().await.unwrap();
            assert_eq!(chunks.concat(), expected.as_bytes());
        }
    }
}
