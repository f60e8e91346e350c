//! `alcovectl sync`: its arguments, and what it checks before it changes anything.

use alcove_core::access::HOME_SCHEME;
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Filter, Operation, Reason, Result, Uri};
use clap::Args;

use super::entry::EntryKind;
use super::location::Location;
use super::tree::{self, SyncOptions, Target};
use crate::commands::Format;
use crate::commands::resource_arg::{ResourceArg, host_may_see_same_file};
use crate::endpoint::Endpoint;
use crate::local::DraftCleanup;
use crate::output;
use crate::remote::Remote;

#[derive(Args)]
pub(in crate::commands) struct SyncArgs {
    /// A directory: a URI, or a path of this machine
    #[arg(value_parser = ResourceArg::parse)]
    from: ResourceArg,
    /// The directory that is to hold what FROM holds
    #[arg(value_parser = ResourceArg::parse)]
    to: ResourceArg,
    /// Remove what FROM lacks, unless anything failed or was left out
    #[arg(long)]
    delete: bool,
    /// Print what would be done, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Neither copy nor remove the paths that match from the top, such as '**/.git'
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

/// Makes one directory hold what another holds.
pub(in crate::commands) async fn sync(
    endpoint: &Endpoint,
    args: SyncArgs,
    format: Format,
) -> Result<()> {
    // It would match nothing, and `--delete` would remove what it was meant to keep.
    if let Some(glob) = args.exclude.iter().find(|glob| glob.starts_with('/')) {
        return Err(Error::invalid(format!(
            "--exclude {glob} begins with /: write the path from the top of FROM, such as a/b"
        )));
    }
    let options = SyncOptions {
        delete: args.delete,
        dry_run: args.dry_run,
        filter: Filter::new(&[], &args.exclude)?,
        has_excludes: !args.exclude.is_empty(),
        format,
    };
    let remote = if args.from.is_path && args.to.is_path {
        None
    } else {
        Some(endpoint.connect().await?.patient())
    };
    let from = locate(&args.from, remote.as_ref())?;
    let to = locate(&args.to, remote.as_ref())?;

    if from.describe().await?.kind != EntryKind::Directory {
        let message = format!("{from} is not a directory: copy a file with cp");
        return Err(Error::invalid(message).with_reason(Reason::NotDirectory));
    }
    let target = match Error::optional(to.describe().await)? {
        Some(entry) if entry.kind == EntryKind::Directory => Target::Directory,
        _ if to.exists().await => {
            let message = format!("{to} is not a directory");
            return Err(Error::invalid(message).with_reason(Reason::NotDirectory));
        }
        _ => Target::Absent,
    };
    if overlap(&from, &to).await? {
        return Err(Error::invalid(format!(
            "{from} and {to} overlap: neither may be inside the other"
        )));
    }

    // A dry run is still of use with a read-only scheme, since it shows what differs.
    if !args.dry_run {
        check_writable(&to)?;
    }
    if !to.keeps_attributes() {
        output::warning(format!(
            "{to} cannot keep times or executable bits, so files are compared by their content"
        ));
    }
    let _cleanup = args.to.is_path.then(DraftCleanup::install).transpose()?;
    tree::sync(from, to, target, options).await
}

fn locate<'a>(resource: &ResourceArg, remote: Option<&'a Remote>) -> Result<Location<'a>> {
    let Some(remote) = remote.filter(|_| !resource.is_path) else {
        return Ok(Location::Local(resource.local_path()?));
    };
    let uri = &resource.uri;
    if Uri::parse(uri)?.query().is_some() {
        return Err(Error::invalid(format!(
            "{uri} has a query, so no name can be added to it: write ? in a name as %3F"
        )));
    }
    Ok(Location::OnHost(remote, uri.clone()))
}

/// Refuses a scheme that has no put, which would otherwise refuse each file in turn.
fn check_writable(location: &Location<'_>) -> Result<()> {
    let Location::OnHost(remote, uri) = location else {
        return Ok(());
    };
    let uri = Uri::parse(uri)?;
    if !remote.has_operation(uri.scheme(), Operation::Put) {
        return Err(Error::no_such_operation(uri.scheme(), Operation::Put));
    }
    Ok(())
}

/// Whether the two are one directory, or one is inside the other.
async fn overlap(from: &Location<'_>, to: &Location<'_>) -> Result<bool> {
    let first = canonical_uri(from).await?;
    let second = canonical_uri(to).await?;
    if !names_overlap(&first, &second) {
        return Ok(false);
    }

    // A path of this machine and the same path on another are two directories.
    match (from.remote(), to.remote()) {
        (Some(remote), None) | (None, Some(remote)) if !remote.shares_our_filesystem() => {
            let inner = first.as_path().max(second.as_path());
            Ok(host_may_see_same_file(remote, inner).await)
        }
        _ => Ok(true),
    }
}

/// Whether two URIs may name one directory, or one inside the other.
fn names_overlap(first: &Uri, second: &Uri) -> bool {
    if first.scheme() != HOME_SCHEME || second.scheme() != HOME_SCHEME {
        // An authority counts as the first name of a path, so `mem://a` is `mem:///a`.
        return first.overlaps(second);
    }
    let mut pairs = first.segments().zip(second.segments());
    may_be_same_team(first.authority(), second.authority()) && pairs.all(|(a, b)| a == b)
}

/// `web` is `web@acme` to a person whose account is `acme`, and only the host knows the account.
fn may_be_same_team(first: &str, second: &str) -> bool {
    match (first.split_once('@'), second.split_once('@')) {
        (Some((name, _)), None) => name == second,
        (None, Some((name, _))) => name == first,
        _ => first == second,
    }
}

/// Returns the URI of a location, with the links resolved in as much of it as exists.
async fn canonical_uri(location: &Location<'_>) -> Result<Uri> {
    let (remote, uri) = match location {
        Location::Local(path) => return Ok(Uri::of_file(&real_path(path))),
        Location::OnHost(remote, uri) => (remote, Uri::parse(uri)?),
    };

    let text = uri.to_string();
    let slashes = text.rmatch_indices('/').map(|(index, _)| index);
    for end in std::iter::once(text.len()).chain(slashes) {
        let (ancestor, rest) = text.split_at(end);
        if ancestor.ends_with('/') {
            break;
        }
        if let Ok(metadata) = remote.resolve(ancestor).await
            && let Some(canonical) = metadata["uri"].as_str()
        {
            return Uri::parse(&format!("{canonical}{rest}"));
        }
    }
    Ok(uri)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_team_may_be_named_with_or_without_its_account() {
        let overlap = |a, b| names_overlap(&Uri::parse(a).unwrap(), &Uri::parse(b).unwrap());

        assert!(overlap("home://web/t/u", "home://web@acme/t"));
        assert!(overlap("home://web@acme", "home://web/t"));
        assert!(!overlap("home://web/u", "home://web@acme/t"));
        assert!(!overlap("home://web@other/t", "home://web@acme/t"));
    }
}
