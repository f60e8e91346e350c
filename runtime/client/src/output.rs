//! What the commands print. Whatever a stranger wrote stays text on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;

/// Ends the program quietly if nobody reads any more, as under `head`.
pub fn bytes(data: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(data).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        written => written.map_err(|error| Error::io("cannot write the output", error)),
    }
}

pub fn line(text: impl Display) -> Result<()> {
    lines([text])
}

pub fn lines(texts: impl IntoIterator<Item = impl Display>) -> Result<()> {
    bytes(
        texts
            .into_iter()
            .map(|text| format!("{}\n", printable(text.to_string().trim_end())))
            .collect::<String>()
            .as_bytes(),
    )
}

pub fn json(value: &Value) -> Result<()> {
    bytes(format!("{value:#}\n").as_bytes())
}

/// A string as it is, a list with commas, and nothing for null.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

/// A line for each field of an object.
pub fn fields(object: &Value) -> Result<()> {
    let or_none = |text: String| {
        if text.is_empty() {
            "none".to_owned()
        } else {
            text
        }
    };
    lines(
        object
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{name:<12}{}", or_none(plain(value)))),
    )
}

/// Drawn on stderr, and only on a terminal.
pub fn progress(length: u64, counts: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{wide_bar}} {counts}"))
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear)
}

pub fn completions(shell: clap_complete::Shell, mut command: clap::Command) -> Result<()> {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, name, &mut script);
    bytes(&script)
}
