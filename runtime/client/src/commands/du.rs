//! `alcovectl du`, which shows use against a quota, or adds up the files of a tree.

use std::path::PathBuf;

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{Error, ErrorKind, Result, Space, Uri};
use alcove_core::units::Size;
use clap::Args;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use serde_json::json;

use super::resource_arg::{Intent, ResourceArg};
use super::transfer::{Entry, EntryKind, Location};
use super::{Format, check_depth};
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{Remote, Root, Symlinks};

/// The number of listings that a walk has in flight at once.
const MAX_CONCURRENT_LISTINGS: usize = 16;

#[derive(Args)]
pub(super) struct DuArgs {
    /// Without it, your Home and each of your team folders
    #[arg(value_parser = ResourceArg::parse)]
    uri: Option<ResourceArg>,
}

/// What one resource takes up, in bytes.
#[derive(Default, Serialize)]
struct Usage {
    uri: String,
    used: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<u64>,
    /// A host tells only what is left, so this is unknown once nothing is.
    #[serde(skip_serializing_if = "Option::is_none")]
    quota: Option<u64>,
    /// The number of folders and files that `used` lacks. Each has been named on stderr.
    #[serde(skip)]
    uncounted: usize,
}

/// Prints a line for the resource, or for each of the caller's Home and team folders.
pub(super) async fn run(endpoint: &Endpoint, args: DuArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?.patient();
    let uris = match &args.uri {
        Some(resource) => vec![
            resource
                .uri_on_host(&remote, Intent::Read)
                .await?
                .to_owned(),
        ],
        None => homes(&remote).await?,
    };

    let mut usages = Vec::new();
    for uri in uris {
        usages.push(measure(&remote, uri).await?);
    }
    match format {
        Format::Text => output::lines(usages.iter().map(Usage::line))?,
        Format::Json => output::json(&json!(usages))?,
    }

    match usages.iter().map(|usage| usage.uncounted).sum() {
        0 => Ok(()),
        count => Err(Error::failed(format!(
            "all was counted but for the {count} named above"
        ))),
    }
}

async fn homes(remote: &Remote) -> Result<Vec<String>> {
    let mut roots = remote.roots().await?;
    roots.retain(Root::is_home);
    if roots.is_empty() {
        return Err(Error::invalid(
            "this host shows you no Home and no team folder: name a resource to add up",
        ));
    }
    Ok(roots.iter().map(Root::uri).collect())
}

async fn measure(remote: &Remote, uri: String) -> Result<Usage> {
    let mut usage = Usage {
        uri,
        ..Usage::default()
    };
    if let Some(Space { used, available }) = space_in_quota(remote, &usage.uri).await? {
        usage.used = used;
        usage.available = Some(available);
        usage.quota = (available > 0).then_some(used.saturating_add(available));
        return Ok(usage);
    }

    let top = Location::OnHost(remote, usage.uri.clone());
    let entry = top.describe().await?;
    match entry.kind {
        EntryKind::Directory => usage.add_tree(remote, &top).await?,
        _ => usage.add_file(&top, &entry),
    }
    Ok(usage)
}

/// Returns the room in the Home or the team's folder whose top `uri` is. Somebody who has only a
/// part of one is not told that.
async fn space_in_quota(remote: &Remote, uri: &str) -> Result<Option<Space>> {
    let parsed = Uri::parse(uri)?;
    if parsed.scheme() != HOME_SCHEME || parsed.segments().next().is_some() {
        return Ok(None);
    }
    match remote.space(uri).await {
        Err(error) if error.is(ErrorKind::Denied) || error.is(ErrorKind::Unsupported) => Ok(None),
        outcome => outcome,
    }
}

impl Usage {
    /// Adds the files below `top`. Links are neither followed nor counted.
    async fn add_tree(&mut self, remote: &Remote, top: &Location<'_>) -> Result<()> {
        let mut unlisted = vec![PathBuf::new()];
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < MAX_CONCURRENT_LISTINGS
                && let Some(folder) = unlisted.pop()
            {
                running.push(async move {
                    let listing = match check_depth(&folder) {
                        Ok(()) => top.join(&folder).list(Symlinks::NoFollow).await,
                        Err(error) => Err(error),
                    };
                    (folder, listing)
                });
            }

            let (folder, entries) = match running.next().await {
                None => return Ok(()),
                Some((folder, Ok(entries))) => (folder, entries),
                Some((folder, Err(error))) if folder.as_os_str().is_empty() => return Err(error),
                Some((folder, Err(error))) => {
                    remote.check_connection(&error).await?;
                    output::warning(format!("cannot list {}: {error}", top.join(&folder)));
                    self.uncounted += 1;
                    continue;
                }
            };
            for entry in entries {
                let path = folder.join(&entry.name);
                match entry.kind {
                    EntryKind::Directory => unlisted.push(path),
                    EntryKind::File => self.add_file(&top.join(&path), &entry),
                    _ => {}
                }
            }
        }
    }

    fn add_file(&mut self, location: &Location, entry: &Entry) {
        match entry.size {
            Some(size) => self.used = self.used.saturating_add(size),
            None => {
                output::warning(format!("the host gives no size for {location}"));
                self.uncounted += 1;
            }
        }
    }

    fn line(&self) -> String {
        let share = match (self.quota, self.available) {
            (Some(quota), _) => {
                let percent = u128::from(self.used) * 100 / u128::from(quota);
                format!("of {} ({percent}%)", Size(quota))
            }
            (None, Some(_)) => "(full)".to_owned(),
            (None, None) => String::new(),
        };
        let used = Size(self.used).to_string();
        format!("{used:>10} {share:<18}  {}", self.uri)
    }
}
