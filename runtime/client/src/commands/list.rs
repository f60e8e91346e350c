//! `alcovectl ls`, which lists a directory.

use alcove_core::resource::{Entry, Kind, Result};
use clap::Args;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output::{self, plain, plain_or};
use crate::remote::Remote;
use crate::uri::{as_directory, child_uri};

/// The number of resolves that `ls -l` has in flight at once. A listing has no sizes or times, so
/// each entry takes a request of its own.
const MAX_CONCURRENT_RESOLVES: usize = 32;

#[derive(Args)]
pub(super) struct ListArgs {
    #[arg(default_value = ".", value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// With sizes and times
    #[arg(short)]
    long: bool,
}

/// Prints the entries of a directory, in the order that the host gives them.
pub(super) async fn run(endpoint: &Endpoint, args: ListArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let directory = args.uri.uri_on_host(&remote, Intent::Read).await?;
    let entries = remote.list(directory).await?;

    let rows: Vec<Value> = if args.long {
        stream::iter(entries)
            .map(|entry| long_row(&remote, directory, entry))
            .buffered(MAX_CONCURRENT_RESOLVES)
            .collect()
            .await
    } else {
        entries.into_iter().map(short_row).collect()
    };

    match format {
        Format::Text if args.long => output::lines(rows.iter().map(long_line)),
        Format::Text => output::lines(rows.iter().map(short_line)),
        Format::Json => output::json(&Value::Array(rows)),
    }
}

/// Returns an entry's name and type.
fn short_row(entry: Entry) -> Value {
    json!({ "name": entry.name, "type": entry.kind.as_str() })
}

/// Returns an entry's name and type, with whatever else a resolve tells of it.
async fn long_row(remote: &Remote, directory: &str, entry: Entry) -> Value {
    let uri = child_uri(&as_directory(directory), &entry.name);
    let Ok(mut row) = remote.resolve(&uri).await else {
        // The scheme may have no resolve, or the entry may be a link with no target.
        return short_row(entry);
    };

    row["name"] = entry.name.into();
    row["type"] = entry.kind.as_str().into();
    row
}

/// Returns a row's name, with a slash after that of a directory.
fn short_line(row: &Value) -> String {
    let mut name = plain(&row["name"]);
    if row["type"] == Kind::Directory.as_str() {
        name.push('/');
    }
    name
}

fn long_line(row: &Value) -> String {
    let size = plain_or(&row["size"], "-");
    let modified = plain_or(&row["mtime"], "-");
    let name = short_line(row);
    format!("{size:>12}  {modified:<24}  {name}")
}
