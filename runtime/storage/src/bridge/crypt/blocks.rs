//! Contents: a header with a nonce, then blocks of 64 KiB, each a NaCl secretbox with its tag first.

use dryoc::classic::crypto_secretbox::{crypto_secretbox_easy, crypto_secretbox_open_easy};

use alcove_core::resource::{Error, Result};

const MAGIC: &[u8] = b"RCLONE\0\0";
const HEADER: usize = MAGIC.len() + size_of::<Nonce>();
const PLAIN: usize = 64 * 1024;
const TAG: usize = 16;

pub(super) type Key = [u8; 32];
pub(super) type Nonce = [u8; 24];

pub(super) fn stored_size(plain: u64) -> u64 {
    plain.saturating_add(HEADER as u64 + TAG as u64 * plain.div_ceil(PLAIN as u64))
}

/// A damaged object gives a size too: reading it is what fails.
pub(super) fn plain_size(stored: u64) -> u64 {
    let body = stored.saturating_sub(HEADER as u64);
    body.saturating_sub(TAG as u64 * body.div_ceil((PLAIN + TAG) as u64))
}

pub(super) fn seal(key: &Key, nonce: &Nonce, plain: &[u8]) -> Result<Vec<u8>> {
    let mut stored = vec![0; stored_size(plain.len() as u64) as usize];
    stored[..HEADER].copy_from_slice(&[MAGIC, nonce].concat());
    for (index, (plain, sealed)) in plain
        .chunks(PLAIN)
        .zip(stored[HEADER..].chunks_mut(TAG + PLAIN))
        .enumerate()
    {
        crypto_secretbox_easy(sealed, plain, &nonce_of_block(nonce, index), key)
            .map_err(Error::failed)?;
    }
    Ok(stored)
}

/// All of the plaintext, or none.
pub(super) fn open(key: &Key, stored: &[u8]) -> Result<Vec<u8>> {
    let damaged =
        || Error::failed("the stored object is damaged, or was encrypted with another password");
    let (nonce, body) = stored
        .strip_prefix(MAGIC)
        .and_then(<[u8]>::split_first_chunk)
        .ok_or_else(damaged)?;
    if (1..=TAG).contains(&(body.len() % (TAG + PLAIN))) {
        return Err(damaged());
    }
    let mut plain = vec![0; plain_size(stored.len() as u64) as usize];
    for (index, (sealed, plain)) in body
        .chunks(TAG + PLAIN)
        .zip(plain.chunks_mut(PLAIN))
        .enumerate()
    {
        crypto_secretbox_open_easy(plain, sealed, &nonce_of_block(nonce, index), key)
            .map_err(|_| damaged())?;
    }
    Ok(plain)
}

/// The nonce counts blocks as one little-endian number.
fn nonce_of_block(first: &Nonce, index: usize) -> Nonce {
    let mut carry = index as u64;
    first.map(|byte| {
        let sum = carry + u64::from(byte);
        carry = sum >> 8;
        sum as u8
    })
}
