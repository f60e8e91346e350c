//! Encrypts the key of an object, one name at a time.
//!
//! Each name between the slashes is padded as in PKCS #7, enciphered with [`Eme`], and written in
//! lower-case base32hex.

use alcove_core::resource::{Error, Result};
use data_encoding::BASE32_DNSSEC;

use super::eme::{BLOCK_SIZE, Eme, MAX_BLOCKS};

/// The longest name, in bytes. One byte more would be stored as 256, too long for most disks.
const MAX_NAME_LENGTH: usize = 143;

/// The form of the stamp on an old version of a file, where each `0` stands for any digit.
const VERSION_STAMP: &[u8] = b"-v0000-00-00-000000-000";

/// Turns the keys that callers use into those that are stored, and back.
pub(super) struct NameCipher {
    eme: Eme,
}

impl NameCipher {
    pub fn new(key: [u8; 32], tweak: [u8; BLOCK_SIZE]) -> Self {
        Self {
            eme: Eme::new(key, tweak),
        }
    }

    /// Returns the stored form of `path`. Empty names are left out, so the top stays empty.
    pub fn encrypt(&self, path: &str) -> Result<String> {
        let mut names = Vec::new();
        for name in path.split('/').filter(|name| !name.is_empty()) {
            names.push(self.encrypt_name(name)?);
        }
        Ok(names.join("/"))
    }

    /// Returns the plain form of `path`, or `None` if this cipher did not encrypt it.
    pub fn decrypt(&self, path: &str) -> Option<String> {
        let mut names = Vec::new();
        for name in path.split('/') {
            names.push(self.decrypt_name(name)?);
        }
        Some(names.join("/"))
    }

    fn encrypt_name(&self, name: &str) -> Result<String> {
        if name.len() > MAX_NAME_LENGTH {
            return Err(Error::name_too_long(format!(
                "encrypted, it may have {MAX_NAME_LENGTH} bytes"
            )));
        }
        let ciphertext = self.eme.encrypt(&pad(name.as_bytes()));
        Ok(BASE32_DNSSEC.encode(&ciphertext))
    }

    fn decrypt_name(&self, stored: &str) -> Option<String> {
        let padded = self.eme.decrypt(&decode(stored)?);
        let name = String::from_utf8(unpad(padded)?).ok()?;
        // A slash would turn one name into two.
        if name.contains('/') {
            return None;
        }
        Some(name)
    }
}

/// Fills the last block with bytes that each hold their number. It adds at least one.
fn pad(name: &[u8]) -> Vec<u8> {
    let padding = BLOCK_SIZE - name.len() % BLOCK_SIZE;
    let mut padded = name.to_vec();
    padded.resize(name.len() + padding, padding as u8);
    padded
}

/// Takes the padding off one or more whole blocks, or returns `None` if it is malformed.
fn unpad(mut padded: Vec<u8>) -> Option<Vec<u8>> {
    let last_byte = *padded.last()?;
    let padding = usize::from(last_byte);
    if !(1..=BLOCK_SIZE).contains(&padding) {
        return None;
    }

    let name_length = padded.len() - padding;
    if padded[name_length..].iter().any(|&byte| byte != last_byte) {
        return None;
    }
    padded.truncate(name_length);
    Some(padded)
}

/// Returns the ciphertext of a stored name, or `None` if it does not have the form of one.
fn decode(name: &str) -> Option<Vec<u8>> {
    let bytes = BASE32_DNSSEC.decode(name.as_bytes()).ok()?;
    let blocks = bytes.len() / BLOCK_SIZE;
    if bytes.len() % BLOCK_SIZE != 0 || !(1..=MAX_BLOCKS).contains(&blocks) {
        return None;
    }
    Some(bytes)
}

/// Whether `name` has the form of an encrypted name, under any password.
pub(in crate::bridge) fn looks_encrypted(name: &str) -> bool {
    decode(name).is_some()
}

/// Whether `name` holds a stamp of the form `-vYYYY-MM-DD-HHMMSS-mmm`.
pub(super) fn has_version_stamp(name: &str) -> bool {
    let mut windows = name.as_bytes().windows(VERSION_STAMP.len());
    windows.any(is_version_stamp)
}

fn is_version_stamp(text: &[u8]) -> bool {
    let mut pairs = text.iter().zip(VERSION_STAMP);
    pairs.all(|(&byte, &pattern)| match pattern {
        b'0' => byte.is_ascii_digit(),
        _ => byte == pattern,
    })
}
