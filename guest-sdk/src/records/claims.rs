//! Values that only one record may have: `claims/<digest>` holds `<when> <id>` of the one that has it.

use std::time::{Duration, UNIX_EPOCH};

use super::shelf;
use crate::files::{Home, Object};
use crate::{Condition, Error, ErrorKind, Result};

/// A record is stored after its claim, so a young claim stands without one.
const GRACE: Duration = Duration::from_secs(60);

/// FNV-1a, since the name is stored and the standard hasher may change.
fn path(value: &str) -> String {
    let step = |digest: u128, byte: u8| (digest ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b);
    format!(
        "claims/{:032x}",
        value.bytes().fold(0x6c62272e07bb014262b821756295c58d, step)
    )
}

pub(super) fn claim(value: &str, id: &str) -> Result<bool> {
    let path = path(value);
    let condition = match Error::optional(Home::own().read(&path))? {
        None => Condition::Absent,
        Some(held) if holder(&held) == id && shelf::find(id)?.is_some() => return Ok(true),
        // Its own claim from a failed save is made anew, since it may be about to lapse.
        Some(held) if holder(&held) == id || has_lapsed(&path, holder(&held))? => {
            Condition::Matches(held.version)
        }
        Some(_) => return Ok(false),
    };
    // With the time, since S3 gives the same bytes the same version.
    let claim = format!(
        "{} {id}",
        UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos()
    );
    match Home::own().write(&path, claim.as_bytes(), condition) {
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists) => {
            Ok(holder(&Home::own().read(&path)?) == id)
        }
        written => written.map(|_| true),
    }
}

fn holder(claim: &Object) -> &str {
    str::from_utf8(&claim.data)
        .ok()
        .and_then(|claim| claim.split_once(' '))
        .map_or("", |(_, id)| id)
}

fn has_lapsed(path: &str, holder: &str) -> Result<bool> {
    match shelf::find(holder)? {
        Some(kept) => Ok(kept.fields.is_none()),
        None => Ok(Home::own()
            .stat(path)?
            .modified
            .and_then(|made| made.elapsed().ok())
            .is_some_and(|age| age > GRACE)),
    }
}
