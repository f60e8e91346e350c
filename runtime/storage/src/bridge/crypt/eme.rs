//! EME (ECB-Mix-ECB), the wide-block mode of AES that names are encrypted in.
//!
//! It enciphers a whole name as one block. The same name therefore always has the same ciphertext,
//! by which it can be looked up, and yet two names that start alike look unrelated.

use aes::Aes256;
use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};

/// The size of an AES block. Here a block is a little-endian `u128`.
pub(super) const BLOCK_SIZE: usize = 16;

/// The most blocks that the mode is defined for.
pub(super) const MAX_BLOCKS: usize = 128;

/// The mode with one key and one tweak.
pub(super) struct Eme {
    aes: Aes256,
    tweak: u128,
}

impl Eme {
    pub fn new(key: [u8; 32], tweak: [u8; BLOCK_SIZE]) -> Self {
        Self {
            aes: Aes256::new(&key.into()),
            tweak: u128::from_le_bytes(tweak),
        }
    }

    /// Encrypts `data`, which must be one or more whole blocks.
    pub fn encrypt(&self, data: &[u8]) -> Vec<u8> {
        self.transform(data, |block| self.encrypt_block(block))
    }

    /// Decrypts `data`, which must be one or more whole blocks.
    pub fn decrypt(&self, data: &[u8]) -> Vec<u8> {
        self.transform(data, |block| self.decrypt_block(block))
    }

    /// Runs the mode's three passes. The two directions differ only in `cipher`.
    fn transform(&self, data: &[u8], cipher: impl Fn(u128) -> u128) -> Vec<u8> {
        // The first pass masks each block, and puts it through the cipher.
        let (input, _) = data.as_chunks::<BLOCK_SIZE>();
        let mut blocks = Vec::with_capacity(input.len());
        for (bytes, mask) in input.iter().zip(self.masks()) {
            blocks.push(cipher(u128::from_le_bytes(*bytes) ^ mask));
        }

        // The second makes every block depend on all the others, and on the tweak.
        let sum = blocks.iter().fold(self.tweak, |sum, block| sum ^ block);
        let ciphered_sum = cipher(sum);
        let mut mix = ciphered_sum ^ sum;
        let mut first_block = ciphered_sum ^ self.tweak;
        for block in &mut blocks[1..] {
            mix = double(mix);
            *block ^= mix;
            first_block ^= *block;
        }
        blocks[0] = first_block;

        // The third mirrors the first.
        let mut output = Vec::with_capacity(data.len());
        for (block, mask) in blocks.into_iter().zip(self.masks()) {
            output.extend((cipher(block) ^ mask).to_le_bytes());
        }
        output
    }

    /// Returns the mask of each block in turn. They are the same in both directions.
    fn masks(&self) -> impl Iterator<Item = u128> {
        let first = double(self.encrypt_block(0));
        std::iter::successors(Some(first), |&mask| Some(double(mask)))
    }

    fn encrypt_block(&self, block: u128) -> u128 {
        let mut bytes = block.to_le_bytes().into();
        self.aes.encrypt_block(&mut bytes);
        u128::from_le_bytes(bytes.into())
    }

    fn decrypt_block(&self, block: u128) -> u128 {
        let mut bytes = block.to_le_bytes().into();
        self.aes.decrypt_block(&mut bytes);
        u128::from_le_bytes(bytes.into())
    }
}

/// Multiplies by two in GF(2^128), modulo x^128 + x^7 + x^2 + x + 1.
fn double(block: u128) -> u128 {
    let overflow = block >> 127;
    (block << 1) ^ (0x87 * overflow)
}
