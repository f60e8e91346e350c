//! Contents: a header with a nonce, then blocks of 64 KiB, each a NaCl secretbox with its tag first.

use poly1305::Poly1305;
use poly1305::universal_hash::KeyInit;
use salsa20::XSalsa20;
use salsa20::cipher::{KeyIvInit, StreamCipher};
use subtle::ConstantTimeEq;

use crate::resource::{Error, Result};

const MAGIC: &[u8] = b"RCLONE\0\0";
const HEADER: usize = MAGIC.len() + size_of::<Nonce>();
const PLAIN: usize = 64 * 1024;
const TAG: usize = 16;
/// Fewer blocks than this are not worth a thread.
const BLOCKS_A_THREAD: usize = 16;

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

pub(super) fn seal(key: &Key, nonce: &Nonce, plain: &[u8]) -> Vec<u8> {
    let mut stored = vec![0; stored_size(plain.len() as u64) as usize];
    stored[..HEADER].copy_from_slice(&[MAGIC, nonce].concat());
    let blocks = plain.chunks(PLAIN).zip(stored[HEADER..].chunks_mut(TAG + PLAIN));
    in_parallel(blocks, |index, plain, sealed| {
        let ((mut stream, mac), (tag, body)) = (secretbox(key, nonce, index), sealed.split_at_mut(TAG));
        body.copy_from_slice(plain);
        stream.apply_keystream(body);
        tag.copy_from_slice(&mac.compute_unpadded(body));
        true
    });
    stored
}

/// All of the plaintext, or none.
pub(super) fn open(key: &Key, stored: &[u8]) -> Result<Vec<u8>> {
    let damaged = || Error::failed("the stored object is damaged, or was encrypted with another password");
    let (nonce, body) = stored.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
    if (1..=TAG).contains(&(body.len() % (TAG + PLAIN))) {
        return Err(damaged());
    }
    let mut plain = vec![0; plain_size(stored.len() as u64) as usize];
    let is_whole = in_parallel(body.chunks(TAG + PLAIN).zip(plain.chunks_mut(PLAIN)), |index, sealed, plain| {
        let ((mut stream, mac), (tag, body)) = (secretbox(key, nonce, index), sealed.split_at(TAG));
        plain.copy_from_slice(body);
        stream.apply_keystream(plain);
        mac.compute_unpadded(body).as_slice().ct_eq(tag).into()
    });
    if is_whole { Ok(plain) } else { Err(damaged()) }
}

/// The nonce counts blocks as one little-endian number, and the stream's first bytes key the tag.
fn secretbox(key: &Key, first: &Nonce, index: usize) -> (XSalsa20, Poly1305) {
    let mut carry = index as u64;
    let nonce = first.map(|byte| {
        let sum = carry + u64::from(byte);
        carry = sum >> 8;
        sum as u8
    });
    let (mut stream, mut mac_key) = (XSalsa20::new(key.into(), &nonce.into()), [0; 32]);
    stream.apply_keystream(&mut mac_key);
    (stream, Poly1305::new(&mac_key.into()))
}

/// Whether `work` was true of every block.
fn in_parallel<'a>(
    blocks: impl ExactSizeIterator<Item = (&'a [u8], &'a mut [u8])> + Send,
    work: impl Fn(usize, &[u8], &mut [u8]) -> bool + Sync,
) -> bool {
    let wanted = blocks.len() / BLOCKS_A_THREAD;
    let threads =
        if wanted > 1 { std::thread::available_parallelism().map_or(1, usize::from).min(wanted).min(4) } else { 1 };
    let blocks = parking_lot::Mutex::new(blocks.enumerate());
    let next = || blocks.lock().next();
    let share = || std::iter::from_fn(next).all(|(index, (from, to))| work(index, from, to));
    std::thread::scope(|scope| {
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, share).ok()).collect();
        share() && helpers.into_iter().all(|helper| helper.join().unwrap_or(false))
    })
}
