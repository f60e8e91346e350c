//! Serves the kernel's reads from one download.
//!
//! The download runs ahead of the reads by as much as the connection buffers, which is the mount's
//! read-ahead. The last bytes that were served are held, since reads may come a little out of order.

use std::collections::VecDeque;
use std::ops::Range;

use alcove_core::resource::{ByteRange, ByteStream, Result};
use bytes::Bytes;
use futures_util::TryStreamExt;

/// How far a read may be behind or ahead of the download, and still be served from it. The kernel
/// reads ahead by less.
pub(super) const SLACK_BYTES: u64 = 512 * 1024;

pub(super) struct Reader {
    /// It is `None` once it has ended.
    body: Option<ByteStream>,
    /// What was asked of the host.
    range: ByteRange,
    chunks: VecDeque<Bytes>,
    /// The offsets in the file of the bytes in `chunks`.
    held: Range<u64>,
}

impl Reader {
    pub fn new(body: ByteStream, range: ByteRange) -> Self {
        Self {
            body: Some(body),
            range,
            chunks: VecDeque::new(),
            held: range.offset..range.offset,
        }
    }

    /// Returns the length that was asked of the host, if it was not all of the rest.
    pub fn length(&self) -> Option<u64> {
        self.range.length
    }

    /// Returns the size of the file, if the download has reached its end.
    pub fn file_size(&self) -> Option<u64> {
        let is_at_end = self.body.is_none() && self.range.length.is_none();
        is_at_end.then_some(self.held.end)
    }

    /// Whether a read at `offset` goes on from those before it.
    pub fn is_continued_at(&self, offset: u64) -> bool {
        (self.held.start..=self.held.end + SLACK_BYTES).contains(&offset)
    }

    pub fn can_serve(&self, wanted: &Range<u64>) -> bool {
        let is_within = self.range.within(u64::MAX).end >= wanted.end;
        is_within && self.is_continued_at(wanted.start)
    }

    /// Returns the bytes of `wanted`, which are fewer only at the end of the file.
    pub async fn read(&mut self, wanted: Range<u64>) -> Result<Vec<Bytes>> {
        while self.held.end < wanted.end
            && let Some(body) = &mut self.body
        {
            match body.try_next().await? {
                Some(chunk) => {
                    self.held.end += chunk.len() as u64;
                    self.chunks.push_back(chunk);
                }
                None => self.body = None,
            }
        }

        while let Some(oldest) = self.chunks.front()
            && self.held.start + oldest.len() as u64 + SLACK_BYTES <= wanted.start
        {
            self.held.start += oldest.len() as u64;
            self.chunks.pop_front();
        }
        Ok(self.held_part(wanted))
    }

    /// Returns what it holds of `wanted`.
    pub fn held_part(&self, wanted: Range<u64>) -> Vec<Bytes> {
        let mut parts = Vec::new();
        let mut chunk_start = self.held.start;
        for chunk in &self.chunks {
            let chunk_end = chunk_start + chunk.len() as u64;
            let start = wanted.start.max(chunk_start);
            let end = wanted.end.min(chunk_end);
            if start < end {
                let within = (start - chunk_start) as usize..(end - chunk_start) as usize;
                parts.push(chunk.slice(within));
            }
            chunk_start = chunk_end;
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use alcove_core::resource::stream_of;

    use super::*;

    const SIZE: u64 = 4 * SLACK_BYTES + 7;

    fn content() -> Bytes {
        (0..SIZE).map(|offset| (offset % 251) as u8).collect()
    }

    #[tokio::test]
    async fn reads_a_little_out_of_order_get_their_own_bytes() {
        let content = content();
        let mut reader = Reader::new(stream_of(content.clone()), ByteRange::ALL);
        let mut random = fastrand::Rng::with_seed(18);

        for base in (0..SIZE).step_by(100_000) {
            let start = base.saturating_sub(random.u64(..200_000));
            let wanted = start..start + random.u64(1..300_000);
            assert!(reader.can_serve(&wanted), "{wanted:?}");

            let expected = &content[start as usize..wanted.end.min(SIZE) as usize];
            assert_eq!(reader.read(wanted).await.unwrap().concat(), expected);
        }
        assert!(!reader.can_serve(&(0..1)), "the start is still held");
    }

    #[tokio::test]
    async fn the_end_of_a_range_is_not_taken_for_the_end_of_the_file() {
        let mut reader = Reader::new(stream_of(content().slice(10..20)), ByteRange::new(10, 10));
        reader.read(10..20).await.unwrap();

        assert!(!reader.can_serve(&(15..25)));
        assert_eq!(reader.file_size(), None);
    }
}
