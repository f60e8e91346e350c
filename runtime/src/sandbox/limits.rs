use serde::Deserialize;

use crate::resource::{Size, Span};

/// The `[plugins.limits]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProviderLimits {
    /// For a call, and as long again for its wait.
    pub timeout: Span,
    pub memory: Size,
    pub waiting: usize,
    pub component: Size,
    pub compile_time: Span,
    pub compile_memory: Size,
    /// Bytes a second.
    pub log: Size,
    pub home: Size,
    pub http_requests: usize,
    pub http_body: Size,
    pub shortest_poll: Span,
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
            timeout: Span::seconds(10),
            memory: Size::mib(256),
            waiting: 1024,
            component: Size::mib(64),
            compile_time: Span::seconds(120),
            compile_memory: Size::gib(4),
            log: Size::kib(64),
            home: Size::gib(1),
            http_requests: 8,
            http_body: Size::mib(64),
            shortest_poll: Span::millis(250),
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
