//! The benchmark and the soak test.
//!
//! Both treat the daemon as a black box: they run its executable, speak its wire protocol and read
//! `/proc`, and link to none of its code.

mod baseline;
mod bench;
mod call;
mod client;
mod daemon;
mod fairness;
mod fixture;
mod http;
mod mcp;
mod mount;
mod process;
mod report;
mod soak;
mod socket;
mod stats;
mod test_dir;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::test_dir::Build;

/// Errors are only ever printed, so any error type will do.
type Failure = Box<dyn std::error::Error + Send + Sync>;

type Result<T = ()> = std::result::Result<T, Failure>;

/// Returns an error with this message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+).into());
        }
    };
}

// The command line. Here and in each `Options`, clap prints the doc comments as the help text.
#[derive(Parser)]
struct Arguments {
    /// Cargo's target directory, with the daemon and the test guests in it
    #[arg(long, env = "ALCOVE_BUILD", value_name = "DIR")]
    build: PathBuf,
    /// The folder in it that has the daemon
    #[arg(long, env = "ALCOVE_PROFILE", default_value = "release")]
    profile: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure, and compare with the targets. Fails on a wrong answer, not on a missed target
    Bench(bench::Options),
    /// Keep a daemon under load and abuse. Fails on any violation
    Soak(soak::Options),
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result {
    let build = Build {
        target_dir: arguments.build,
        profile: arguments.profile,
    };
    process::raise_own_descriptor_limit()?;

    match arguments.command {
        Command::Bench(options) => bench::run(&build, options),
        Command::Soak(options) => soak::run(&build, options),
    }
}
