//! What a writer may set on a file besides its content.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The attributes to set on a file. Every store keeps a time to the millisecond, or better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// The modification time. With `None`, a write sets the present time.
    #[doc(hidden)]
    pub modified: Option<SystemTime>,
    /// Whether the file is marked as a program. With `None`, it stays as it is.
    #[doc(hidden)]
    pub executable: Option<bool>,
}

impl Attributes {
    /// Returns attributes that set nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the modification time.
    pub fn modified(self, time: SystemTime) -> Self {
        Self {
            modified: Some(time),
            ..self
        }
    }

    /// Marks the file as a program, or as none.
    pub fn executable(self, executable: bool) -> Self {
        Self {
            executable: Some(executable),
            ..self
        }
    }

    /// Whether they set nothing.
    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Returns the time that is `millis` from the Unix epoch, if the system can hold it.
pub fn from_unix_millis(millis: i64) -> Option<SystemTime> {
    let distance = Duration::from_millis(millis.unsigned_abs());
    if millis < 0 {
        UNIX_EPOCH.checked_sub(distance)
    } else {
        UNIX_EPOCH.checked_add(distance)
    }
}

/// Returns the last whole millisecond at or before `time`, counted from the Unix epoch.
pub fn to_unix_millis(time: SystemTime) -> i64 {
    let nanos = match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    let millis = nanos.div_euclid(1_000_000);
    millis.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_rounded_down_on_both_sides_of_the_epoch() {
        let half = Duration::from_micros(1500);
        assert_eq!(to_unix_millis(UNIX_EPOCH + half), 1);
        assert_eq!(to_unix_millis(UNIX_EPOCH - half), -2);
        assert_eq!(from_unix_millis(-2).map(to_unix_millis), Some(-2));
    }
}
