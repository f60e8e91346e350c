use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use alcove_core::resource::{Error, Result};

pub fn new_token() -> Result<String> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret).map_err(Error::failed)?;
    Ok(URL_SAFE_NO_PAD.encode(secret))
}

/// All that is kept of a token. Two are compared in constant time.
#[derive(Clone, Copy, Eq)]
pub struct TokenHash([u64; 4]);

impl TokenHash {
    pub fn of(token: &str) -> Self {
        Self::from_bytes(Sha256::digest(token).into())
    }

    fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(std::array::from_fn(|index| {
            u64::from_be_bytes(bytes.as_chunks().0[index])
        }))
    }

    /// From `sha256:<hex>`.
    pub fn parse(stored: &str) -> Option<Self> {
        hex::decode(stored.strip_prefix("sha256:")?)
            .ok()?
            .try_into()
            .ok()
            .map(Self::from_bytes)
    }

    pub fn stored(&self) -> String {
        format!(
            "sha256:{}",
            hex::encode(self.0.map(u64::to_be_bytes).as_flattened())
        )
    }
}

impl PartialEq for TokenHash {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl std::fmt::Debug for TokenHash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("TokenHash")
    }
}
