//! The log, on stderr. `ALCOVE_LOG` filters it.

use std::time::Duration;

use clap::ValueEnum;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::debug_fn;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;

/// If stderr is not read, lines past these are dropped and the daemon goes on.
const BUFFERED_LINES: usize = 16_384;

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// An empty filter, as an unset variable of a compose file gives, would turn the audit off.
fn filter(default: &str) -> Result<EnvFilter> {
    let given = std::env::var("ALCOVE_LOG")
        .ok()
        .filter(|given| !given.trim().is_empty());
    EnvFilter::try_new(given.as_deref().unwrap_or(default)).map_err(|error| {
        Error::invalid(format!(
            "ALCOVE_LOG is not a filter like warn,alcove=debug: {error}"
        ))
    })
}

/// Escapes every field of every event and span, so that nobody's text can end a line or move the cursor.
fn escaped_fields() -> impl for<'writer> FormatFields<'writer> + Send + Sync + 'static {
    debug_fn(|writer, field, value| {
        let text = format!("{value:?}");
        match field.name() {
            "message" => writer.write_str(&printable(&text)),
            // These only repeat where a library's line came from.
            name if name.starts_with("log.") => Ok(()),
            name => write!(writer, "{name}={}", printable(&text)),
        }
    })
    .delimited(" ")
}

/// Dropping the result writes out what is buffered.
pub(super) fn start(format: Format) -> Result<WorkerGuard> {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(BUFFERED_LINES)
        .finish(std::io::stderr());
    tokio::spawn(own_up_to_gaps(writer.error_counter()));
    let log = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_ansi(false);
    match format {
        // A span for each call would only repeat what the lines say.
        Format::Text => log
            .fmt_fields(escaped_fields())
            .with_env_filter(filter("warn,alcove=info,alcove::call=off")?)
            .init(),
        Format::Json => log
            .json()
            .with_span_list(false)
            .with_env_filter(filter("warn,alcove=info")?)
            .init(),
    }
    Ok(guard)
}

/// Audit lines may be among them.
async fn own_up_to_gaps(counter: ErrorCounter) {
    let mut told = 0;
    loop {
        tokio::time::sleep(Duration::from_secs(10)).await;
        let dropped = counter.dropped_lines();
        if dropped > told {
            tracing::warn!(
                "{} lines of this log were dropped, since it was read too slowly",
                dropped - told
            );
        }
        told = dropped;
    }
}

/// For the commands that are not the daemon.
pub(super) fn start_quietly() -> Result<()> {
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .without_time()
        .with_target(false);
    log.fmt_fields(escaped_fields())
        .with_env_filter(filter("warn")?)
        .init();
    Ok(())
}
