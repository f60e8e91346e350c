//! The command line of `alcovectl`, which is a plain client of the protocol.
//!
//! In this module and those below it, the doc comments on clap's types, variants and fields are
//! the text of `--help`. A note for the reader of the code is therefore a plain comment there.

mod basic;
mod bridge;
mod console;
mod content;
mod du;
mod history;
mod list;
mod mcp;
mod mount;
mod resource_arg;
mod schemes;
mod search;
mod secret;
mod signals;
mod token;
mod transfer;
mod watch;

use std::path::Path;
use std::process::ExitCode;

use alcove_core::resource::{Error, Result};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::basic::{MkdirArgs, RemoveArgs, StatArgs};
use self::content::{CatArgs, PutArgs};
use self::du::DuArgs;
use self::history::{HistoryArgs, RestoreArgs};
use self::list::ListArgs;
use self::mcp::McpArgs;
use self::mount::MountArgs;
use self::search::{FindArgs, GrepArgs};
use self::secret::SecretCommand;
use self::token::TokenCommand;
use self::transfer::{CopyArgs, SyncArgs, TransferArgs};
use self::watch::WatchArgs;
use crate::endpoint::Endpoint;
use crate::output;

/// The most levels of a tree that a command walks. A host's tree may have no end.
const MAX_DEPTH: usize = 512;

/// The text at the end of `--help`.
const EXAMPLES: &str =
    "A resource is a URI or a plain path. A relative path is always of this machine.

Examples:
  alcovectl ls -l .
  alcovectl cat zip:///a.zip/docs/x.txt
  alcovectl grep -i todo home:///notes
  echo hello | alcovectl put mem:///greeting
  alcovectl cp -r ./notes home:///notes
  alcovectl sync --delete --exclude target ./site home:///site
  alcovectl restore home://web/notes --at 10m
  alcovectl mount home:/// ~/alcove
  alcovectl watch -r . --exclude '**/.git/**'";

#[derive(Parser)]
#[command(
    name = "alcovectl",
    version,
    about = "Reaches the resources of an Agent Host Protocol host",
    after_help = EXAMPLES
)]
pub(crate) struct Cli {
    #[command(flatten)]
    endpoint: Endpoint,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List a directory
    Ls(ListArgs),
    /// Print resources
    Cat(CatArgs),
    /// Write stdin, or a local file, to a resource
    Put(PutArgs),
    /// Show what a resource is
    Stat(StatArgs),
    /// Print the lines that match a pattern, as URI:LINE:TEXT
    Grep(GrepArgs),
    /// Print the URI of each file and directory below a directory
    Find(FindArgs),
    /// Show use against the quota, or the size of a tree
    Du(DuArgs),
    /// Make directories, and their parents
    Mkdir(MkdirArgs),
    /// Remove resources
    Rm(RemoveArgs),
    /// Move within one scheme
    Mv(TransferArgs),
    /// Copy, between schemes too
    Cp(CopyArgs),
    /// Make a directory hold what another holds, copying only what differs
    Sync(SyncArgs),
    /// Show the old versions of a file in a Home, or of the files below a directory
    History(HistoryArgs),
    /// Bring back an old version of a file, or a directory as it was at a time
    Restore(RestoreArgs),
    /// Print changes as they happen
    Watch(WatchArgs),
    /// Make resources a directory of this machine, until it is interrupted
    Mount(MountArgs),
    /// List the schemes that you may use, with their operations, and your team folders
    Schemes,
    /// Make, list and revoke tokens that reach less than you do
    #[command(subcommand)]
    Token(TokenCommand),
    /// Set or remove your own credential for a scheme that takes one
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Print a link that signs a browser in to the console, once
    Console,
    /// Send files bridge calls: the one given, or a JSON line each from stdin
    Bridge { call: Option<String> },
    /// Serve the host's resources to a model, as an MCP server on stdio
    Mcp(McpArgs),
    /// Print a shell's completion script
    Completions { shell: Shell },
}

/// How a command prints its result.
#[derive(Clone, Copy)]
enum Format {
    Text,
    Json,
}

/// Refuses to go into a directory that is too far below the top of a walk.
fn check_depth(path: &Path) -> Result<()> {
    if path.iter().count() > MAX_DEPTH {
        return Err(Error::invalid(format!(
            "it is more than {MAX_DEPTH} directories deep"
        )));
    }
    Ok(())
}

impl Cli {
    /// Whether the command handles so many calls or chunks that passing each between threads would
    /// cost more than the work itself.
    pub fn prefers_one_thread(&self) -> bool {
        use Command::{Cat, Cp, Find, Grep, Mcp, Mount, Sync};
        matches!(
            self.command,
            Cat(_) | Cp(_) | Sync(_) | Mcp(_) | Grep(_) | Find(_) | Mount(_)
        )
    }

    /// Runs the command that was given.
    pub async fn run(self) -> Result<ExitCode> {
        let endpoint = self.endpoint;
        let format = if self.json {
            Format::Json
        } else {
            Format::Text
        };

        let done = match self.command {
            Command::Grep(args) => return Ok(search::grep(&endpoint, args, format).await),
            Command::Find(args) => return search::find(&endpoint, args, format).await,
            Command::Ls(args) => list::run(&endpoint, args, format).await,
            Command::Cat(args) => content::cat(&endpoint, args).await,
            Command::Put(args) => content::put(&endpoint, args).await,
            Command::Stat(args) => basic::stat(&endpoint, args, format).await,
            Command::Du(args) => du::run(&endpoint, args, format).await,
            Command::Mkdir(args) => basic::mkdir(&endpoint, args).await,
            Command::Rm(args) => basic::remove(&endpoint, args).await,
            Command::Mv(args) => transfer::rename(&endpoint, args).await,
            Command::Cp(args) => transfer::copy(&endpoint, args).await,
            Command::Sync(args) => transfer::sync(&endpoint, args, format).await,
            Command::History(args) => history::run(&endpoint, args, format).await,
            Command::Restore(args) => history::restore(&endpoint, args, format).await,
            Command::Watch(args) => watch::run(&endpoint, args, format).await,
            Command::Mount(args) => mount::run(endpoint, args, format).await,
            Command::Schemes => schemes::run(&endpoint, format).await,
            Command::Token(command) => token::run(&endpoint, command, format).await,
            Command::Secret(command) => secret::run(&endpoint, command, format).await,
            Command::Console => console::run(&endpoint, format).await,
            Command::Bridge { call } => bridge::run(&endpoint, call).await,
            Command::Mcp(args) => mcp::run(endpoint, args).await,
            Command::Completions { shell } => output::completions(shell, Self::command()),
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}
