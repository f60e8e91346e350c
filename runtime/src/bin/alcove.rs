//! The `alcove` program, which runs the daemon and manages its providers and people.

use std::process::ExitCode;

use alcove::cli::{self, Allocator};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn main() -> ExitCode {
    cli::alcove()
}
