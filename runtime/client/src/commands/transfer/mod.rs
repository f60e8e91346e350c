//! `alcovectl mv`, `alcovectl cp` and `alcovectl sync`.
//!
//! The protocol moves and copies only within a scheme. Where the host cannot make a copy, the
//! bytes pass through this program.

mod entry;
mod location;
mod sync;
mod tree;

use alcove_core::resource::{Error, ErrorKind, Reason, Result, TransferKind, Uri};
use clap::Args;

use self::entry::EntryKind;
use self::location::Location;
pub(super) use self::sync::{SyncArgs, sync};
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::local::DraftCleanup;
use crate::output;
use crate::remote::{IfExists, Remote, Symlinks};
use crate::uri::as_directory;

// The arguments of `mv`, which `cp` has too.
#[derive(Args)]
pub(super) struct TransferArgs {
    #[arg(value_name = "FROM", value_parser = ResourceArg::parse)]
    source: ResourceArg,
    /// The new name, or with / at its end the directory to put it in
    #[arg(value_name = "TO", value_parser = ResourceArg::parse)]
    destination: ResourceArg,
    /// Fail if TO already exists
    #[arg(short, long)]
    no_clobber: bool,
}

#[derive(Args)]
pub(super) struct CopyArgs {
    #[command(flatten)]
    transfer: TransferArgs,
    /// Copy a directory with all that is in it
    #[arg(short, long, short_alias = 'R')]
    recursive: bool,
}

/// A move or a copy, with the full name of its destination.
struct Transfer {
    source: ResourceArg,
    destination: ResourceArg,
    if_exists: IfExists,
}

impl Transfer {
    /// A destination that ends in `/` is a directory, so the source's name is added to it.
    fn new(args: TransferArgs) -> Self {
        let source = args.source;
        let mut destination = args.destination;
        if destination.uri.ends_with('/')
            && let Some((_, name)) = source.uri.trim_end_matches('/').rsplit_once('/')
            && !matches!(name, "." | "..")
        {
            destination.uri = as_directory(&destination.uri) + name;
        }

        let if_exists = if args.no_clobber {
            IfExists::Fail
        } else {
            IfExists::Replace
        };
        Self {
            source,
            destination,
            if_exists,
        }
    }
}

/// Moves a resource within its scheme.
pub(super) async fn rename(endpoint: &Endpoint, args: TransferArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    let Transfer {
        source,
        destination,
        if_exists,
    } = Transfer::new(args);

    let from = source.uri_on_host(&remote, Intent::Write).await?;
    let to = destination.uri_on_host(&remote, Intent::Write).await?;
    remote
        .transfer(TransferKind::Move, from, to, if_exists)
        .await
}

/// Copies a resource: on the host if it can, and otherwise through this program.
pub(super) async fn copy(endpoint: &Endpoint, args: CopyArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    let transfer = Transfer::new(args.transfer);
    let patient = remote.patient();
    let from = locate(&transfer.source, &patient)?;
    let to = locate(&transfer.destination, &patient)?;

    let source = from.describe().await?;
    let is_directory = source.kind == EntryKind::Directory;
    if is_directory && !args.recursive {
        let message = format!("{from} is a directory: copy it with -r");
        return Err(Error::invalid(message).with_reason(Reason::IsDirectory));
    }

    if try_copy_on_host(&remote, &transfer).await? {
        return Ok(());
    }

    if transfer.if_exists == IfExists::Fail && to.exists().await {
        return Err(Error::exists(format!("{to} already exists")));
    }
    let is_to_local = to.local_path().is_some();
    let _cleanup = is_to_local.then(DraftCleanup::install).transpose()?;
    if is_directory {
        return tree::copy(from, to, transfer.if_exists).await;
    }

    let content = from.open(source.size, Symlinks::Follow).await?;
    let progress = output::byte_progress(content.size);
    let content = content.counted_in(&progress);
    to.write_copy(&from, content, transfer.if_exists).await
}

/// Returns a local location for a relative path, and one on the host for anything else.
fn locate<'a>(resource: &ResourceArg, remote: &'a Remote) -> Result<Location<'a>> {
    if resource.is_relative {
        Ok(Location::Local(resource.local_path()?))
    } else {
        Ok(Location::OnHost(remote, resource.uri.clone()))
    }
}

/// Asks the host to make the copy, which keeps modes and links and has no limit on size.
///
/// Returns `false` if the host made no copy but this program may still make one.
async fn try_copy_on_host(remote: &Remote, transfer: &Transfer) -> Result<bool> {
    let Transfer {
        source,
        destination,
        if_exists,
    } = transfer;

    let from = Uri::parse(&source.uri)?;
    let to = Uri::parse(&destination.uri)?;
    if from.scheme() != to.scheme() || from.authority() != to.authority() {
        return Ok(false);
    }
    let Ok(from) = source.uri_on_host(remote, Intent::Read).await else {
        return Ok(false);
    };
    let Ok(to) = destination.uri_on_host(remote, Intent::Write).await else {
        return Ok(false);
    };

    let copying = remote.transfer(TransferKind::Copy, from, to, *if_exists);
    let Err(error) = copying.await else {
        return Ok(true);
    };
    if error.is(ErrorKind::Unsupported) {
        return Ok(false);
    }

    // A person needs no grant from the host to copy their own local files.
    if error.is(ErrorKind::Denied) && (source.is_relative || destination.is_relative) {
        let lacks_grant = lacks_copy_grant(remote, from).await
            || (remote.has_path_rules(to) && lacks_copy_grant(remote, to).await);
        if lacks_grant {
            return Ok(false);
        }
    }
    Err(error)
}

/// Whether the caller has no grant to copy `uri`.
///
/// It tries to copy the resource onto itself. That changes nothing, and the host denies it only
/// for want of the grant.
async fn lacks_copy_grant(remote: &Remote, uri: &str) -> bool {
    let probe = remote.transfer(TransferKind::Copy, uri, uri, IfExists::Fail);
    probe.await.is_err_and(|error| error.is(ErrorKind::Denied))
}
