//! The bounds on one provider, which its entry in the config can change.

use alcove_core::units::{Size, TimeSpan};
use serde::Deserialize;

/// The `[plugins.limits]` table.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderLimits {
    /// The longest that a call may run. It may wait as long again for an instance.
    pub timeout: TimeSpan,
    /// The memory of all its instances together.
    pub memory: Size,
    /// The number of one person's calls that may wait for an instance.
    pub waiting: usize,
    /// The size of the component's file.
    pub component: Size,
    /// The time that a child process may take to compile it.
    pub compile_time: TimeSpan,
    /// The memory that a child process may take to compile it.
    pub compile_memory: Size,
    /// The bytes that it may add to the log each second.
    pub log: Size,
    /// The quota of its own Home.
    pub home: Size,
    /// The size of the cache that its instances share.
    pub cache: Size,
    /// The number of its HTTP requests that may be waiting for an answer, and that one instance may
    /// have open.
    pub http_requests: usize,
    /// The number of HTTP bodies that the host may be reading for one person on its behalf.
    pub http_streams: usize,
    /// The size of the body of an HTTP request or response.
    pub http_body: Size,
    /// The shortest wait between two polls for one watch.
    pub shortest_poll: TimeSpan,
    /// The size of the cursor that the host keeps for one watch.
    pub cursor: Size,
    /// The number of changes that one call may report. Past it, watchers are told to rescan.
    pub changes: usize,
    /// The number of the host's resources, such as open files, that an instance may hold.
    pub handles: usize,
    /// The number of elements in one of an instance's tables.
    pub table_elements: usize,
    /// The random bytes that it may ask for at once.
    pub random: Size,
    /// The size of a scheme's manifest.
    pub manifest: Size,
    /// The depth of a scheme's manifest, with every `$ref` written out.
    pub manifest_depth: usize,
}

impl Default for ProviderLimits {
    fn default() -> Self {
        Self {
            timeout: TimeSpan::seconds(10),
            memory: Size::mib(256),
            waiting: 1024,
            component: Size::mib(64),
            compile_time: TimeSpan::seconds(120),
            compile_memory: Size::gib(4),
            log: Size::kib(64),
            home: Size::gib(1),
            cache: Size::mib(16),
            http_requests: 8,
            http_streams: 32,
            http_body: Size::mib(64),
            shortest_poll: TimeSpan::millis(250),
            cursor: Size::mib(8),
            changes: 10_000,
            handles: 256,
            table_elements: 100_000,
            random: Size::kib(64),
            manifest: Size::kib(64),
            manifest_depth: 32,
        }
    }
}
