//! The log, which goes to stderr. The environment variable `ALCOVE_LOG` filters it.

use std::time::Duration;
use std::{env, fmt, io};

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use clap::ValueEnum;
use tracing::field::Field;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{Writer, debug_fn};

/// The most lines that wait to be written. If stderr is not read, further lines are dropped and the
/// daemon goes on.
const MAX_BUFFERED_LINES: usize = 16_384;

/// How often the daemon looks for dropped lines.
const DROPPED_LINES_INTERVAL: Duration = Duration::from_secs(10);

// The values of `--log-format`.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

/// Starts the daemon's log, which a thread of its own writes out.
///
/// Dropping the returned guard writes out the lines that are still buffered.
pub(super) fn start_for_daemon(format: Format) -> Result<WorkerGuard> {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_BUFFERED_LINES)
        .finish(io::stderr());
    tokio::spawn(report_dropped_lines(writer.error_counter()));

    let subscriber = tracing_subscriber::fmt()
        .with_writer(writer)
        .with_ansi(false);
    match format {
        // The span of each call is off, since it would only repeat what the lines say.
        Format::Text => subscriber
            .fmt_fields(escaped_fields())
            .with_env_filter(env_filter("warn,alcove=info,alcove::call=off")?)
            .init(),
        Format::Json => subscriber
            .json()
            .with_span_list(false)
            .with_env_filter(env_filter("warn,alcove=info")?)
            .init(),
    }
    Ok(guard)
}

/// Starts the log of a command other than the daemon. By default it has only warnings and errors.
pub(super) fn start_for_command() -> Result<()> {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(false)
        .without_time()
        .with_target(false)
        .fmt_fields(escaped_fields())
        .with_env_filter(env_filter("warn")?)
        .init();
    Ok(())
}

/// Returns the filter in `ALCOVE_LOG`, or `default` if that is unset or blank.
///
/// A compose file passes on an unset variable as an empty one, and an empty filter would turn the
/// audit off.
fn env_filter(default: &str) -> Result<EnvFilter> {
    let given = env::var("ALCOVE_LOG").unwrap_or_default();
    let directives = if given.trim().is_empty() {
        default
    } else {
        &given
    };

    EnvFilter::try_new(directives).map_err(|error| {
        let message = format!("ALCOVE_LOG is not a filter like warn,alcove=debug: {error}");
        Error::invalid(message).with_source(error)
    })
}

/// Returns a formatter that escapes every field of every event and span, so that nobody's text can
/// end a line or move the cursor.
fn escaped_fields() -> impl for<'writer> FormatFields<'writer> + Send + Sync + 'static {
    debug_fn(write_escaped_field).delimited(" ")
}

fn write_escaped_field(
    writer: &mut Writer<'_>,
    field: &Field,
    value: &dyn fmt::Debug,
) -> fmt::Result {
    let text = format!("{value:?}");
    match field.name() {
        "message" => writer.write_str(&printable(&text)),
        // These fields only repeat where a library's line came from.
        name if name.starts_with("log.") => Ok(()),
        name => write!(writer, "{name}={}", printable(&text)),
    }
}

/// Warns whenever lines have been dropped, since audit lines may be among them. It never returns.
async fn report_dropped_lines(counter: ErrorCounter) {
    let mut reported = 0;
    loop {
        tokio::time::sleep(DROPPED_LINES_INTERVAL).await;

        let dropped = counter.dropped_lines();
        if dropped > reported {
            tracing::warn!(
                "{} lines of this log were dropped, since it was read too slowly",
                dropped - reported
            );
        }
        reported = dropped;
    }
}
