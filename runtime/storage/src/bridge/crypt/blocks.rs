//! Encrypts the contents of an object.
//!
//! A stored object is a header and then blocks. The header is a magic string and a nonce. Each
//! block is a NaCl secretbox of up to 64 KiB, with its tag first.

use alcove_core::resource::{Error, Result};
use dryoc::classic::crypto_secretbox::{crypto_secretbox_easy, crypto_secretbox_open_easy};

/// The bytes that every stored object starts with.
const MAGIC: &[u8] = b"RCLONE\0\0";

/// The size of the magic string and the nonce together.
const HEADER_SIZE: usize = MAGIC.len() + size_of::<Nonce>();

/// The size of the plaintext of every block but the last.
const PLAIN_BLOCK_SIZE: usize = 64 * 1024;

/// The size of a block's authentication tag.
const TAG_SIZE: usize = 16;

/// The stored size of every block but the last.
const SEALED_BLOCK_SIZE: usize = TAG_SIZE + PLAIN_BLOCK_SIZE;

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

/// Returns the object that stores `plain`.
pub(super) fn encrypt(key: &Key, first_nonce: &Nonce, plain: &[u8]) -> Result<Vec<u8>> {
    let mut stored = vec![0; stored_size(plain.len() as u64) as usize];
    let (header, body) = stored.split_at_mut(HEADER_SIZE);
    header[..MAGIC.len()].copy_from_slice(MAGIC);
    header[MAGIC.len()..].copy_from_slice(first_nonce);

    let plain_blocks = plain.chunks(PLAIN_BLOCK_SIZE);
    let sealed_blocks = body.chunks_mut(SEALED_BLOCK_SIZE);
    for (index, (plain_block, sealed_block)) in plain_blocks.zip(sealed_blocks).enumerate() {
        let nonce = block_nonce(first_nonce, index);
        crypto_secretbox_easy(sealed_block, plain_block, &nonce, key)
            .map_err(Error::from_source)?;
    }
    Ok(stored)
}

/// Returns the plaintext of a stored object. One damaged block fails all of it.
pub(super) fn decrypt(key: &Key, stored: &[u8]) -> Result<Vec<u8>> {
    let after_magic = stored.strip_prefix(MAGIC).ok_or_else(damaged)?;
    let (first_nonce, body) = after_magic.split_first_chunk().ok_or_else(damaged)?;

    // A last block that is short still holds its tag and at least one byte.
    let short_block_size = body.len() % SEALED_BLOCK_SIZE;
    if (1..=TAG_SIZE).contains(&short_block_size) {
        return Err(damaged());
    }

    let mut plain = vec![0; plain_size(stored.len() as u64) as usize];
    let sealed_blocks = body.chunks(SEALED_BLOCK_SIZE);
    let plain_blocks = plain.chunks_mut(PLAIN_BLOCK_SIZE);
    for (index, (sealed_block, plain_block)) in sealed_blocks.zip(plain_blocks).enumerate() {
        let nonce = block_nonce(first_nonce, index);
        crypto_secretbox_open_easy(plain_block, sealed_block, &nonce, key)
            .map_err(|_| damaged())?;
    }
    Ok(plain)
}

/// Returns the first nonce plus `index`, where a nonce is one little-endian number that wraps.
fn block_nonce(first_nonce: &Nonce, index: usize) -> Nonce {
    let mut nonce = *first_nonce;
    let mut carry = index as u64;
    for byte in &mut nonce {
        let sum = carry + u64::from(*byte);
        *byte = sum as u8;
        carry = sum >> 8;
    }
    nonce
}

fn damaged() -> Error {
    Error::failed("the stored object is damaged, or was encrypted with another password")
}
