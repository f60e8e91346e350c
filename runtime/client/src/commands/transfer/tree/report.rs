//! What the copy of a tree tells its user: progress, what it left out, and its totals.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::Path;

use alcove_core::resource::Result;
use alcove_core::units::Size;
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::json;

use super::Mode;
use crate::commands::Format;
use crate::output;

/// A change to the destination.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Mkdir,
    /// It has the file's size, where that is known.
    Copy(Option<u64>),
    SetAttributes,
    Delete,
}

impl Step {
    fn as_str(self) -> &'static str {
        match self {
            Self::Mkdir => "mkdir",
            Self::Copy(_) => "copy",
            Self::SetAttributes => "update",
            Self::Delete => "delete",
        }
    }
}

#[derive(Default, Serialize)]
struct Totals {
    copied: u64,
    bytes: u64,
    updated: u64,
    unchanged: u64,
    deleted: u64,
    failed: u64,
}

pub(super) struct Report {
    progress: ProgressBar,
    totals: RefCell<Totals>,
    is_dry_run: bool,
    format: Format,
}

impl Report {
    pub fn new(mode: &Mode) -> Self {
        let (is_dry_run, format) = match mode {
            Mode::Copy(_) => (false, Format::Text),
            Mode::Sync(options) => (options.dry_run, options.format),
        };
        let progress = if is_dry_run {
            ProgressBar::hidden()
        } else {
            output::byte_progress(Some(0))
        };
        Self {
            progress,
            totals: RefCell::default(),
            is_dry_run,
            format,
        }
    }

    pub fn progress(&self) -> &ProgressBar {
        &self.progress
    }

    /// Adds to the bytes that the progress counts towards.
    pub fn expect_bytes(&self, bytes: u64) {
        self.progress.inc_length(bytes);
    }

    /// Counts a step that has been taken, or prints one that a dry run would take.
    pub fn step(&self, step: Step, path: &Path) -> Result<()> {
        let mut totals = self.totals.borrow_mut();
        match step {
            Step::Mkdir => {}
            Step::Copy(size) => {
                totals.copied += 1;
                totals.bytes = totals.bytes.saturating_add(size.unwrap_or_default());
            }
            Step::SetAttributes => totals.updated += 1,
            Step::Delete => totals.deleted += 1,
        }
        if !self.is_dry_run {
            return Ok(());
        }

        let step = step.as_str();
        let path = match path.to_string_lossy() {
            path if path.is_empty() => ".".into(),
            path => path,
        };
        match self.format {
            Format::Text => output::line(format_args!("{step:<8}{path}")),
            Format::Json => output::json_line(&json!({ "step": step, "path": path })),
        }
    }

    pub fn unchanged(&self) {
        self.totals.borrow_mut().unchanged += 1;
    }

    pub fn left_out(&self, what: impl Display, why: impl Display) {
        self.failed(format_args!("left out {what}: {why}"));
    }

    pub fn failed(&self, message: impl Display) {
        self.totals.borrow_mut().failed += 1;
        self.note(message);
    }

    /// Tells of something that is no failure.
    pub fn note(&self, message: impl Display) {
        self.progress.suspend(|| output::warning(message));
    }

    pub fn failures(&self) -> u64 {
        self.totals.borrow().failed
    }

    pub fn print_summary(&self) -> Result<()> {
        self.progress.finish_and_clear();
        let totals = self.totals.borrow();
        if let Format::Json = self.format {
            return output::summary(json!(*totals));
        }

        let prefix = if self.is_dry_run { "dry run: " } else { "" };
        output::summary(format_args!(
            "{prefix}{} copied ({}), {} updated, {} unchanged, {} deleted",
            totals.copied,
            Size(totals.bytes),
            totals.updated,
            totals.unchanged,
            totals.deleted
        ))
    }
}
