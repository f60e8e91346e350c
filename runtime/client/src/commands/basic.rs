//! The commands that send one request for each resource: `stat`, `mkdir` and `rm`.

use alcove_core::resource::Result;
use clap::Args;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{DeleteMode, Symlinks};

#[derive(Args)]
pub(super) struct StatArgs {
    #[arg(value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// Show a link itself
    #[arg(long)]
    no_follow: bool,
}

/// Prints every field of a resource's metadata.
pub(super) async fn stat(endpoint: &Endpoint, args: StatArgs, format: Format) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = args.uri.uri_on_host(&remote, Intent::Read).await?;

    let symlinks = if args.no_follow {
        Symlinks::NoFollow
    } else {
        Symlinks::Follow
    };
    let metadata = remote.resolve_with(uri, symlinks).await?;
    match format {
        Format::Text => output::fields(&metadata),
        Format::Json => output::json(&metadata),
    }
}

#[derive(Args)]
pub(super) struct MkdirArgs {
    #[arg(required = true, value_name = "URI", value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
    // This asks for what it does anyway, and people type it from habit.
    #[arg(short, long, hide = true)]
    parents: bool,
}

/// Makes each directory, and stops at the first that cannot be made.
pub(super) async fn mkdir(endpoint: &Endpoint, args: MkdirArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    for resource in &args.uris {
        let uri = resource.uri_on_host(&remote, Intent::Write).await?;
        remote.mkdir(uri).await?;
    }
    Ok(())
}

#[derive(Args)]
pub(super) struct RemoveArgs {
    #[arg(required = true, value_name = "URI", value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
    /// Remove a directory with all that is in it
    #[arg(short, long, short_alias = 'R')]
    recursive: bool,
}

/// Removes each resource, and stops at the first that cannot be removed.
pub(super) async fn remove(endpoint: &Endpoint, args: RemoveArgs) -> Result<()> {
    let mode = if args.recursive {
        DeleteMode::Recursive
    } else {
        DeleteMode::NonRecursive
    };

    let remote = endpoint.connect().await?;
    for resource in &args.uris {
        let uri = resource.uri_on_host(&remote, Intent::Write).await?;
        remote.delete(uri, mode).await?;
    }
    Ok(())
}
