//! The secret tokens that people sign in with, and the hashes that are kept in their place.

use std::fmt;
use std::hash::{Hash, Hasher};

use alcove_core::resource::{Error, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// What comes before the hex digits of a hash in the users file.
const STORED_PREFIX: &str = "sha256:";

/// Returns a new token: 255 random bits, in URL-safe base64.
pub fn new_token() -> Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(|error| Error::failed(error).with_source(error))?;
    // With its first bit clear, a token begins with a letter. One that began with `-` would be
    // taken for an option by any program that is given it as an argument.
    secret[0] &= 0x7f;
    Ok(URL_SAFE_NO_PAD.encode(secret))
}

/// The SHA-256 of a token, which is all that is kept of it.
///
/// Two hashes are compared in constant time, and `Debug` does not show the value.
#[derive(Clone, Copy, Eq)]
pub struct TokenHash {
    words: [u64; 4],
}

impl TokenHash {
    /// Hashes a token.
    pub fn of(token: &str) -> Self {
        Self::from_bytes(Sha256::digest(token).into())
    }

    fn from_bytes(bytes: [u8; 32]) -> Self {
        let (chunks, _) = bytes.as_chunks();
        Self {
            words: std::array::from_fn(|index| u64::from_be_bytes(chunks[index])),
        }
    }

    /// Parses the users file's form, `sha256:<hex>`. Returns `None` for any other text.
    pub(super) fn from_stored(stored: &str) -> Option<Self> {
        let digits = stored.strip_prefix(STORED_PREFIX)?;
        let bytes = hex::decode(digits).ok()?;
        Some(Self::from_bytes(bytes.try_into().ok()?))
    }

    /// Returns the users file's form, `sha256:<hex>`.
    pub(super) fn to_stored(self) -> String {
        let chunks = self.words.map(u64::to_be_bytes);
        let digits = hex::encode(chunks.as_flattened());
        format!("{STORED_PREFIX}{digits}")
    }
}

impl PartialEq for TokenHash {
    fn eq(&self, other: &Self) -> bool {
        self.words.ct_eq(&other.words).into()
    }
}

/// The time of a look-up in a map can tell only of a hash, from which no token can be found.
impl Hash for TokenHash {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.words.hash(state);
    }
}

impl Serialize for TokenHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_stored())
    }
}

impl<'de> Deserialize<'de> for TokenHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = String::deserialize(deserializer)?;
        Self::from_stored(&stored).ok_or_else(|| D::Error::custom("expected sha256:<hex>"))
    }
}

impl fmt::Debug for TokenHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TokenHash")
    }
}

#[cfg(test)]
mod tests {
    use super::new_token;

    #[test]
    fn no_token_looks_like_an_option() {
        // Of plain base64, one in 64 would.
        for _ in 0..4096 {
            let token = new_token().unwrap();
            assert!(!token.starts_with('-'), "{token}");
            assert_eq!(token.len(), 43);
        }
    }
}
