//! Files whose content a client can predict, so that a lost or repeated write is noticed.

use serde_json::Value;

use crate::call::{Call, decode_content};
use crate::{Result, ensure};

/// The size in bytes at which a worker's journal starts again, so that a long run does not fill
/// `mem:`.
const MAX_SIZE: usize = 256;

/// The start of a line whose writer did not wait for the response. Such a line may or may not be in
/// the file.
const ABANDONED_PREFIX: &str = "unanswered";

/// A file that one client writes numbered lines to.
pub struct Journal {
    pub uri: String,
    /// The content that the file must have, apart from abandoned lines.
    expected: String,
    lines_written: u64,
}

impl Journal {
    pub fn new(uri: String) -> Self {
        Self {
            uri,
            expected: String::new(),
            lines_written: 0,
        }
    }

    /// Returns whether the file should exist.
    pub fn is_written(&self) -> bool {
        self.lines_written > 0
    }

    /// Returns the call that appends the next line. The line counts as written at once, so a client
    /// that gets no response to the call must fail.
    pub fn next_append(&mut self) -> Call {
        self.lines_written += 1;
        let line = format!("line {}\n", self.lines_written);
        self.expected.push_str(&line);
        Call::append(&self.uri, line.as_bytes())
    }

    /// Like [`Self::next_append`], but overwrites a file that has reached [`MAX_SIZE`].
    pub fn next_bounded_write(&mut self) -> Call {
        if self.expected.len() < MAX_SIZE {
            return self.next_append();
        }
        self.expected = format!("afresh after {}\n", self.lines_written);
        Call::write(&self.uri, self.expected.as_bytes())
    }

    /// Returns an append for a client that will disconnect without waiting for the response.
    pub fn abandoned_append(&self) -> Call {
        let line = format!("{ABANDONED_PREFIX} after {}\n", self.lines_written);
        Call::append(&self.uri, line.as_bytes())
    }

    /// Returns a read that must yield exactly the lines written so far.
    pub fn read(&self) -> Call {
        Call::read(&self.uri, self.expected.as_bytes())
    }

    /// Checks the response to a read of the file, ignoring abandoned lines.
    pub fn check(&self, response: &Value) -> Result {
        let Self { uri, expected, .. } = self;
        let Ok(content) = decode_content(&response["result"]) else {
            return Err(format!("{uri} is lost: {response}").into());
        };
        let found = String::from_utf8(content)?;

        let acknowledged_lines = found
            .lines()
            .filter(|line| !line.starts_with(ABANDONED_PREFIX));
        ensure!(
            acknowledged_lines.eq(expected.lines()),
            "{uri} holds {found:?}, and not {expected:?}"
        );
        Ok(())
    }
}
