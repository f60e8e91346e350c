//! Claims, which reserve a value for one record.
//!
//! A claim is the file `claims/<digest of the value>` in the provider's Home. It holds
//! `<time in nanoseconds> <id>`, where the id is that of the record that holds the value.
//!
//! A save writes its claim before its record, and nothing ever removes a claim. Instead a claim
//! expires, and another record may then overwrite it. It expires when its holder's id is retired,
//! or when it has no record and is older than [`GRACE_PERIOD`]. Every write of a claim is
//! conditional on what was read, so of two records that race for a value only one gets it.

use std::time::{Duration, UNIX_EPOCH};

use super::storage;
use crate::files::{Home, Object};
use crate::{Condition, Error, Result};

/// How long a claim is valid without a record. The save that wrote it may still be under way.
const GRACE_PERIOD: Duration = Duration::from_secs(60);

/// Tries to reserve `value` for the record `id`, and returns false if another record holds it.
pub(super) fn claim(value: &str, id: &str) -> Result<bool> {
    let home = Home::own();
    let path = claim_path(value);

    let condition = match Error::optional(home.read(&path))? {
        None => Condition::Absent,
        Some(existing) => {
            let holder = holder_of(&existing);
            if holder == id {
                // With no record, this is the claim of a failed save. It may be about to expire, so
                // it is written again.
                if storage::find(id)?.is_some() {
                    return Ok(true);
                }
            } else if !has_expired(&path, holder)? {
                return Ok(false);
            }
            Condition::Matches(existing.version)
        }
    };

    // The time makes each write differ, because S3 gives the same bytes the same version.
    let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    let content = format!("{now} {id}");
    match home.write(&path, content.as_bytes(), condition) {
        Ok(_) => Ok(true),
        Err(error) if storage::is_condition_failure(&error) => {
            // Another save came first, but it may have been a save of the same record.
            let winner = home.read(&path)?;
            Ok(holder_of(&winner) == id)
        }
        Err(error) => Err(error),
    }
}

/// Returns the path of the claim on `value`.
///
/// The digest is 128-bit FNV-1a, because the name is stored and the standard hasher may change.
fn claim_path(value: &str) -> String {
    const FNV_OFFSET_BASIS: u128 = 0x6c62272e07bb014262b821756295c58d;
    const FNV_PRIME: u128 = (1 << 88) + 0x13b;

    let mut digest = FNV_OFFSET_BASIS;
    for byte in value.bytes() {
        digest ^= u128::from(byte);
        digest = digest.wrapping_mul(FNV_PRIME);
    }
    format!("claims/{digest:032x}")
}

/// Returns the id of the record that holds `claim`, or an empty string if the file is damaged.
fn holder_of(claim: &Object) -> &str {
    let text = str::from_utf8(&claim.data).unwrap_or_default();
    let (_time, id) = text.split_once(' ').unwrap_or_default();
    id
}

/// Returns whether another record may take over the claim at `path`. A claim that has no record and
/// whose age is unknown has not expired.
fn has_expired(path: &str, holder: &str) -> Result<bool> {
    if let Some(record) = storage::find(holder)? {
        return Ok(record.is_retired());
    }
    let Some(written) = Home::own().stat(path)?.modified else {
        return Ok(false);
    };
    Ok(written.elapsed().is_ok_and(|age| age > GRACE_PERIOD))
}
