//! A plugin's latest traps and denials, which are kept in memory for the console.

use std::collections::VecDeque;
use std::time::SystemTime;

use alcove_core::resource::to_unix_millis;
use alcove_core::text::{printable, truncated};
use parking_lot::Mutex;
use serde::Serialize;

/// The number of different incidents that one list keeps.
const MAX_INCIDENTS: usize = 10;

/// The bytes of a message that are kept. The guest chooses much of it.
const MAX_MESSAGE: usize = 1024;

/// A longer line of config is left out, since a part of one would be wrong.
const MAX_LINE: usize = 16 * 1024;

/// Something that went wrong once or more.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    message: String,
    remedy: Option<Remedy>,
    count: u64,
    last_ms: i64,
}

/// A line to put in the plugin's entry of the config.
#[derive(Clone, Serialize)]
pub struct Remedy {
    table: &'static str,
    line: String,
}

impl Remedy {
    pub(crate) fn allow(line: String) -> Self {
        Self {
            table: "[plugins.allow]",
            line,
        }
    }

    pub(crate) fn limit(line: String) -> Self {
        Self {
            table: "[plugins.limits]",
            line,
        }
    }
}

/// The latest incidents of one kind, with the newest first.
#[derive(Default)]
pub(crate) struct Incidents {
    latest: Mutex<VecDeque<Incident>>,
}

impl Incidents {
    /// Notes an incident. One that is in the list already is counted, and moves to its front.
    pub fn record(&self, message: &str, remedy: Option<Remedy>) {
        let message = truncated(printable(message).to_string(), MAX_MESSAGE);

        let mut latest = self.latest.lock();
        let position = latest.iter().position(|known| known.message == message);
        let earlier = position.and_then(|position| latest.remove(position));
        latest.push_front(Incident {
            message,
            remedy: remedy.filter(|remedy| remedy.line.len() <= MAX_LINE),
            count: earlier.map_or(0, |earlier| earlier.count) + 1,
            last_ms: to_unix_millis(SystemTime::now()),
        });
        latest.truncate(MAX_INCIDENTS);
    }

    pub fn latest(&self) -> Vec<Incident> {
        self.latest.lock().iter().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_is_counted_and_the_oldest_are_dropped() {
        let incidents = Incidents::default();
        incidents.record("dropped", None);
        for number in 0..100 {
            incidents.record(&number.to_string(), None);
            incidents.record("repeated", None);
        }

        let latest = incidents.latest();
        assert_eq!(latest.len(), MAX_INCIDENTS);
        assert_eq!(latest[0].message, "repeated");
        assert_eq!(latest[0].count, 100);
        assert_eq!(latest[1].message, "99");
    }
}
