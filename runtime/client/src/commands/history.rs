//! `alcovectl history` and `restore`, which show and bring back the old versions in a Home.

use alcove_core::resource::{Error, Result};
use alcove_core::units::Size;
use clap::Args;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde_json::Value;

use super::Format;
use super::resource_arg::ResourceArg;
use crate::endpoint::Endpoint;
use crate::output::{self, plain, plain_or};

#[derive(Args)]
#[command(after_help = "Examples:
  alcovectl history home://web/plan.md
  alcovectl cat 'home://web/plan.md?version=1798761600000000'
  alcovectl history --purge --after 2h home://web/build")]
pub(super) struct HistoryArgs {
    #[arg(value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// The most versions to show, newest first
    #[arg(
        short = 'n',
        long,
        value_name = "N",
        default_value_t = 100,
        conflicts_with = "purge"
    )]
    limit: usize,
    /// Remove them for good instead; only the operator can
    #[arg(long)]
    purge: bool,
    /// Purge only this version of the file
    #[arg(long, requires = "purge", conflicts_with = "after")]
    version: Option<String>,
    /// Purge only the versions that were written after this time
    #[arg(long, requires = "purge", value_name = "TIME", value_parser = parse_time)]
    after: Option<Timestamp>,
}

#[derive(Args)]
#[command(
    after_help = "With neither option, a file gets back the version that it last had.
What a restore replaces or removes is kept in the history too.

Examples:
  alcovectl restore home:///notes/a.md
  alcovectl restore home://web/notes --at 10m
  alcovectl restore home://web/ --at '2027-01-31 09:30'"
)]
pub(super) struct RestoreArgs {
    #[arg(value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// A version of the file, as `history` shows it
    #[arg(long, conflicts_with = "at")]
    version: Option<String>,
    /// How long ago, such as 10m or 2d, or a date and time, local unless it ends in Z or an offset
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
}

pub(super) async fn run(endpoint: &Endpoint, args: HistoryArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = &args.uri.uri;
    if args.purge {
        let purging = remote.purge_history(uri, args.version.as_deref(), args.after);
        let answer = purging.await?;
        return match format {
            Format::Text => output::line(format!("purged {}", count(&answer["purged"], "version"))),
            Format::Json => output::json(&answer),
        };
    }

    let answer = remote.list_history(uri, args.limit).await?;
    let versions = answer["versions"].as_array().map_or(&[][..], Vec::as_slice);
    match format {
        Format::Json => return output::json(&answer),
        Format::Text if versions.is_empty() => output::warning(format!("{uri} has no history")),
        Format::Text => output::lines(table(versions))?,
    }
    if answer["more"] == true {
        output::warning("there are older versions; --limit shows more");
    }
    Ok(())
}

pub(super) async fn restore(endpoint: &Endpoint, args: RestoreArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = &args.uri.uri;
    let answer = remote
        .restore(uri, args.version.as_deref(), args.at)
        .await?;

    let restored = count(&answer["restored"], "file");
    let removed = plain(&answer["removed"]);
    let undo_at = plain(&answer["undoAt"]);
    match format {
        Format::Text => output::lines([
            format!("restored {restored}, and removed {removed} that came later"),
            format!("to undo it, restore the same URI --at {undo_at}"),
        ])?,
        Format::Json => output::json(&answer)?,
    }

    if answer["missing"] == 0 {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the history no longer has what {} held at that time",
        count(&answer["missing"], "other file")
    )))
}

/// Returns a heading and a line for each version, in columns.
fn table(versions: &[Value]) -> Vec<String> {
    let heading = ["VERSION", "SIZE", "WRITTEN", "BY", "THEN", "BY", "URI"];
    let mut rows = vec![heading.map(str::to_owned)];
    for version in versions {
        let written = &version["written"];
        let ended = &version["ended"];
        let size = version["size"].as_u64();
        rows.push([
            plain_or(&version["version"], "current"),
            size.map_or("-".to_owned(), |size| Size(size).to_string()),
            time_of(written),
            author_of(written),
            format!("{} {}", plain(&ended["how"]), time_of(ended))
                .trim()
                .to_owned(),
            author_of(ended),
            plain(&version["uri"]),
        ]);
    }

    let width_of = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<usize> = (0..heading.len()).filter_map(width_of).collect();
    let line = |row: &[String; 7]| {
        let cells = row.iter().zip(&widths);
        cells
            .map(|(cell, width)| format!("{cell:<width$}  "))
            .collect()
    };
    rows.iter().map(line).collect()
}

/// Returns when a change was made, to the second before it.
fn time_of(change: &Value) -> String {
    match change["time"].as_str().map(str::parse::<Timestamp>) {
        Some(Ok(time)) => format!("{time:.0}"),
        _ => "-".to_owned(),
    }
}

fn author_of(change: &Value) -> String {
    let principal = plain_or(&change["by"], "-");
    match change["token"].as_str() {
        Some(token) => format!("{principal} ({token})"),
        None => principal,
    }
}

fn count(number: &Value, noun: &str) -> String {
    let ending = if *number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", plain(number))
}

/// Parses an instant, a local date and time, or how long ago.
fn parse_time(text: &str) -> Result<Timestamp, &'static str> {
    let local = || {
        text.parse::<DateTime>()?
            .to_zoned_datetime(TimeZone::system())
    };
    let ago = || ZonedDateTime::now().checked_sub(text.parse::<Span>()?.abs());

    if let Ok(time) = text.parse() {
        return Ok(time);
    }
    match local().or_else(|_| ago()) {
        Ok(time) => Ok(time.timestamp()),
        Err(_) => Err(
            "expected how long ago, such as 10m or 2d, or a time, such as \
                       \"2027-01-31 09:30\" or 2027-01-31T08:30:00Z",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_an_instant_a_local_time_or_how_long_ago() {
        assert_eq!(
            parse_time("1970-01-01T01:00:01+01:00").unwrap().as_second(),
            1
        );
        assert!(parse_time("2027-01-31 09:30") > parse_time("2027-01-31"));
        for text in ["10m", "10 minutes ago", "-10m"] {
            let age = Timestamp::now().duration_since(parse_time(text).unwrap());
            assert_eq!((age.as_secs() + 30) / 60, 10, "{text}");
        }
        assert!(parse_time("yesterday").is_err());
    }
}
