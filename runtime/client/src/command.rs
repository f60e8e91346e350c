//! `alcovectl`, a plain client of the protocol.

use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

use crate::endpoint::Endpoint;
use crate::remote::Remote;
use crate::resource_arg::{Purpose, Resource};
use crate::{bridge, copy, listing, mcp, output};
use alcove_core::resource::{Error, Result};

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

const EXAMPLES: &str =
    "A resource is a URI or a plain path. A relative path is always of this machine.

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
        #[arg(default_value = ".", value_parser = Resource::parse)]
        uri: Resource,
        /// With sizes and times
        #[arg(short)]
        long: bool,
    },
    /// Print resources
    Cat {
        #[arg(required = true, value_parser = Resource::parse)]
        uris: Vec<Resource>,
    },
    /// Write stdin, or a local file, to a resource
    Put {
        #[arg(value_parser = Resource::parse)]
        uri: Resource,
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
        #[arg(value_parser = Resource::parse)]
        uri: Resource,
        /// Show a link itself
        #[arg(long)]
        no_follow: bool,
    },
    /// Make directories, and their parents
    Mkdir {
        #[arg(required = true, value_parser = Resource::parse)]
        uris: Vec<Resource>,
    },
    /// Remove resources
    Rm {
        #[arg(required = true, value_parser = Resource::parse)]
        uris: Vec<Resource>,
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
        #[arg(default_value = ".", value_parser = Resource::parse)]
        uri: Resource,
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

fn input(file: Option<&Path>) -> Result<Vec<u8>> {
    let mut data = Vec::new();
    match file.filter(|file| *file != "-") {
        Some(file) => std::fs::read(file).map_err(Error::at(file)),
        None => std::io::stdin()
            .read_to_end(&mut data)
            .map(|_| data)
            .map_err(|error| Error::io("stdin", error)),
    }
}

impl Ctl {
    pub async fn run(self) -> Result<()> {
        let as_json = self.json;
        match &self.command {
            Command::Ls { uri, long } => {
                self.on(uri, Purpose::Read, async |remote, uri| {
                    listing::list(remote, uri, *long, as_json).await
                })
                .await
            }
            Command::Cat { uris } => {
                self.on_each(uris, Purpose::Read, async |remote, uri| {
                    output::bytes(&remote.read(uri).await?.data)
                })
                .await
            }
            Command::Put {
                uri,
                file,
                append,
                create_only,
                if_match,
            } => {
                let mut options = json!({ "mode": if *append { "append" } else { "truncate" }, "createOnly": create_only });
                if let Some(etag) = if_match {
                    options["ifMatch"] = etag.as_str().into();
                }
                let put = async |remote: &Remote, uri: &str| {
                    remote
                        .write(uri, &input(file.as_deref())?, options.clone())
                        .await
                };
                self.on(uri, Purpose::Change, put).await
            }
            Command::Stat { uri, no_follow } => {
                let stat = async |remote: &Remote, uri: &str| {
                    let params = json!({ "uri": uri, "followSymlinks": !no_follow });
                    let found = remote.call("resourceResolve", params).await?;
                    if as_json {
                        output::json(&found)
                    } else {
                        output::fields(&found)
                    }
                };
                self.on(uri, Purpose::Read, stat).await
            }
            Command::Mkdir { uris } => {
                self.on_each(uris, Purpose::Change, async |remote, uri| {
                    remote.mkdir(uri).await
                })
                .await
            }
            Command::Rm { uris, recursive } => {
                self.on_each(uris, Purpose::Change, async |remote, uri| {
                    remote.delete(uri, *recursive).await
                })
                .await
            }
            Command::Mv(ends) => ends.rename(&self.endpoint.connect().await?).await,
            Command::Cp { ends, recursive } => ends.copy(&self.endpoint, *recursive).await,
            Command::Watch {
                uri,
                recursive,
                include,
                exclude,
            } => {
                let watch = async |remote: &Remote, uri: &str| {
                    let params = json!({
                        "uri": uri,
                        "recursive": recursive,
                        "includes": { "items": include },
                        "excludes": { "items": exclude },
                    });
                    listing::watch(remote, params, as_json).await
                };
                self.on(uri, Purpose::Read, watch).await
            }
            Command::Schemes => listing::schemes(&self.endpoint.connect().await?, as_json),
            Command::Bridge { call } => bridge::run(&self.endpoint, call.clone()).await,
            Command::Mcp { write } => mcp::serve(self.endpoint.clone(), *write).await,
            Command::Completions { shell } => output::completions(*shell, Self::command()),
        }
    }

    async fn on(
        &self,
        resource: &Resource,
        purpose: Purpose,
        act: impl AsyncFn(&Remote, &str) -> Result<()>,
    ) -> Result<()> {
        self.on_each(std::slice::from_ref(resource), purpose, act)
            .await
    }

    async fn on_each(
        &self,
        resources: &[Resource],
        purpose: Purpose,
        act: impl AsyncFn(&Remote, &str) -> Result<()>,
    ) -> Result<()> {
        let remote = self.endpoint.connect().await?;
        for resource in resources {
            act(&remote, resource.on_host(&remote, purpose).await?).await?;
        }
        Ok(())
    }
}
