//! A guest's lines in the daemon's log. Each names its provider and has its control characters
//! escaped, and a provider may write only so many bytes a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use alcove_core::text::printable;
use alcove_core::units::Size;
use parking_lot::Mutex;

use crate::abi::host::Level;

/// The longest line, in bytes. The rest of a longer one is dropped.
pub(super) const MAX_LINE: usize = 4096;

/// The bytes that the log itself adds to a line. They are charged so that empty lines are not free.
const LINE_OVERHEAD: usize = 80;

/// The target of the events, by which an operator can filter them.
const TARGET: &str = "alcove::guest";

/// The log of one provider.
pub(crate) struct Log {
    scheme: String,
    per_second: Size,
    window: Mutex<Window>,
}

/// The second that is being counted.
struct Window {
    began: Instant,
    bytes: usize,
}

impl Window {
    fn starting_now() -> Self {
        Self {
            began: Instant::now(),
            bytes: 0,
        }
    }
}

impl Log {
    pub fn new(scheme: &str, per_second: Size) -> Arc<Self> {
        Arc::new(Self {
            scheme: scheme.to_owned(),
            per_second,
            window: Mutex::new(Window::starting_now()),
        })
    }

    /// Writes a line. Returns false if it was dropped for being past the limit.
    pub fn line(&self, level: Level, text: &str) -> bool {
        if self.is_over_limit() {
            return false;
        }

        let scheme = &self.scheme;
        let text = printable(&text[..text.floor_char_boundary(MAX_LINE)]);
        if !self.charge(text.len() + LINE_OVERHEAD) {
            let limit = self.per_second;
            tracing::warn!(
                target: TARGET,
                scheme,
                "output past {limit} a second is dropped (limits.log)"
            );
            return false;
        }

        match level {
            Level::Debug => tracing::debug!(target: TARGET, scheme, "{text}"),
            Level::Info => tracing::info!(target: TARGET, scheme, "{text}"),
            Level::Warn => tracing::warn!(target: TARGET, scheme, "{text}"),
            Level::Error => tracing::error!(target: TARGET, scheme, "{text}"),
        }
        true
    }

    /// Whether this second's bytes are used up. It starts the next second when that is due.
    pub(super) fn is_over_limit(&self) -> bool {
        let mut window = self.window.lock();
        if window.began.elapsed() >= Duration::from_secs(1) {
            *window = Window::starting_now();
        }
        window.bytes > self.per_second.bytes()
    }

    /// Counts `bytes` against this second, and returns whether they were within the limit.
    fn charge(&self, bytes: usize) -> bool {
        let mut window = self.window.lock();
        window.bytes += bytes;
        window.bytes <= self.per_second.bytes()
    }
}
