//! Names: each part padded, enciphered as one wide block (EME) and written in base32hex.

use aes::Aes256;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use data_encoding::BASE32_DNSSEC;

use alcove_core::resource::{Error, Result};

const BLOCK: usize = 16;
/// One byte more would be stored as 256, too long for most disks.
const MAX_NAME: usize = 143;

pub(super) struct Names {
    cipher: Aes256,
    tweak: u128,
}

impl Names {
    pub fn new(key: [u8; 32], tweak: [u8; BLOCK]) -> Self {
        Self {
            cipher: Aes256::new(&key.into()),
            tweak: u128::from_le_bytes(tweak),
        }
    }

    pub fn encrypt(&self, key: &str) -> Result<String> {
        let part = |name: &str| {
            if name.len() > MAX_NAME {
                return Err(Error::invalid(format!(
                    "the name is too long: encrypted, it may have {MAX_NAME} bytes"
                )));
            }
            let (mut padded, padding) = (name.as_bytes().to_vec(), BLOCK - name.len() % BLOCK);
            padded.resize(name.len() + padding, padding as u8);
            Ok(BASE32_DNSSEC.encode(&self.eme(&padded, |block| self.forward(block))))
        };
        Ok(key
            .split('/')
            .filter(|name| !name.is_empty())
            .map(part)
            .collect::<Result<Vec<_>>>()?
            .join("/"))
    }

    /// None if it was not encrypted with this key.
    pub fn decrypt(&self, key: &str) -> Option<String> {
        let part = |name: &str| {
            let mut plain = self.eme(&decode(name)?, |block| self.backward(block));
            let padding = *plain
                .last()
                .filter(|&&count| (1..=BLOCK).contains(&count.into()))?;
            plain
                .split_off(plain.len() - usize::from(padding))
                .iter()
                .all(|&byte| byte == padding)
                .then_some(())?;
            String::from_utf8(plain)
                .ok()
                .filter(|name| !name.contains('/'))
        };
        Some(
            key.split('/')
                .map(part)
                .collect::<Option<Vec<_>>>()?
                .join("/"),
        )
    }

    fn forward(&self, block: u128) -> u128 {
        let mut bytes = block.to_le_bytes().into();
        self.cipher.encrypt_block(&mut bytes);
        u128::from_le_bytes(bytes.into())
    }

    fn backward(&self, block: u128) -> u128 {
        let mut bytes = block.to_le_bytes().into();
        self.cipher.decrypt_block(&mut bytes);
        u128::from_le_bytes(bytes.into())
    }

    /// `data` is one or more whole blocks.
    fn eme(&self, data: &[u8], aes: impl Fn(u128) -> u128) -> Vec<u8> {
        let double = |block: u128| (block << 1) ^ (0x87 * (block >> 127));
        let masks =
            || std::iter::successors(Some(double(self.forward(0))), |&mask| Some(double(mask)));
        let blocks = data
            .as_chunks()
            .0
            .iter()
            .map(|block| u128::from_le_bytes(*block));
        let mut blocks: Vec<u128> = blocks
            .zip(masks())
            .map(|(block, mask)| aes(block ^ mask))
            .collect();
        let sum = blocks.iter().fold(self.tweak, |sum, block| sum ^ block);
        let (mut first, mut mix) = (aes(sum) ^ self.tweak, aes(sum) ^ sum);
        for block in &mut blocks[1..] {
            mix = double(mix);
            *block ^= mix;
            first ^= *block;
        }
        blocks[0] = first;
        blocks
            .into_iter()
            .zip(masks())
            .flat_map(|(block, mask)| (aes(block) ^ mask).to_le_bytes())
            .collect()
    }
}

/// The blocks of an encrypted name, if it has the form of one.
pub(in crate::bridge) fn decode(name: &str) -> Option<Vec<u8>> {
    BASE32_DNSSEC
        .decode(name.as_bytes())
        .ok()
        .filter(|bytes| (1..=128 * BLOCK).contains(&bytes.len()) && bytes.len() % BLOCK == 0)
}

/// rclone leaves `-vYYYY-MM-DD-HHMMSS-mmm` in a file's name in the clear, so it would look for such
/// a file under another key than ours.
pub(super) fn has_version_stamp(name: &str) -> bool {
    const STAMP: &[u8] = b"-v0000-00-00-000000-000";
    let fits = |(given, wanted): (&u8, &u8)| {
        given == wanted || (*wanted == b'0' && given.is_ascii_digit())
    };
    name.as_bytes()
        .windows(STAMP.len())
        .any(|window| window.iter().zip(STAMP).all(fits))
}
