//! The `alcovectl` program, the client that reaches a running daemon's resources.

use std::process::ExitCode;

fn main() -> ExitCode {
    alcove_client::alcovectl()
}
