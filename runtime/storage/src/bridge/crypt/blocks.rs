//! Encrypts the contents of an object.
//!
//! A stored object is a header and then blocks. The header is a magic string and a nonce. Each
//! block is a NaCl secretbox of up to 64 KiB, with its tag first.

use alcove_core::resource::{CHUNK_BYTES, Error, Result};
use alcove_core::sync::blocking;
use dryoc::classic::crypto_secretbox::{crypto_secretbox_easy, crypto_secretbox_open_easy};

/// The bytes that every stored object starts with.
const MAGIC: &[u8] = b"RCLONE\0\0";

/// The size of the magic string and the nonce together.
pub(super) const HEADER_SIZE: usize = MAGIC.len() + size_of::<Nonce>();

/// The size of the plaintext of every block but the last.
pub(super) const PLAIN_BLOCK_SIZE: usize = 64 * 1024;

/// The size of a block's authentication tag.
const TAG_SIZE: usize = 16;

/// The stored size of every block but the last.
pub(super) const SEALED_BLOCK_SIZE: usize = TAG_SIZE + PLAIN_BLOCK_SIZE;

/// The number of blocks that a stream seals or opens at a time. Their plaintext is one chunk.
pub(super) const BLOCKS_PER_BATCH: usize = CHUNK_BYTES / PLAIN_BLOCK_SIZE;

/// The most bytes that are sealed or opened on the caller's own thread. A short range touches two
/// blocks at most, and a hop to another thread and back would cost about as much as they do.
const MAX_INLINE_SIZE: usize = 2 * SEALED_BLOCK_SIZE;

/// The key that contents are encrypted with.
pub(super) type Key = [u8; 32];

/// The nonce of one block. The header holds that of the first.
pub(super) type Nonce = [u8; 24];

/// Returns the size of the object that stores a plaintext of `plain_size` bytes.
pub(super) fn stored_size(plain_size: u64) -> u64 {
    let blocks = plain_size.div_ceil(PLAIN_BLOCK_SIZE as u64);
    let overhead = HEADER_SIZE as u64 + TAG_SIZE as u64 * blocks;
    plain_size.saturating_add(overhead)
}

/// Returns the size of the plaintext in an object of `stored_size` bytes.
///
/// A damaged object has a size too. Only reading it fails.
pub(super) fn plain_size(stored_size: u64) -> u64 {
    let body_size = stored_size.saturating_sub(HEADER_SIZE as u64);
    let blocks = body_size.div_ceil(SEALED_BLOCK_SIZE as u64);
    body_size.saturating_sub(TAG_SIZE as u64 * blocks)
}

/// Refuses a size that no whole object has.
pub(super) fn check_stored_size(size: u64) -> Result<()> {
    if stored_size(plain_size(size)) != size {
        return Err(damaged());
    }
    Ok(())
}

/// Seals or opens the blocks of one object, in order.
#[derive(Clone, Copy)]
pub(super) struct BlockCipher {
    key: Key,
    first_nonce: Nonce,
    /// The index of the block that comes next.
    index: u64,
}

impl BlockCipher {
    pub fn new(key: &Key, first_nonce: &Nonce) -> Self {
        Self {
            key: *key,
            first_nonce: *first_nonce,
            index: 0,
        }
    }

    /// Returns the cipher of the object that starts with `header`.
    pub fn from_header(key: &Key, header: &[u8]) -> Result<Self> {
        let nonce = header.strip_prefix(MAGIC).ok_or_else(damaged)?;
        Ok(Self::new(key, nonce.try_into().map_err(|_| damaged())?))
    }

    pub fn header(&self) -> Vec<u8> {
        [MAGIC, &self.first_nonce].concat()
    }

    /// Makes the block at `index` the next.
    pub fn seek(&mut self, index: u64) {
        self.index = index;
    }

    /// Appends `plain` to `stored` as blocks. Only an object's last block may be short.
    pub fn seal(&mut self, plain: &[u8], stored: &mut Vec<u8>) -> Result<()> {
        stored.reserve_exact(plain.len() + TAG_SIZE * plain.len().div_ceil(PLAIN_BLOCK_SIZE));
        for block in plain.chunks(PLAIN_BLOCK_SIZE) {
            let start = stored.len();
            stored.resize(start + TAG_SIZE + block.len(), 0);
            crypto_secretbox_easy(&mut stored[start..], block, &self.next_nonce(), &self.key)
                .map_err(Error::from_source)?;
        }
        Ok(())
    }

    /// Returns the plaintext of some blocks. One damaged block fails all of them.
    pub fn open(&mut self, sealed: &[u8]) -> Result<Vec<u8>> {
        // A last block that is short still holds its tag and at least one byte.
        if (1..=TAG_SIZE).contains(&(sealed.len() % SEALED_BLOCK_SIZE)) {
            return Err(damaged());
        }

        let sealed_blocks = sealed.chunks(SEALED_BLOCK_SIZE);
        let mut plain = vec![0; sealed.len() - TAG_SIZE * sealed_blocks.len()];
        for (sealed_block, plain_block) in sealed_blocks.zip(plain.chunks_mut(PLAIN_BLOCK_SIZE)) {
            crypto_secretbox_open_easy(plain_block, sealed_block, &self.next_nonce(), &self.key)
                .map_err(|_| damaged())?;
        }
        Ok(plain)
    }

    fn next_nonce(&mut self) -> Nonce {
        let nonce = block_nonce(&self.first_nonce, self.index);
        self.index += 1;
        nonce
    }
}

/// Returns the nonce for a new object.
pub(super) fn random_nonce() -> Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(Error::from_source)?;
    Ok(nonce)
}

/// Returns the object that stores `plain`.
pub(super) fn encrypt(key: &Key, first_nonce: &Nonce, plain: &[u8]) -> Result<Vec<u8>> {
    let mut cipher = BlockCipher::new(key, first_nonce);
    let mut stored = cipher.header();
    cipher.seal(plain, &mut stored)?;
    Ok(stored)
}

/// Returns the plaintext of a stored object. One damaged block fails all of it.
pub(super) fn decrypt(key: &Key, stored: &[u8]) -> Result<Vec<u8>> {
    let (header, sealed) = stored.split_at_checked(HEADER_SIZE).ok_or_else(damaged)?;
    BlockCipher::from_header(key, header)?.open(sealed)
}

/// Runs `work`, which encrypts or decrypts `size` bytes, on another thread unless it is brief.
pub(super) async fn run_cipher<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if size <= MAX_INLINE_SIZE {
        return work();
    }
    blocking(work).await
}

/// Returns the first nonce plus `index`, where a nonce is one little-endian number that wraps.
fn block_nonce(first_nonce: &Nonce, index: u64) -> Nonce {
    let mut nonce = *first_nonce;
    let mut carry = index;
    for byte in &mut nonce {
        let sum = carry + u64::from(*byte);
        *byte = sum as u8;
        carry = sum >> 8;
    }
    nonce
}

pub(super) fn damaged() -> Error {
    Error::failed("the stored object is damaged, or was encrypted with another password")
}
