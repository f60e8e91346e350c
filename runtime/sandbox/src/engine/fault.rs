//! Why a guest was stopped, in words that its author and its operator can act on.

use alcove_core::units::{Size, TimeSpan};
use strum::{IntoStaticStr, VariantArray};
use wasmtime::component::ResourceTableError;
use wasmtime::{Trap, WasmBacktrace};

use super::python;
use crate::limits::ProviderLimits;

/// The bytes of a function's name that are demangled and shown. The guest chooses the names.
const MAX_FUNCTION_NAME: usize = 512;

/// The kind of a fault, by which the metrics count them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Cause {
    Panic,
    Timeout,
    Memory,
    Stack,
    /// It passed the limit on handles, on random bytes or on the size of a result.
    Limit,
    Trap,
}

impl Cause {
    /// Every cause, in the order of their discriminants.
    pub const ALL: [Self; Self::VARIANTS.len()] = *Self::VARIANTS.first_chunk().unwrap();

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What ended an instance. A guest's refusal is no fault, and leaves the instance in service.
pub(crate) struct Fault {
    pub cause: Cause,
    /// What the guest did, in words that can follow "the provider".
    pub message: String,
    /// The functions on its stack, the innermost first. Only the log shows them.
    pub frames: Vec<String>,
}

impl Fault {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self {
            cause,
            message: message.into(),
            frames: Vec::new(),
        }
    }

    pub fn timeout(limits: &ProviderLimits) -> Self {
        let message = format!("timed out after {} (limits.timeout)", limits.timeout);
        Self::new(Cause::Timeout, message)
    }

    /// Returns the fault of a guest that could not grow. `limit` names the limit that it ran into.
    pub fn out_of_memory(limit: &str) -> Self {
        Self::new(Cause::Memory, format!("passed {limit}"))
    }

    /// Works out why a call ended in `error`. `passed_limit` names the limit that the guest's
    /// growth last ran into, and `stderr` is the end of what it wrote there.
    pub fn diagnose(
        error: &wasmtime::Error,
        passed_limit: Option<String>,
        stderr: &str,
        limits: &ProviderLimits,
    ) -> Self {
        let mut fault = if let Some(message) = panic_message(stderr) {
            Self::new(Cause::Panic, python::exception(stderr).unwrap_or(message))
        } else if let Some(limit) = passed_limit {
            Self::out_of_memory(&limit)
        } else if error.downcast_ref() == Some(&Trap::StackOverflow) {
            Self::new(Cause::Stack, "overflowed its stack")
        } else if let Some(message) = limit_message(error, limits) {
            Self::new(Cause::Limit, message)
        } else {
            Self::new(Cause::Trap, trap_message(error, stderr))
        };

        if let Some(backtrace) = error.downcast_ref::<WasmBacktrace>() {
            fault.frames = function_names(backtrace);
        }
        fault
    }

    /// Returns the line of `[plugins.limits]` that doubles the limit which the guest passed. There
    /// is none for a bug of the guest's, or for a limit of the whole host.
    pub fn line_raising_limit(&self, limits: &ProviderLimits) -> Option<String> {
        // The messages of these causes are the host's own, and each ends with its limit's key.
        if !matches!(self.cause, Cause::Timeout | Cause::Memory | Cause::Limit) {
            return None;
        }
        let (_, key) = self.message.strip_suffix(')')?.rsplit_once("(limits.")?;

        let doubled_size = |size: Size| format!("\"{}\"", Size(size.0.saturating_mul(2)));
        let value = match key {
            "timeout" => format!("\"{}\"", TimeSpan(limits.timeout.0 * 2)),
            "memory" => doubled_size(limits.memory),
            "random" => doubled_size(limits.random),
            "handles" => limits.handles.saturating_mul(2).to_string(),
            "table_elements" => limits.table_elements.saturating_mul(2).to_string(),
            _ => return None,
        };
        Some(format!("{key} = {value}"))
    }
}

/// Returns the message of a Rust panic, which has the file and the line first, as one line.
fn panic_message(stderr: &str) -> Option<String> {
    let start = stderr.find("panicked at ")?;
    let lines: Vec<_> = stderr[start..]
        .lines()
        .take_while(|line| !line.starts_with("note: run with"))
        .collect();
    Some(lines.join(" "))
}

/// Names the limit that Wasmtime enforced, if that is what `error` is. Most of these errors have no
/// type of their own, so they are known by their text.
fn limit_message(error: &wasmtime::Error, limits: &ProviderLimits) -> Option<String> {
    let text = error.root_cause().to_string();

    let is_table_full = matches!(error.downcast_ref(), Some(ResourceTableError::Full));
    if is_table_full || (text.contains("handle") && text.contains("limit")) {
        return Some(format!(
            "passed its limit of {} handles (limits.handles)",
            limits.handles
        ));
    }
    if text.contains("fuel") {
        let message = "handed over more bytes at once than a resource may have (limits.resource)";
        return Some(message.to_owned());
    }
    if text.contains("requested len") {
        return Some(format!(
            "asked for more than {} of random bytes at once (limits.random)",
            limits.random
        ));
    }
    None
}

fn trap_message(error: &wasmtime::Error, stderr: &str) -> String {
    if !error.is::<WasmBacktrace>() {
        return format!("failed: {error:#}");
    }

    // Python and JavaScript write their exception to stderr before they trap.
    let trap = error.root_cause();
    match stderr.lines().rfind(|line| !line.trim().is_empty()) {
        Some(last_line) => format!("trapped: {trap}, after: {last_line}"),
        None => format!("trapped: {trap}"),
    }
}

/// Returns the names of the functions in `backtrace`. Wasmtime's own text is not used, because it
/// expands C++ names without any bound.
fn function_names(backtrace: &WasmBacktrace) -> Vec<String> {
    let frames = backtrace.frames().iter();
    frames
        .filter_map(|frame| frame.func_name())
        .map(demangle)
        .collect()
}

fn demangle(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_FUNCTION_NAME)];
    format!("{:#}", rustc_demangle::demangle(name))
}
