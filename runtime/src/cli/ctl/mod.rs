//! `alcovectl`, a plain client of the protocol.

mod bridge;
mod copy;
mod endpoint;
mod listing;
mod mcp;
mod tools;

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use self::endpoint::Endpoint;
use super::output;
use super::remote::Remote;
use crate::resource::{Error, Result, Uri, real_path};

#[derive(Parser)]
#[command(name = "alcovectl", version, about = "Reaches the resources of an Agent Host Protocol host", after_help = EXAMPLES)]
pub(super) struct Ctl {
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "A resource is a URI or a plain path.

Examples:
  alcovectl ls -l .
  alcovectl cat zip:///a.zip/docs/x.txt
  echo hello | alcovectl put mem:///greeting
  alcovectl cp -r ./notes home:///notes
  alcovectl watch -r . --exclude '**/.git/**'";

#[derive(Subcommand)]
enum Command {
    /// List a directory
    Ls {
        #[arg(default_value = ".", value_parser = resource)]
        uri: String,
        /// With sizes and times
        #[arg(short)]
        long: bool,
    },
    /// Print resources
    Cat {
        #[arg(required = true, value_parser = resource)]
        uris: Vec<String>,
    },
    /// Write stdin, or a local file, to a resource
    Put {
        #[arg(value_parser = resource)]
        uri: String,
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
    },
    /// Show what a resource is
    Stat {
        #[arg(value_parser = resource)]
        uri: String,
        /// Show a link itself
        #[arg(long)]
        no_follow: bool,
    },
    /// Make directories, and their parents
    Mkdir {
        #[arg(required = true, value_parser = resource)]
        uris: Vec<String>,
    },
    /// Remove resources
    Rm {
        #[arg(required = true, value_parser = resource)]
        uris: Vec<String>,
        /// Directories too
        #[arg(short, long)]
        recursive: bool,
    },
    /// Move within one scheme; a destination that ends in / is the directory to move into
    Mv(copy::Ends),
    /// Copy, between schemes too; a destination that ends in / is the directory to copy into
    Cp {
        #[command(flatten)]
        ends: copy::Ends,
        /// Directories too
        #[arg(short, long)]
        recursive: bool,
    },
    /// Print changes as they happen
    Watch {
        #[arg(default_value = ".", value_parser = resource)]
        uri: String,
        /// At any depth
        #[arg(short, long)]
        recursive: bool,
        /// Report only paths that match
        #[arg(long, value_name = "GLOB")]
        include: Vec<String>,
        /// Report no path that matches
        #[arg(long, value_name = "GLOB")]
        exclude: Vec<String>,
    },
    /// List the schemes and their operations
    Schemes,
    /// Send files bridge calls: the one given, or a JSON line each from stdin
    Bridge { call: Option<String> },
    /// Serve the host's resources to a model, as an MCP server on stdio
    Mcp {
        /// Offer the tools that write and delete too
        #[arg(long)]
        write: bool,
    },
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// A URI as it is, or a plain path as a URI. `./a:b` is a path.
fn resource(text: &str) -> Result<String> {
    if text.split_once(':').is_some_and(|(scheme, _)| Uri::is_scheme(scheme)) {
        return Ok(text.to_owned());
    }
    let mut path = std::path::absolute(text).map_err(Error::at(Path::new(text)))?;
    // After a link, `..` leads elsewhere on the disk than it does in a URI.
    if let Some(upward) = path.ancestors().find(|ancestor| ancestor.ends_with("..")) {
        let mut real = real_path(upward);
        real.extend(path.iter().skip(upward.iter().count()));
        real.extend(text.ends_with('/').then_some(""));
        path = real;
    }
    Ok(format!("file://{}", Uri::encode_path(path.as_os_str().as_encoded_bytes())))
}

fn input(file: Option<&Path>) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    match file.filter(|file| *file != "-") {
        Some(file) => std::fs::read(file).map_err(Error::at(file)),
        None => std::io::stdin().read_to_end(&mut data).map(|_| data).map_err(|error| Error::io("stdin", error)),
    }
}

impl Ctl {
    pub async fn run(self) -> Result<()> {
        let (connect, as_json) = (async || self.endpoint.connect().await, self.json);
        match &self.command {
            Command::Ls { uri, long } => listing::list(&connect().await?, uri, *long, as_json).await,
            Command::Cat { uris } => {
                each(&connect().await?, uris, async |remote, uri| output::bytes(&remote.read(uri).await?.data)).await
            }
            Command::Put { uri, file, append, create_only, if_match } => {
                let mut options =
                    json!({ "mode": if *append { "append" } else { "truncate" }, "createOnly": create_only });
                if_match.iter().for_each(|etag| options["ifMatch"] = etag.as_str().into());
                connect().await?.write(uri, &input(file.as_deref())?, options).await
            }
            Command::Stat { uri, no_follow } => {
                let found = connect()
                    .await?
                    .call("resourceResolve", json!({ "uri": uri, "followSymlinks": !no_follow }))
                    .await?;
                if as_json { output::json(&found) } else { output::fields(&found) }
            }
            Command::Mkdir { uris } => each(&connect().await?, uris, async |remote, uri| remote.mkdir(uri).await).await,
            Command::Rm { uris, recursive } => {
                each(&connect().await?, uris, async |remote, uri| remote.delete(uri, *recursive).await).await
            }
            Command::Mv(ends) => ends.rename(&connect().await?).await,
            Command::Cp { ends, recursive } => ends.copy(&connect().await?, *recursive).await,
            Command::Watch { uri, recursive, include, exclude } => {
                let params = json!({ "uri": uri, "recursive": recursive, "includes": { "items": include }, "excludes": { "items": exclude } });
                listing::watch(&connect().await?, params, as_json).await
            }
            Command::Schemes => listing::schemes(&connect().await?, as_json),
            Command::Bridge { call } => bridge::run(&self.endpoint, call.clone()).await,
            Command::Mcp { write } => mcp::serve(self.endpoint.clone(), *write).await,
            Command::Completions { shell } => output::completions(*shell, Self::command()),
        }
    }
}

async fn each(remote: &Remote, uris: &[String], act: impl AsyncFn(&Remote, &str) -> Result<()>) -> Result<()> {
    for uri in uris {
        act(remote, uri).await?;
    }
    Ok(())
}
