//! The two commands. This is public only for the binaries, and is no stable API.

mod config;
mod homes;
mod listener;
mod log;
mod memory;
mod people;
mod provider;
mod serve;
mod token;
mod usage;

use std::process::ExitCode;

use alcove_client::{output, run, suite};
use clap::{CommandFactory, Parser, Subcommand};

pub use self::memory::Allocator;
use alcove_core::resource::Error;
use alcove_storage::access::Table;

#[derive(Parser)]
#[command(name = "alcove", version, about = "Serves resources by URI over the Agent Host Protocol", after_help = EXAMPLES)]
struct Alcove {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  alcove serve --plugin builtin:mem
  alcove provider new notes
  alcove user add ana --role member --users users.json

Resources are reached with alcovectl.";

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Serve(serve::Serve),
    /// Write, check, ship and install providers
    #[command(subcommand)]
    Provider(provider::Command),
    /// Manage the people who may sign in
    #[command(subcommand)]
    User(people::UserCommand),
    /// Manage teams
    #[command(subcommand)]
    Team(people::Command<people::NewTitled>),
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

/// The `alcove` binary.
pub fn alcove() -> ExitCode {
    let command = Alcove::parse().command;
    if let Command::Compile { memory, seconds } = command {
        return alcove_sandbox::compile_for_parent(memory, seconds);
    }
    run("alcove", async {
        if !matches!(command, Command::Serve(_)) {
            log::start_quietly()?;
        }
        match command {
            Command::Serve(serve) => serve.run().await,
            Command::Provider(command) => command.run().await,
            Command::User(command) => command.run().await,
            Command::Team(command) => command.run(Table::Team).await,
            Command::Project(command) => command.run(Table::Project).await,
            Command::Role(command) => command.run(Table::Role).await,
            Command::Usage(usage) => usage.run().await,
            Command::Completions { shell } => output::completions(shell, Alcove::command()),
            Command::Suite { url, root, record } => {
                let record = record
                    .map(|text| serde_json::from_str(&text))
                    .transpose()
                    .map_err(Error::invalid)?;
                let subject = suite::Subject {
                    root,
                    is_records: record.is_some(),
                    samples: Vec::new(),
                    record,
                };
                output::json(&serde_json::json!(suite::run(&url, subject).await?))
            }
            Command::Compile { .. } => Ok(()),
        }
    })
}
