//! The commands that send one request for each resource: `cat`, `put`, `stat`, `mkdir` and `rm`.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{Error, Result};
use clap::Args;
use serde_json::Value;

use super::Format;
use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{DeleteMode, Symlinks, WriteOptions};

#[derive(Args)]
pub(super) struct CatArgs {
    #[arg(required = true, value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
}

/// Prints the bytes of each resource, and stops at the first that cannot be read.
pub(super) async fn cat(endpoint: &Endpoint, args: CatArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    for resource in &args.uris {
        let uri = resource.uri_on_host(&remote, Intent::Read).await?;
        let content = remote.read(uri).await?;
        output::bytes(&content.data)?;
    }
    Ok(())
}

#[derive(Args)]
pub(super) struct PutArgs {
    #[arg(value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    file: Option<PathBuf>,
    /// Add to its end
    #[arg(long)]
    append: bool,
    /// Fail if anything is there
    #[arg(long)]
    create_only: bool,
    /// Fail unless it has this etag
    #[arg(long, value_name = "ETAG")]
    if_match: Option<String>,
}

/// Writes stdin, or a local file, to a resource.
pub(super) async fn put(endpoint: &Endpoint, args: PutArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = args.uri.uri_on_host(&remote, Intent::Write).await?;
    let data = read_input(args.file.as_deref())?;

    let mode = if args.append {
        ResourceWriteMode::Append
    } else {
        ResourceWriteMode::Truncate
    };
    let options = WriteOptions {
        mode: Some(mode),
        create_only: Some(args.create_only),
        if_match: args.if_match.map(Value::String),
        ..WriteOptions::default()
    };
    remote.write(uri, &data, &options).await
}

/// Reads all of `file`, or all of stdin if there is no file or its name is `-`.
fn read_input(file: Option<&Path>) -> Result<Vec<u8>> {
    if let Some(file) = file
        && file != "-"
    {
        return fs::read(file).map_err(Error::at(file));
    }

    let mut data = Vec::new();
    io::stdin()
        .read_to_end(&mut data)
        .map_err(|error| Error::io("stdin", error))?;
    Ok(data)
}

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
    #[arg(required = true, value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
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
    #[arg(required = true, value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
    /// Directories too
    #[arg(short, long)]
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
