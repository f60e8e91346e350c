//! The record of an upload in parts, and the removal of uploads whose daemon has died.

use std::collections::HashMap;
use std::sync::Weak;
use std::time::Duration;

use alcove_core::resource::{Condition, Error, Reason, Result};
use alcove_core::text::printable;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::protocol::Target;
use crate::bridge::Bucket;
use crate::bridge::bucket::metadata::Metadata;
use crate::bridge::objects::{Backend, Depth};

/// The folder, at the top of the bucket, of the records and the staging objects.
const UPLOADS_FOLDER: &str = "alcove-uploads";

/// The end of a record's key. The rest is the key of its staging object, where there is one.
const RECORD_SUFFIX: &str = ".json";

/// The pause between the renewals of a record.
pub(super) const RENEW_INTERVAL: Duration = Duration::from_secs(5);

/// How long a record must stay unchanged before its upload counts as abandoned. Several renewals in
/// a row may fail. Each daemon measures on its own clock, so the clocks need not agree.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

/// The pause after a scan that found no record.
const SCAN_INTERVAL: Duration = Duration::from_secs(600);

/// The largest record that is read. One holds a key and an id.
const MAX_RECORD_BYTES: u64 = 16 * 1024;

/// The number of names that is enough for one scan. The rest are found once these are gone.
const MAX_LISTED: usize = 1000;

/// What another daemon needs in order to remove an upload. It is stored as JSON.
#[derive(Deserialize, Serialize)]
struct Stored {
    /// The key that the parts are sent to.
    key: String,
    upload_id: Option<String>,
    /// It goes up with each renewal.
    serial: u64,
}

/// The record of one upload.
pub(super) struct Record {
    /// The key of the staging object. On S3 it only names the record.
    staging_key: String,
    pub target: Target,
    serial: u64,
}

impl Record {
    /// Begins an upload to `key`. Its record is not stored yet.
    pub async fn begin(bucket: &Bucket, key: &str, metadata: &Metadata) -> Result<Self> {
        let staging_key = format!("{UPLOADS_FOLDER}/{}", Uuid::new_v4().simple());
        let parts_key = if bucket.stages_uploads() {
            staging_key.clone()
        } else {
            key.to_owned()
        };
        Ok(Self {
            staging_key,
            target: bucket.begin_parts(parts_key, metadata).await?,
            serial: 0,
        })
    }

    /// Reads the record at `key`, or returns `None` if this release did not write it.
    fn parse(key: &str, json: &[u8]) -> Option<Self> {
        let staging_key = key.strip_suffix(RECORD_SUFFIX)?;
        let stored: Stored = serde_json::from_slice(json).ok()?;
        // Blocks are discarded by emptying their blob, which must never be somebody's file.
        if stored.upload_id.is_none() && stored.key != staging_key {
            return None;
        }

        Some(Self {
            staging_key: staging_key.to_owned(),
            target: Target {
                key: stored.key,
                upload_id: stored.upload_id,
            },
            serial: stored.serial,
        })
    }

    /// Stores or renews the record. Like a job's, it takes none of the credential's headroom.
    pub async fn save(&mut self, bucket: &Bucket) -> Result<()> {
        self.serial += 1;
        let stored = Stored {
            key: self.target.key.clone(),
            upload_id: self.target.upload_id.clone(),
            serial: self.serial,
        };
        let json = serde_json::to_vec(&stored).map_err(Error::from_source)?;
        bucket
            .put_record(&self.key(), json.into(), Condition::Any)
            .await?;
        Ok(())
    }

    /// Removes all that is left of the upload. The record goes last, so a failure can be made good.
    pub async fn remove(&self, bucket: &Bucket) -> Result<()> {
        bucket.discard_parts(&self.target).await?;
        if bucket.stages_uploads() {
            bucket.send_delete(&self.staging_key, None).await?;
        }
        bucket.send_delete(&self.key(), None).await
    }

    fn key(&self) -> String {
        format!("{}{RECORD_SUFFIX}", self.staging_key)
    }
}

/// The serial that each record had in a scan, by its key.
type Serials = HashMap<String, u64>;

/// Removes abandoned uploads, from now until the bucket is dropped or the daemon shuts down.
pub(in crate::bridge::bucket) async fn sweep_periodically(bucket: Weak<Bucket>) {
    let mut serials = Serials::new();
    while let Some(bucket) = bucket.upgrade() {
        if bucket.uploads.tasks.is_closed() {
            return;
        }

        let pause = match sweep(&bucket, &serials).await {
            Ok(found) if found.is_empty() => {
                serials.clear();
                SCAN_INTERVAL
            }
            Ok(found) => {
                serials = found;
                ABANDONED_AFTER
            }
            Err(error) => {
                tracing::debug!("cannot look for abandoned uploads: {error}");
                // Their owners may not have reached the bucket either, so they get the time again.
                serials.clear();
                ABANDONED_AFTER
            }
        };
        drop(bucket);
        tokio::time::sleep(pause).await;
    }
}

/// Removes the uploads whose records are as they were in the last scan, and returns the others.
async fn sweep(bucket: &Bucket, last_scan: &Serials) -> Result<Serials> {
    let listing = bucket
        .list(UPLOADS_FOLDER, Depth::Recursive, MAX_LISTED)
        .await?;

    let mut serials = Serials::new();
    for object in listing.objects {
        let Some(record) = read_record(bucket, &object.key).await? else {
            continue;
        };
        if last_scan.get(&object.key) == Some(&record.serial) {
            match record.remove(bucket).await {
                Ok(()) => {
                    tracing::info!("an abandoned upload was removed from the bucket");
                    continue;
                }
                Err(error) => warn_of_leftover(&error),
            }
        }
        serials.insert(object.key, record.serial);
    }
    Ok(serials)
}

async fn read_record(bucket: &Bucket, key: &str) -> Result<Option<Record>> {
    if !key.ends_with(RECORD_SUFFIX) {
        return Ok(None);
    }
    match bucket.get(key, MAX_RECORD_BYTES).await {
        Ok(object) => Ok(object.and_then(|object| Record::parse(key, &object.data))),
        Err(error) if error.reason() == Some(Reason::TooLarge) => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn warn_of_leftover(error: &Error) {
    let error = error.to_string();
    tracing::warn!(
        "an upload cannot be removed from the bucket yet: {}",
        printable(&error)
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "alcove-uploads/0f.json";

    #[test]
    fn the_frozen_sample_opens() {
        let json = include_bytes!("../../../../../../tests/samples/streams/upload-record.json");
        let record = Record::parse(KEY, json).unwrap();
        assert_eq!(record.key(), KEY);
        assert_eq!(record.target.key, "operator/home/video.mp4");
        assert_eq!(record.target.upload_id.as_deref(), Some("2~abc"));
        assert_eq!(record.serial, 3);
    }

    #[test]
    fn a_record_cannot_have_a_file_emptied() {
        let json = br#"{"key": "operator/home/a", "upload_id": null, "serial": 1}"#;
        assert!(Record::parse(KEY, json).is_none());
    }
}
