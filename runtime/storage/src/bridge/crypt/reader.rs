//! Reads a range of an encrypted object, and decrypts only the blocks that the range touches.

use std::ops::Range;

use alcove_core::resource::{ByteRange, ByteStream, Error, Result};
use bytes::{Bytes, BytesMut};
use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::blocks::{
    self, BLOCKS_PER_BATCH, BlockCipher, HEADER_SIZE, Key, PLAIN_BLOCK_SIZE, SEALED_BLOCK_SIZE,
    run_cipher,
};
use crate::bridge::objects::{Backend, ObjectInfo, ObjectStream};

/// How often the header and the blocks are opened before giving up on an object that is replaced
/// between the two each time.
const MAX_OPEN_ATTEMPTS: usize = 8;

/// Opens `range` of the plaintext. The metadata that it returns is that of the stored object.
pub(super) async fn open(
    store: &dyn Backend,
    key: &Key,
    stored_key: &str,
    range: ByteRange,
) -> Result<Option<ObjectStream>> {
    let Some(mut stored) = open_stored(store, stored_key, range).await? else {
        return Ok(None);
    };
    blocks::check_stored_size(stored.info.size)?;

    let header = stored.bytes.take(HEADER_SIZE).await?;
    let mut cipher = BlockCipher::from_header(key, &header)?;
    cipher.seek(range.offset / PLAIN_BLOCK_SIZE as u64);

    let sealed = sealed_range(range).within(stored.info.size);
    let reader = Reader {
        stored: stored.bytes,
        cipher,
        sealed_left: sealed.end - sealed.start,
        wanted: range.within(blocks::plain_size(stored.info.size)),
    };
    Ok(Some(ObjectStream {
        info: stored.info,
        body: reader.into_stream(),
    }))
}

/// Returns where the blocks that `range` touches are stored.
fn sealed_range(range: ByteRange) -> ByteRange {
    let first_block = range.offset / PLAIN_BLOCK_SIZE as u64;
    let offset = first_block.saturating_mul(SEALED_BLOCK_SIZE as u64);

    let length = range.length.map(|length| {
        if length == 0 {
            return 0;
        }
        let end = range.offset.saturating_add(length);
        let blocks = end.div_ceil(PLAIN_BLOCK_SIZE as u64) - first_block;
        blocks.saturating_mul(SEALED_BLOCK_SIZE as u64)
    });
    ByteRange {
        offset: offset.saturating_add(HEADER_SIZE as u64),
        length,
    }
}

/// The header of one version of an object, followed by some of its blocks.
struct Stored {
    info: ObjectInfo,
    bytes: StoredBytes,
}

impl Stored {
    fn new(info: ObjectInfo, body: ByteStream) -> Self {
        let bytes = StoredBytes {
            body,
            pending: Bytes::new(),
        };
        Self { info, bytes }
    }
}

/// Opens the header and the blocks of `range`, with one request if they adjoin.
async fn open_stored(store: &dyn Backend, key: &str, range: ByteRange) -> Result<Option<Stored>> {
    let header_size = HEADER_SIZE as u64;
    let sealed = sealed_range(range);

    if sealed.offset == header_size || sealed.length == Some(0) {
        let both = ByteRange {
            offset: 0,
            length: sealed
                .length
                .map(|length| length.saturating_add(header_size)),
        };
        let opened = store.open(key, both).await?;
        return Ok(opened.map(|opened| Stored::new(opened.info, opened.body)));
    }

    for _ in 0..MAX_OPEN_ATTEMPTS {
        let header = store.open(key, ByteRange::new(0, header_size));
        let (Some(header), Some(blocks)) = try_join(header, store.open(key, sealed)).await? else {
            return Ok(None);
        };
        if header.info.version == blocks.info.version {
            let body = header.body.chain(blocks.body).boxed();
            return Ok(Some(Stored::new(blocks.info, body)));
        }
    }
    Err(Error::busy("it changes too often to be read; try again"))
}

/// A stream of stored bytes, from which pieces of an exact size are taken.
struct StoredBytes {
    body: ByteStream,
    /// What is left of the latest chunk.
    pending: Bytes,
}

impl StoredBytes {
    /// Returns the next `size` bytes. It copies them only if they span chunks.
    async fn take(&mut self, size: usize) -> Result<Bytes> {
        self.refill().await?;
        if self.pending.len() >= size {
            return Ok(self.pending.split_to(size));
        }

        let mut piece = BytesMut::with_capacity(size);
        while piece.len() < size {
            self.refill().await?;
            let count = self.pending.len().min(size - piece.len());
            piece.extend_from_slice(&self.pending.split_to(count));
        }
        Ok(piece.freeze())
    }

    async fn refill(&mut self) -> Result<()> {
        while self.pending.is_empty() {
            // The spent chunk goes first, so that the store can use its buffer again.
            self.pending = Bytes::new();
            self.pending = self.body.try_next().await?.ok_or_else(blocks::damaged)?;
        }
        Ok(())
    }
}

/// Decrypts blocks, a batch at a time.
struct Reader {
    stored: StoredBytes,
    cipher: BlockCipher,
    /// The stored size of the blocks that are still to be read.
    sealed_left: u64,
    /// The part of the plaintext that is still to be given.
    wanted: Range<u64>,
}

impl Reader {
    fn into_stream(self) -> ByteStream {
        stream::try_unfold(self, |mut reader| async move {
            if reader.wanted.is_empty() {
                return Ok(None);
            }
            let chunk = reader.next_chunk().await?;
            Ok(Some((chunk, reader)))
        })
        .boxed()
    }

    async fn next_chunk(&mut self) -> Result<Bytes> {
        let batch_size = (BLOCKS_PER_BATCH * SEALED_BLOCK_SIZE) as u64;
        let size = self.sealed_left.min(batch_size);
        let sealed = self.stored.take(size as usize).await?;
        self.sealed_left -= size;

        let mut cipher = self.cipher;
        let work = move || Ok((cipher.open(&sealed)?, cipher));
        let (plain, advanced) = run_cipher(size as usize, work).await?;
        self.cipher = advanced;

        // Only the first batch starts before the range, and only the last ends after it.
        let start = self.wanted.start % PLAIN_BLOCK_SIZE as u64;
        let count = (plain.len() as u64 - start).min(self.wanted.end - self.wanted.start);
        self.wanted.start += count;
        Ok(Bytes::from(plain).slice(start as usize..(start + count) as usize))
    }
}
