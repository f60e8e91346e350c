//! What the commands print.
//!
//! A name or a message may come from a stranger, so the functions that print lines escape whatever
//! a terminal would act on.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use clap_complete::Shell;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::Value;

/// Writes `data` to stdout as it is.
///
/// Ends the program quietly if nobody reads any more, as happens in a pipe into `head`.
pub fn bytes(data: &[u8]) -> Result<()> {
    write_or(data, || std::process::exit(0))
}

/// Prints the last line of a command. If nobody reads any more the command goes on, since its exit
/// code may have a failure to tell of.
pub(crate) fn summary(text: impl Display) -> Result<()> {
    write_or(format!("{text}\n").as_bytes(), || Ok(()))
}

fn write_or(data: &[u8], if_unread: fn() -> Result<()>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(data).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(()),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => if_unread(),
        Err(error) => Err(Error::io("cannot write the output", error)),
    }
}

/// Prints one line, as [`lines`] does.
pub fn line(text: impl Display) -> Result<()> {
    lines([text])
}

/// Prints each text on a line, with control characters escaped and trailing whitespace removed.
pub fn lines(texts: impl IntoIterator<Item = impl Display>) -> Result<()> {
    let mut buffer = String::new();
    for text in texts {
        buffer.push_str(&printable(text.to_string().trim_end()));
        buffer.push('\n');
    }
    bytes(buffer.as_bytes())
}

/// Prints a value as indented JSON.
pub fn json(value: &Value) -> Result<()> {
    bytes(format!("{value:#}\n").as_bytes())
}

/// Prints a value as JSON on one line.
pub(crate) fn json_line(value: &Value) -> Result<()> {
    bytes(format!("{value}\n").as_bytes())
}

/// Prints a line on stderr about something that does not end `alcovectl`.
pub(crate) fn warning(text: impl Display) {
    // If nobody reads stderr any more, the exit code still tells.
    let _ = writeln!(io::stderr(), "alcovectl: {}", printable(&text.to_string()));
}

/// Returns a value as plain text: a string without quotes, a list with commas, and null as nothing.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// Returns a value as [`plain`] does, or `placeholder` if that text is empty.
pub(crate) fn plain_or(value: &Value, placeholder: &str) -> String {
    let text = plain(value);
    if text.is_empty() {
        placeholder.to_owned()
    } else {
        text
    }
}

/// Prints a line for each field of an object, and nothing for any other value.
pub fn fields(object: &Value) -> Result<()> {
    const MIN_NAME_WIDTH: usize = 11;

    let fields = object.as_object().into_iter().flatten();
    let name_lengths = fields.clone().map(|(name, _)| name.len());
    let width = name_lengths.fold(MIN_NAME_WIDTH, usize::max);
    lines(fields.map(|(name, value)| format!("{name:<width$} {}", plain_or(value, "none"))))
}

/// Returns a progress bar, which is drawn on stderr and only if that is a terminal.
///
/// `counts` is the `indicatif` template of the text after the bar, such as `{pos}/{len} files`.
pub fn progress(length: u64, counts: &str) -> ProgressBar {
    let template = format!("{{wide_bar}} {counts}");
    let style =
        ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear)
}

/// Returns a progress bar, as [`progress`] does, for a content whose size may not be known.
pub(crate) fn byte_progress(size: Option<u64>) -> ProgressBar {
    match size {
        Some(size) => progress(size, "{bytes}/{total_bytes}, {bytes_per_sec}"),
        // A bar of this length stays empty.
        None => progress(u64::MAX, "{bytes}, {bytes_per_sec}"),
    }
}

/// Prints the script with which `shell` completes the arguments of `command`.
pub fn completions(shell: Shell, mut command: clap::Command) -> Result<()> {
    let program = command.get_name().to_owned();
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, program, &mut script);
    bytes(&script)
}
