//! The client side of Alcove: `alcovectl`, its MCP server, its mount, and the behaviour suite.
//!
//! It speaks plain AHP (the Agent Host Protocol) through the official client, so it works with any
//! host and builds without Wasmtime. This crate is internal, and has no stable API.

mod commands;
pub mod data_dir;
mod endpoint;
mod local;
mod mount;
pub mod output;
mod remote;
pub mod suite;
mod uri;

use std::process::ExitCode;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use clap::Parser;
use tokio::runtime::Builder;

use crate::commands::Cli;

/// Runs the program `alcovectl` with the arguments of this process.
pub fn alcovectl() -> ExitCode {
    let cli = Cli::parse();
    let runtime = if cli.prefers_one_thread() {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    run_on(runtime, "alcovectl", cli.run())
}

/// Runs a program's command to its end, and prints its error if it fails.
pub fn run(program: &str, command: impl Future<Output = Result<()>>) -> ExitCode {
    let command = async { command.await.map(|()| ExitCode::SUCCESS) };
    run_on(Builder::new_multi_thread(), program, command)
}

fn run_on(
    runtime: Builder,
    program: &str,
    command: impl Future<Output = Result<ExitCode>>,
) -> ExitCode {
    match block_on(runtime, command) {
        Ok(code) => code,
        Err(error) => {
            eprintln!("{program}: {}", printable(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn block_on<T>(mut runtime: Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime.enable_all().build().map_err(Error::from_source)?;
    let result = runtime.block_on(command);

    // A thread may be blocked on stdin, or on a disk that has hung, so no thread is waited for.
    runtime.shutdown_background();
    result
}
