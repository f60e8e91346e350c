//! `alcovectl du`, which shows use against a quota, or adds up the files of a tree.

use alcove_core::access::HOME_SCHEME;
use alcove_core::resource::{Error, ErrorKind, Result, Space, Uri};
use alcove_core::units::Size;
use alcove_search::{Query, Target, TargetKind};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use super::search::{self, Outcome};
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{Remote, Root};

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
    /// Whether `used` lacks something, which has been named on stderr.
    #[serde(skip)]
    is_incomplete: bool,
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

    if usages.iter().any(|usage| usage.is_incomplete) {
        return Err(Error::failed("all was counted but for what is named above"));
    }
    Ok(())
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

    let target = Target {
        include_ignored: true,
        ..Target::new(TargetKind::FileSizes, &usage.uri)
    };
    let query = Query {
        targets: vec![target],
        ..Query::default()
    };
    let (outcome, totals) = search::run(remote, query, |_| Ok(())).await?;
    usage.used = totals.bytes;
    usage.is_incomplete = outcome == Outcome::Incomplete;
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
