//! The cursor of a listing in pages.
//!
//! A bucket's own cursor holds the name at which its page ended, or the next one. Where that could
//! be a hidden name, the cursor is sealed with a key that lasts as long as this process.

use std::sync::OnceLock;

use alcove_core::resource::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use dryoc::classic::crypto_secretbox::{
    Key, Nonce, crypto_secretbox_easy, crypto_secretbox_open_easy,
};
use dryoc::constants::CRYPTO_SECRETBOX_MACBYTES;

/// A sealed cursor is padded to a multiple of this, so that its length does not give a name's.
const PADDED_BYTES: usize = 1024;

/// Where a listing goes on.
pub(super) enum Cursor {
    /// At the first of the names that are known without a listing, after this one.
    Known(String),
    /// At this cursor of the store.
    Stored(String),
    /// The same, where the caller may neither read nor choose the store's cursor.
    Sealed(String),
}

impl Cursor {
    pub fn parse(text: &str) -> Result<Self> {
        match text.split_once(':') {
            Some(("g", name)) => Ok(Self::Known(name.to_owned())),
            Some(("s", cursor)) => Ok(Self::Stored(cursor.to_owned())),
            Some(("x", sealed)) => unseal(sealed).map(Self::Sealed).ok_or_else(foreign_cursor),
            _ => Err(foreign_cursor()),
        }
    }

    pub fn encode(self) -> Result<String> {
        Ok(match self {
            Self::Known(name) => format!("g:{name}"),
            Self::Stored(cursor) => format!("s:{cursor}"),
            Self::Sealed(cursor) => format!("x:{}", seal(cursor)?),
        })
    }
}

pub(super) fn foreign_cursor() -> Error {
    Error::invalid("the cursor is not one of this listing")
}

fn seal(cursor: String) -> Result<String> {
    let mut padded = cursor.into_bytes();
    padded.resize(padded.len().next_multiple_of(PADDED_BYTES), 0);

    let nonce: Nonce = random()?;
    let mut sealed = vec![0; CRYPTO_SECRETBOX_MACBYTES + padded.len()];
    crypto_secretbox_easy(&mut sealed, &padded, &nonce, key()?).map_err(Error::failed)?;
    Ok(URL_SAFE_NO_PAD.encode([&nonce[..], &sealed].concat()))
}

fn unseal(text: &str) -> Option<String> {
    let bytes = URL_SAFE_NO_PAD.decode(text).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk()?;

    let mut padded = vec![0; sealed.len().checked_sub(CRYPTO_SECRETBOX_MACBYTES)?];
    crypto_secretbox_open_easy(&mut padded, sealed, nonce, key().ok()?).ok()?;
    let cursor = str::from_utf8(&padded).ok()?;
    Some(cursor.trim_end_matches('\0').to_owned())
}

fn key() -> Result<&'static Key> {
    static KEY: OnceLock<Key> = OnceLock::new();
    if let Some(key) = KEY.get() {
        return Ok(key);
    }
    let key = random()?;
    Ok(KEY.get_or_init(|| key))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(Error::from_source)?;
    Ok(bytes)
}
