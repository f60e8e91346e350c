//! The client side of Alcove: `alcovectl`, its MCP server, and the behaviour suite.
//!
//! It speaks plain AHP through the official client, so it works with any host and builds without
//! Wasmtime. This crate is internal, and has no stable API.

mod bridge;
mod command;
mod copy;
pub mod data_dir;
mod endpoint;
mod listing;
mod mcp;
pub mod output;
mod place;
mod remote;
mod resource_arg;
pub mod suite;
mod tools;

use std::process::ExitCode;

use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use clap::Parser;

/// The whole of the program `alcovectl`.
pub fn alcovectl() -> ExitCode {
    run("alcovectl", command::Ctl::parse().run())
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
    let runtime = tokio::runtime::Runtime::new().map_err(Error::failed)?;
    let outcome = runtime.block_on(command);
    // A thread may be waiting on stdin, or on a disk that has hung, so nothing is waited for.
    runtime.shutdown_background();
    outcome
}
