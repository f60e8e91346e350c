//! Values that only one record may have: `claims/<digest>` holds the id of the one that has it.

use std::time::Duration;

use super::shelf;
use crate::files::Home;
use crate::{Condition, Error, ErrorKind, Result};

/// A record is stored after its claim, so a young claim stands without one.
const GRACE: Duration = Duration::from_secs(60);

/// FNV-1a, since the name is stored and the standard hasher may change.
fn path(value: &str) -> String {
    let step = |digest: u128, byte: u8| (digest ^ u128::from(byte)).wrapping_mul((1 << 88) + 0x13b);
    format!("claims/{:032x}", value.bytes().fold(0x6c62272e07bb014262b821756295c58d, step))
}

pub(super) fn claim(value: &str, id: &str) -> Result<bool> {
    let path = path(value);
    let condition = match Error::optional(Home::own().read(&path))? {
        None => Condition::Absent,
        Some(held) if held.data == id.as_bytes() => return Ok(true),
        Some(held) if has_lapsed(&path, &String::from_utf8_lossy(&held.data))? => Condition::Matches(held.version),
        Some(_) => return Ok(false),
    };
    match Home::own().write(&path, id.as_bytes(), condition) {
        Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists) => {
            Ok(Home::own().read(&path)?.data == id.as_bytes())
        }
        written => written.map(|_| true),
    }
}

fn has_lapsed(path: &str, holder: &str) -> Result<bool> {
    match shelf::find(holder)? {
        Some(kept) => Ok(kept.fields.is_none()),
        None => {
            Ok(Home::own().stat(path)?.modified.and_then(|made| made.elapsed().ok()).is_some_and(|age| age > GRACE))
        }
    }
}
