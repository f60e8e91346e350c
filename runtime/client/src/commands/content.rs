//! `alcovectl cat` and `alcovectl put`, which pass content between a resource and a pipe or a file.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use ahp_types::commands::ResourceWriteMode;
use alcove_core::resource::{Attributes, Condition, Result};
use clap::Args;
use futures_util::TryStreamExt;
use serde_json::Value;

use super::resource_arg::{Intent, ResourceArg};
use crate::endpoint::Endpoint;
use crate::local::Source;
use crate::output;
use crate::remote::{Remote, WriteOptions};

#[derive(Args)]
pub(super) struct CatArgs {
    #[arg(required = true, value_name = "URI", value_parser = ResourceArg::parse)]
    uris: Vec<ResourceArg>,
}

/// Prints the bytes of each resource, and stops at the first that cannot be read.
pub(super) async fn cat(endpoint: &Endpoint, args: CatArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    for resource in &args.uris {
        let uri = resource.uri_on_host(&remote, Intent::Read).await?;
        let size = size_if_it_matters(&remote, uri).await;
        let mut source = Source::from(remote.fetch(uri, size).await?);

        // A bar would be drawn in the middle of what goes to the same terminal.
        if !remote.is_small(source.size) && !io::stdout().is_terminal() {
            let progress = output::byte_progress(source.size);
            source = source.counted_in(&progress);
        }
        while let Some(chunk) = source.body.try_next().await? {
            output::bytes(&chunk)?;
        }
    }
    Ok(())
}

/// Returns a resource's size, if the host tells it and has more than one way to send the resource.
async fn size_if_it_matters(remote: &Remote, uri: &str) -> Option<u64> {
    if !remote.has_transfers(uri) {
        return None;
    }
    remote.resolve(uri).await.ok()?["size"].as_u64()
}

#[derive(Args)]
pub(super) struct PutArgs {
    #[arg(value_parser = ResourceArg::parse)]
    uri: ResourceArg,
    /// A file of this machine [default: stdin]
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

impl PutArgs {
    /// Returns the condition of the upload that does what the flags ask, if an upload can.
    fn upload_condition(&self) -> Option<Condition> {
        match &self.if_match {
            _ if self.append => None,
            Some(_) if self.create_only => None,
            Some(etag) => Some(Condition::Matches(etag.clone())),
            None if self.create_only => Some(Condition::Absent),
            None => Some(Condition::Any),
        }
    }
}

/// Writes stdin, or a local file, to a resource.
pub(super) async fn put(endpoint: &Endpoint, args: PutArgs) -> Result<()> {
    let remote = endpoint.connect().await?;
    let uri = args.uri.uri_on_host(&remote, Intent::Write).await?;
    let source = Source::open_input(args.file.as_deref())?;

    if !remote.is_small(source.size)
        && let Some(condition) = args.upload_condition()
    {
        let progress = output::byte_progress(source.size);
        let source = source.counted_in(&progress);
        let upload = source.into_upload(condition, Attributes::new());
        return remote.upload(uri, upload).await;
    }

    let mode = if args.append {
        ResourceWriteMode::Append
    } else {
        ResourceWriteMode::Truncate
    };
    let options = WriteOptions {
        create_only: Some(args.create_only),
        if_match: args.if_match.map(Value::String),
        ..WriteOptions::mode(mode)
    };
    let data = remote.gather(uri, source.body, source.size).await?;
    remote.write(uri, &data, &options).await
}
