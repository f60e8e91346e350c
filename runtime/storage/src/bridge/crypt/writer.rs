//! Encrypts an object as it is written, a batch of blocks at a time.

use std::mem;

use alcove_core::resource::{Condition, Result};
use alcove_core::sync::{ConnectionBudget, Reservation};
use async_trait::async_trait;
use bytes::Bytes;

use super::blocks::{self, BLOCKS_PER_BATCH, BlockCipher, Key, PLAIN_BLOCK_SIZE, run_cipher};
use crate::bridge::objects::{NewObject, ObjectWriter, Prepared};

/// The size of the plaintext of a full batch.
const BATCH_SIZE: usize = BLOCKS_PER_BATCH * PLAIN_BLOCK_SIZE;

/// Passes the encrypted form of what it is given to another store's writer.
pub(super) struct CryptWriter {
    inner: Box<dyn ObjectWriter>,
    cipher: BlockCipher,
    /// The header goes out with the first batch, and this is empty from then on.
    header: Vec<u8>,
    /// Plaintext that does not fill a batch yet.
    batch: Vec<u8>,
    _reservation: Reservation,
}

/// Reserves the batch that a writer holds beside its encrypted form, unless the object is small.
pub(super) async fn reserve(
    object: &NewObject,
    budget: Option<&ConnectionBudget>,
) -> Result<Reservation> {
    let is_small = object
        .size
        .is_some_and(|size| size <= BATCH_SIZE as u64 / 2);
    match budget {
        Some(budget) if !is_small => budget.reserve(BATCH_SIZE).await,
        _ => Ok(Reservation::default()),
    }
}

impl CryptWriter {
    pub fn new(inner: Box<dyn ObjectWriter>, key: &Key, reservation: Reservation) -> Result<Self> {
        let cipher = BlockCipher::new(key, &blocks::random_nonce()?);
        Ok(Self {
            inner,
            cipher,
            header: cipher.header(),
            batch: Vec::new(),
            _reservation: reservation,
        })
    }

    async fn write_batch(&mut self) -> Result<()> {
        let mut stored = mem::take(&mut self.header);
        let mut batch = mem::take(&mut self.batch);
        let mut cipher = self.cipher;

        (stored, self.batch, self.cipher) = run_cipher(batch.len(), move || {
            cipher.seal(&batch, &mut stored)?;
            batch.clear();
            Ok((stored, batch, cipher))
        })
        .await?;
        self.inner.write(stored.into()).await
    }
}

#[async_trait]
impl ObjectWriter for CryptWriter {
    async fn write(&mut self, mut chunk: Bytes) -> Result<()> {
        while !chunk.is_empty() {
            let count = chunk.len().min(BATCH_SIZE - self.batch.len());
            if !self.batch.is_empty() {
                // Left to itself, the buffer could double to more than a batch.
                self.batch.reserve_exact(BATCH_SIZE - self.batch.len());
            }
            self.batch.extend_from_slice(&chunk.split_to(count));

            if self.batch.len() == BATCH_SIZE {
                self.write_batch().await?;
            }
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if !self.batch.is_empty() || !self.header.is_empty() {
            self.write_batch().await?;
        }
        self.inner.finish().await
    }
}

#[async_trait]
impl Prepared for CryptWriter {
    async fn commit(&mut self, condition: Condition) -> Result<String> {
        self.inner.commit(condition).await
    }
}
