//! The benchmark and the soak test. Both know the daemon only as a program, its wire and `/proc`.

mod bench;
mod call;
mod client;
mod daemon;
mod fairness;
mod fixture;
mod process;
mod report;
mod soak;
mod socket;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Returns an error with this message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err(format!($($message)+).into());
        }
    };
}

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
    let Arguments {
        build,
        profile,
        command,
    } = Arguments::parse();
    let build = daemon::Build {
        directory: build,
        profile,
    };
    let outcome = process::allow_many_descriptors().and_then(|()| match command {
        Command::Bench(options) => bench::run(&build, options),
        Command::Soak(options) => soak::run(&build, options),
    });
    outcome
        .inspect_err(|error| eprintln!("error: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
