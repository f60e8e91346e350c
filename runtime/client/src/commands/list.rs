//! `alcovectl ls`, which lists a directory or a tree.

use alcove_core::resource::{
    DetailedEntry, Entry, Error, ErrorKind, Kind, Result, Uri, to_unix_millis,
};
use clap::Args;
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::resource_arg::{Intent, ResourceArg};
use super::{Format, check_depth};
use crate::endpoint::Endpoint;
use crate::output::{self, plain_or};
use crate::remote::{Remote, Root, Symlinks};
use crate::uri::{as_directory, child_uri};

/// The number of resolves that `ls -l` has in flight at once, where a listing has no details.
const MAX_CONCURRENT_RESOLVES: usize = 32;

#[derive(Args)]
pub(super) struct ListArgs {
    /// Without it, the current directory, or else the schemes and team folders that you may list
    #[arg(value_parser = ResourceArg::parse)]
    uri: Option<ResourceArg>,
    /// With sizes and times
    #[arg(short)]
    long: bool,
    /// With all that is below it, each by its path; links are not followed
    #[arg(short = 'R', long)]
    recursive: bool,
}

/// One entry of a listing.
struct Row {
    /// The path from the directory that was asked for.
    path: String,
    uri: String,
    kind: Kind,
    /// It is `None` where the listing does not tell.
    is_link: Option<bool>,
    /// What is printed of it, but for its name and its type.
    details: Value,
}

/// Prints the entries of a directory, each followed by its own if the listing is recursive.
pub(super) async fn run(endpoint: &Endpoint, args: ListArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;

    // The next row to print is the last.
    let mut pending = list_top(&remote, &args).await?;
    pending.reverse();
    let mut ready = Vec::new();
    let mut failures = 0;

    while let Some(row) = pending.pop() {
        if !args.recursive || !is_real_directory(&remote, &row).await {
            ready.push(row);
            continue;
        }
        let listing = list_below(&remote, &row, &args).await;
        ready.push(row);
        if matches!(format, Format::Text) {
            print_lines(ready.drain(..), &args)?;
        }
        match listing {
            Ok(rows) => pending.extend(rows.into_iter().rev()),
            Err(error) => {
                remote.check_connection(&error).await?;
                output::warning(error);
                failures += 1;
            }
        }
    }

    match format {
        Format::Text => print_lines(ready, &args)?,
        Format::Json => output::json(&ready.into_iter().map(to_json).collect())?,
    }
    match failures {
        0 => Ok(()),
        count => Err(Error::failed(format!(
            "all was listed but for the {count} named above"
        ))),
    }
}

/// Returns the rows of what was asked for. With no URI that is the current directory, unless the
/// host does not show that to the caller.
async fn list_top(remote: &Remote, args: &ListArgs) -> Result<Vec<Row>> {
    if let Some(resource) = &args.uri {
        return list(
            remote,
            resource.uri_on_host(remote, Intent::Read).await?,
            args,
        )
        .await;
    }

    let here = ResourceArg::parse(".")?;
    let refusal = match here.uri_on_host(remote, Intent::Read).await {
        Ok(uri) => match list(remote, uri, args).await {
            Err(error) if error.is(ErrorKind::Denied) => error,
            outcome => return outcome,
        },
        Err(error) => error,
    };
    // All that is below every root could be the host's whole disk.
    if args.recursive {
        return Err(refusal);
    }

    let roots = remote.roots().await?;
    if roots.is_empty() {
        return Err(refusal);
    }
    output::warning("the host does not show you this directory, so these are your roots");
    Ok(roots.iter().map(root_row).collect())
}

fn root_row(root: &Root) -> Row {
    Row {
        path: root.uri(),
        uri: root.uri(),
        kind: Kind::Directory,
        is_link: Some(false),
        details: json!({}),
    }
}

async fn is_real_directory(remote: &Remote, row: &Row) -> bool {
    if row.kind != Kind::Directory {
        return false;
    }
    if let Some(is_link) = row.is_link {
        return !is_link;
    }
    let resolved = remote.resolve_with(&row.uri, Symlinks::NoFollow).await;
    !resolved.is_ok_and(|metadata| metadata["type"] == Kind::Symlink.as_str())
}

async fn list_below(remote: &Remote, parent: &Row, args: &ListArgs) -> Result<Vec<Row>> {
    let cannot_list = |error: Error| error.context(format!("cannot list {}", parent.path));
    check_depth(parent.path.as_ref()).map_err(cannot_list)?;

    let mut rows = list(remote, &parent.uri, args).await.map_err(cannot_list)?;
    for row in &mut rows {
        row.path = format!("{}/{}", parent.path, row.path);
    }
    Ok(rows)
}

/// Returns the rows of one directory, in the order of the host's plain listing.
async fn list(remote: &Remote, directory: &str, args: &ListArgs) -> Result<Vec<Row>> {
    let parent = as_directory(directory);
    if (args.long || args.recursive) && remote.has_transfers(directory) {
        let mut entries = remote.list_all_pages(directory).await?;
        entries.retain(|entry| Uri::is_name(entry.name.as_bytes()));
        entries.sort_by_cached_key(|entry| {
            let is_file = entry.kind != Kind::Directory;
            (is_file, entry.name.to_ascii_lowercase(), entry.name.clone())
        });
        let rows = entries
            .into_iter()
            .map(|entry| page_row(&parent, entry, args));
        // Only a resolve gives the URI that a link leads to.
        let resolving = stream::iter(rows).map(async |row| match row.is_link {
            Some(true) if args.long => resolved(remote, row).await,
            _ => row,
        });
        return Ok(resolving.buffered(MAX_CONCURRENT_RESOLVES).collect().await);
    }

    let entries = remote.list(directory).await?;
    let rows = entries.into_iter().map(|entry| short_row(&parent, entry));
    if !args.long {
        return Ok(rows.collect());
    }
    let resolving = stream::iter(rows).map(|row| resolved(remote, row));
    Ok(resolving.buffered(MAX_CONCURRENT_RESOLVES).collect().await)
}

fn short_row(parent: &str, entry: Entry) -> Row {
    Row {
        uri: child_uri(parent, &entry.name),
        path: entry.name,
        kind: entry.kind,
        is_link: None,
        details: json!({}),
    }
}

/// Returns the row of an entry of a page. Its details have the names that a resolve gives them.
fn page_row(parent: &str, entry: DetailedEntry, args: &ListArgs) -> Row {
    let mut row = short_row(parent, Entry::new(entry.name, entry.kind));
    row.is_link = Some(entry.is_link);
    if !args.long {
        return row;
    }

    row.details["uri"] = row.uri.as_str().into();
    if let Some(size) = entry.size {
        row.details["size"] = size.into();
    }
    for (key, time) in [("mtime", entry.modified), ("ctime", entry.created)] {
        if let Some(Ok(time)) = time.map(to_unix_millis).map(Timestamp::from_millisecond) {
            row.details[key] = format!("{time:.3}").into();
        }
    }
    if let Some(content_type) = entry.content_type {
        row.details["contentType"] = content_type.into();
    }
    if let Some(etag) = entry.etag {
        row.details["etag"] = etag.into();
    }
    if entry.executable {
        row.details["executable"] = true.into();
    }
    row
}

/// Returns a row with whatever a resolve tells of it.
async fn resolved(remote: &Remote, mut row: Row) -> Row {
    // The scheme may have no resolve, or the entry may be a link with no target.
    if let Ok(details) = remote.resolve(&row.uri).await {
        row.details = details;
    }
    row
}

fn to_json(row: Row) -> Value {
    let mut json = row.details;
    json["name"] = row.path.into();
    json["type"] = row.kind.as_str().into();
    json
}

fn print_lines(rows: impl IntoIterator<Item = Row>, args: &ListArgs) -> Result<()> {
    output::lines(rows.into_iter().map(|row| {
        let needs_slash = row.kind == Kind::Directory && !row.path.ends_with('/');
        let slash = if needs_slash { "/" } else { "" };
        let name = format!("{}{slash}", row.path);
        if !args.long {
            return name;
        }
        let size = plain_or(&row.details["size"], "-");
        let modified = plain_or(&row.details["mtime"], "-");
        format!("{size:>12}  {modified:<24}  {name}")
    }))
}
