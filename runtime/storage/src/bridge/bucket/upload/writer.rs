//! Gathers what is written into parts, within the budget.
//!
//! A writer reserves room for one part, and keeps it to the end, so that a busy daemon does not
//! fail an upload half way. It fills the next part while others are on their way only if the budget
//! has room for that too.

use std::mem;
use std::sync::Arc;

use alcove_core::resource::{CHUNK_BYTES, Condition, Error, Reason, Result};
use alcove_core::sync::{ConnectionBudget, Reservation, Reserved};
use async_trait::async_trait;
use bytes::Bytes;

use super::Multipart;
use crate::bridge::Bucket;
use crate::bridge::bucket::headroom::Headroom;
use crate::bridge::bucket::metadata::Metadata;
use crate::bridge::bucket::put::Put;
use crate::bridge::objects::{NewObject, ObjectWriter, Prepared};

/// The smallest part that S3 and GCS take, but for the last.
const MIN_PART_SIZE: u64 = 5 << 20;

/// The most parts that S3 and GCS take.
const MAX_PARTS: usize = 10_000;

/// Where the size is unknown, parts double after this many. That reaches 5 TB, S3's largest object.
const PARTS_PER_DOUBLING: usize = 1000;

/// The most parts of one upload that are on their way while the next is filled.
const MAX_PARTS_SENDING: usize = 2;

/// An object on its way to a bucket.
pub(in crate::bridge::bucket) struct BucketWriter {
    bucket: Arc<Bucket>,
    key: String,
    metadata: Metadata,
    /// The size of the object, if it was announced.
    size: Option<u64>,
    budget: Option<ConnectionBudget>,
    /// The part that is being filled.
    part: Vec<u8>,
    /// The room for `part`, and its size. The first chunk needs none.
    reservation: Reservation,
    reserved: usize,
    /// The upload in parts, once the content has proved too large for one request.
    multipart: Option<Multipart>,
    /// The finished content, if it is not.
    whole: Bytes,
}

impl BucketWriter {
    /// Refuses at once what could not be stored in the end.
    pub async fn new(
        bucket: Arc<Bucket>,
        key: &str,
        object: NewObject,
        budget: Option<&ConnectionBudget>,
    ) -> Result<Self> {
        bucket.check_key(key)?;
        let metadata = bucket.metadata_for(&object)?;
        if let Some(size) = object.size {
            // This only looks. Each part takes its own, from the figure that holds by then.
            let headroom = Headroom::of(&bucket);
            headroom.take(size).await?;
            headroom.refund();
        }

        Ok(Self {
            bucket,
            key: key.to_owned(),
            metadata,
            size: object.size,
            budget: budget.cloned(),
            part: Vec::new(),
            reservation: Reservation::default(),
            reserved: 0,
            multipart: None,
            whole: Bytes::new(),
        })
    }

    /// Returns the size of the part that is being filled.
    fn part_size(&self) -> usize {
        let index = self.multipart.as_ref().map_or(0, Multipart::count);
        part_size(self.size, index).try_into().unwrap_or(usize::MAX)
    }

    /// Makes room for the part to grow to `length` bytes.
    async fn make_room(&mut self, length: usize) -> Result<()> {
        if length <= CHUNK_BYTES && self.multipart.is_none() {
            return Ok(());
        }

        let object_size = self.size.and_then(|size| size.try_into().ok());
        let capacity = self.part_size().min(object_size.unwrap_or(usize::MAX));
        if let Some(budget) = &self.budget
            && capacity > self.reserved
        {
            let more = budget.reserve(capacity - self.reserved).await?;
            self.reservation.merge(more);
            self.reserved = capacity;
        }

        let additional = capacity.saturating_sub(self.part.len());
        self.part
            .try_reserve_exact(additional)
            .map_err(Error::from_source)
    }

    /// Starts to send the part, and waits until there is room to fill another.
    async fn send_part(&mut self) -> Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            None => {
                // It runs now, so that the commit does not wait for it with a lock held.
                self.bucket.probed_commit_conditions().await?;
                let begun = Multipart::begin(self.bucket.clone(), &self.key, self.metadata.clone());
                self.multipart.insert(begun.await?)
            }
        };
        if multipart.count() == MAX_PARTS {
            let message = format!("it is too large: a bucket takes {MAX_PARTS} parts");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }

        multipart.drain_to(MAX_PARTS_SENDING - 1).await?;
        multipart.take_headroom(self.part.len() as u64).await?;

        let value = mem::take(&mut self.part);
        let spare = match &self.budget {
            Some(budget) => budget.try_reserve(value.capacity()).ok(),
            None => None,
        };
        match spare {
            Some(reservation) => multipart.send(Bytes::from_owner(Reserved { value, reservation })),
            None => {
                multipart.send(value.into());
                multipart.drain_to(0).await?;
            }
        }
        Ok(())
    }
}

#[async_trait]
impl ObjectWriter for BucketWriter {
    async fn write(&mut self, mut chunk: Bytes) -> Result<()> {
        while !chunk.is_empty() {
            // A full part waits for the next byte, since it may be all of the object.
            if self.part.len() == self.part_size() {
                self.send_part().await?;
            }
            let count = chunk.len().min(self.part_size() - self.part.len());
            self.make_room(self.part.len() + count).await?;
            self.part.extend_from_slice(&chunk.split_to(count));
        }
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        if self.multipart.is_some() {
            self.send_part().await?;
        }
        match &mut self.multipart {
            Some(multipart) => multipart.finish().await?,
            None => self.whole = mem::take(&mut self.part).into(),
        }
        Ok(())
    }
}

#[async_trait]
impl Prepared for BucketWriter {
    async fn commit(&mut self, condition: Condition) -> Result<String> {
        if let Some(multipart) = &mut self.multipart {
            return multipart.commit(condition).await;
        }

        self.bucket.check_before_put(&self.key, &condition).await?;
        let put = Put {
            data: self.whole.clone(),
            metadata: self.metadata.clone(),
            condition,
        };
        self.bucket.put_within_headroom(&self.key, put).await
    }
}

/// Returns the size of the part at `index` of an object whose size may be known.
///
/// The parts of a known size are all alike, which some servers insist on.
fn part_size(object_size: Option<u64>, index: usize) -> u64 {
    match object_size {
        Some(size) => size.div_ceil(MAX_PARTS as u64).max(MIN_PART_SIZE),
        None => MIN_PART_SIZE << (index / PARTS_PER_DOUBLING),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capacity(object_size: Option<u64>) -> u64 {
        (0..MAX_PARTS)
            .map(|index| part_size(object_size, index))
            .sum()
    }

    #[test]
    fn an_announced_size_fits_in_the_parts_that_a_bucket_takes() {
        for size in [
            0,
            1,
            10_000 * MIN_PART_SIZE,
            10_000 * MIN_PART_SIZE + 1,
            5 << 40,
        ] {
            assert!(capacity(Some(size)) >= size, "{size}");
        }
    }

    #[test]
    fn parts_of_an_unknown_size_grow_to_hold_five_terabytes() {
        assert_eq!(part_size(None, 0), MIN_PART_SIZE);
        assert!(capacity(None) >= 5_000_000_000_000);
    }
}
