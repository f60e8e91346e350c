//! Why a guest was stopped, in words that its author and its operator can act on.

use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};

use super::ProviderLimits;

const MAX_NAME: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Panic,
    Timeout,
    Memory,
    Stack,
    /// Handles, random bytes or the size of a result.
    Limit,
    Trap,
}

impl Cause {
    pub const ALL: [Self; 6] = [
        Self::Panic,
        Self::Timeout,
        Self::Memory,
        Self::Stack,
        Self::Limit,
        Self::Trap,
    ];

    pub fn as_str(self) -> &'static str {
        ["panic", "timeout", "memory", "stack", "limit", "trap"][self as usize]
    }
}

pub(super) struct Fault {
    pub cause: Cause,
    /// Follows "the provider".
    pub what: String,
    /// For the log alone, the innermost first.
    pub frames: Vec<String>,
}

impl Fault {
    pub fn new(cause: Cause, what: String) -> Self {
        Self {
            cause,
            what,
            frames: Vec::new(),
        }
    }

    pub fn timeout(limits: &ProviderLimits) -> Self {
        Self::new(
            Cause::Timeout,
            format!("timed out after {} (limits.timeout)", limits.timeout),
        )
    }

    /// `refused` is the limit that its growth last ran into, and `stderr` the last that it wrote.
    pub fn explain(
        error: &wasmtime::Error,
        refused: Option<String>,
        stderr: &str,
        limits: &ProviderLimits,
    ) -> Self {
        let root = error.root_cause().to_string();
        let (cause, what) = if let Some(panic) = panic_in(stderr) {
            (Cause::Panic, panic)
        } else if let Some(limit) = refused {
            (Cause::Memory, format!("passed {limit}"))
        } else if error.downcast_ref() == Some(&Trap::StackOverflow) {
            (Cause::Stack, "overflowed its stack".to_owned())
        } else if matches!(error.downcast_ref(), Some(ResourceTableError::Full))
            || root.contains("handle") && root.contains("limit")
        {
            (
                Cause::Limit,
                format!(
                    "passed its limit of {} handles (limits.handles)",
                    limits.handles
                ),
            )
        } else if root.contains("fuel") {
            (
                Cause::Limit,
                "handed over more bytes at once than a resource may have (limits.resource)"
                    .to_owned(),
            )
        } else if root.contains("requested len") {
            (
                Cause::Limit,
                format!(
                    "asked for more than {} of random bytes at once (limits.random)",
                    limits.random
                ),
            )
        } else if error.is::<WasmBacktrace>() {
            // Python and JavaScript write their exception there.
            let last_words = stderr.lines().rfind(|line| !line.trim().is_empty());
            (
                Cause::Trap,
                format!(
                    "trapped: {root}{}",
                    last_words
                        .map(|line| format!(", after: {line}"))
                        .unwrap_or_default()
                ),
            )
        } else {
            (Cause::Trap, format!("failed: {error:#}"))
        };
        let frames = error
            .downcast_ref::<WasmBacktrace>()
            .map(named_frames)
            .unwrap_or_default();
        Self {
            cause,
            what,
            frames,
        }
    }
}

/// Rust's message, which has the file and line first.
fn panic_in(stderr: &str) -> Option<String> {
    let message = &stderr[stderr.find("panicked at ")?..];
    Some(
        message
            .lines()
            .take_while(|line| !line.starts_with("note: run with"))
            .collect::<Vec<_>>()
            .join(" "),
    )
}

/// The names are the guest's. Wasmtime's own text would expand C++ ones, without any bound.
fn named_frames(backtrace: &WasmBacktrace) -> Vec<String> {
    let name = |name: &str| {
        format!(
            "{:#}",
            rustc_demangle::demangle(&name[..name.floor_char_boundary(MAX_NAME)])
        )
    };
    backtrace
        .frames()
        .iter()
        .filter_map(|frame| frame.func_name())
        .map(name)
        .collect()
}
