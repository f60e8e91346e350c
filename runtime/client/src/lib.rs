//! The client side of Alcove: `alcovectl`, its MCP server, and the behaviour suite.
//!
//! It speaks plain AHP (the Agent Host Protocol) through the official client, so it works with any
//! host and builds without Wasmtime. This crate is internal, and has no stable API.

mod commands;
pub mod data_dir;
mod endpoint;
mod mcp;
pub mod output;
#[expect(
    dead_code,
    unused_imports,
    reason = "TEMPORARY: until the commands stream"
)]
mod remote;
pub mod suite;
mod uri;

use std::process::ExitCode;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use clap::Parser;
use tokio::runtime::Runtime;

use crate::commands::Cli;

/// Runs the program `alcovectl` with the arguments of this process.
pub fn alcovectl() -> ExitCode {
    run("alcovectl", Cli::parse().run())
}

/// Runs a program's command to its end, and prints its error if it fails.
pub fn run(program: &str, command: impl Future<Output = Result<()>>) -> ExitCode {
    match block_on(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{program}: {}", printable(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = Runtime::new().map_err(|error| Error::failed(&error).with_source(error))?;
    let result = runtime.block_on(command);

    // A thread may be blocked on stdin, or on a disk that has hung, so no thread is waited for.
    runtime.shutdown_background();
    result
}
