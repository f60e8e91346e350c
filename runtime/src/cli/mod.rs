//! The two commands. This is public only for the binaries, and is no stable API.

mod config;
mod ctl;
mod data_dir;
mod homes;
mod log;
mod memory;
mod output;
mod people;
mod provider;
mod remote;
mod serve;
mod suite;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

pub use self::memory::Allocator;
use alcove_storage::access::Table;
use alcove_core::resource::{Error, Result};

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

/// The `alcovectl` binary.
pub fn alcovectl() -> ExitCode {
    run("alcovectl", ctl::Ctl::parse().run())
}

fn run(program: &str, command: impl Future<Output = Result<()>>) -> ExitCode {
    // The dependencies bring two, and rustls will not choose.
    let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
    let outcome = tokio::runtime::Runtime::new()
        .map_err(Error::failed)
        .and_then(|runtime| {
            let outcome = runtime.block_on(command);
            // A thread may be waiting on stdin, or on a disk that has hung.
            runtime.shutdown_background();
            outcome
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!(
                "{program}: {}",
                alcove_core::text::printable(&error.to_string())
            );
            ExitCode::FAILURE
        }
    }
}
