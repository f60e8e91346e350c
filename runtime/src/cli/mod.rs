//! The `alcove` command, which runs the daemon and manages its providers and people.
//!
//! This module is public only for the binary, and is no stable API.
//!
//! Here and in the modules below, clap turns the doc comments of an argument type into `--help`
//! text. A note for the reader of the code is therefore a plain `//` comment on those types.

mod config;
mod control;
mod descriptors;
mod endpoint;
mod homes;
mod init;
mod listener;
mod log;
mod memory;
mod people;
mod provider;
mod serve;
mod shell;
mod socket;
mod tls;
mod token;
mod usage;

use std::process::ExitCode;

use alcove_client::suite::{self, Subject};
use alcove_client::{output, run};
use alcove_core::resource::{Error, Result};
use alcove_storage::access::Table;
use clap::{CommandFactory, Parser, Subcommand};
use serde_json::json;

pub use self::memory::Allocator;

/// The text at the end of `alcove --help`.
const EXAMPLES: &str = "Examples:
  alcove serve --plugin builtin:mem
  alcove provider new notes

For a team:
  alcove init
  alcove user add ana --token
  alcove team member add web ana
  alcove serve

Resources are reached with alcovectl.";

// The whole command line.
#[derive(Parser)]
#[command(
    name = "alcove",
    version,
    about = "Serves resources by URI over the Agent Host Protocol",
    after_help = EXAMPLES
)]
struct Alcove {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a config and a users file for a team
    Init(init::Init),
    /// Run the daemon
    Serve(serve::Serve),
    /// Write, check, ship and install providers
    #[command(subcommand)]
    Provider(provider::Command),
    /// Manage the people who may sign in
    #[command(subcommand)]
    User(people::UserCommand),
    /// Manage teams and their members
    #[command(subcommand)]
    Team(people::TeamCommand),
    /// Manage projects
    #[command(subcommand)]
    Project(people::Command<people::NewTitled>),
    /// Manage roles
    #[command(subcommand)]
    Role(people::Command<people::NewRole>),
    /// List the pools that were charged, or show one
    Usage(usage::Usage),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Run the behaviour suite against a host, for this project's own tests
    #[command(hide = true)]
    Suite {
        url: String,
        root: String,
        #[arg(long)]
        record: Option<String>,
    },
    /// The child process that compiles a component
    #[command(hide = true)]
    Compile { memory: u64, seconds: u64 },
}

/// Parses the process's arguments and runs the command that they name.
pub fn alcove() -> ExitCode {
    match Alcove::parse().command {
        // The compiler's child process needs neither an async runtime nor a log.
        Command::Compile { memory, seconds } => alcove_sandbox::compile_for_parent(memory, seconds),
        command @ Command::Serve(_) => {
            descriptors::make_room();
            run("alcove", command.run())
        }
        command => run("alcove", command.run()),
    }
}

impl Command {
    async fn run(self) -> Result<()> {
        // The daemon starts its own log, in the format that its flags choose.
        if !matches!(self, Self::Serve(_)) {
            log::start_for_command()?;
        }

        match self {
            Self::Init(init) => init.run(),
            Self::Serve(serve) => serve.run().await,
            Self::Provider(command) => command.run().await,
            Self::User(command) => command.run().await,
            Self::Team(command) => command.run().await,
            Self::Project(command) => command.run(Table::Project).await,
            Self::Role(command) => command.run(Table::Role).await,
            Self::Usage(usage) => usage.run().await,
            Self::Completions { shell } => output::completions(shell, Alcove::command()),
            Self::Suite { url, root, record } => run_suite(&url, root, record.as_deref()).await,
            // `alcove` runs this one itself, before there is a runtime.
            Self::Compile { .. } => Ok(()),
        }
    }
}

/// Runs the behaviour suite under `root` on the host at `url`, and prints the verdicts as JSON.
///
/// `record` is the JSON of a valid record, and is given only for a scheme of records.
async fn run_suite(url: &str, root: String, record: Option<&str>) -> Result<()> {
    let record = record
        .map(serde_json::from_str)
        .transpose()
        .map_err(|error| Error::invalid(&error).with_source(error))?;
    let subject = Subject {
        root,
        is_records: record.is_some(),
        record,
        ..Subject::default()
    };

    let verdicts = suite::run(url, subject).await?;
    output::json(&json!(verdicts))
}
