use serde::Deserialize;

use alcove_core::units::{Size, TimeSpan};

/// The `[plugins.limits]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProviderLimits {
    /// For a call, and as long again for its wait.
    pub timeout: TimeSpan,
    pub memory: Size,
    pub waiting: usize,
    pub component: Size,
    pub compile_time: TimeSpan,
    pub compile_memory: Size,
    /// Bytes a second.
    pub log: Size,
    pub home: Size,
    pub http_requests: usize,
    pub http_body: Size,
    pub shortest_poll: TimeSpan,
    pub cursor: Size,
    pub changes: usize,
    pub handles: usize,
    pub table_elements: usize,
    pub random: Size,
    pub manifest: Size,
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
            http_requests: 8,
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
