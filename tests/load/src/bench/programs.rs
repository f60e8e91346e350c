//! Finds and runs the programs that a group runs beside the daemon.

use std::env;
use std::process::Command;

use crate::daemon::Daemon;
use crate::report::Table;
use crate::test_dir::Build;
use crate::{Result, ensure};

/// Returns whether `program` is on `PATH`. If it is not, a note in `table` says so.
pub fn is_installed(program: &str, table: &mut Table) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_found = env::split_paths(&path).any(|folder| folder.join(program).is_file());
    if !is_found {
        table.note(format!(
            "{program} is not on PATH, so nothing was compared with it."
        ));
    }
    is_found
}

/// Returns a command that runs `alcovectl` against `daemon`, with `token`.
pub fn alcovectl(build: &Build, daemon: &Daemon, token: &str) -> Result<Command> {
    let mut command = Command::new(build.program("alcovectl")?);
    command
        .env("ALCOVE_URL", format!("ws://{}", daemon.endpoint.address))
        .env("ALCOVE_TOKEN", token);
    Ok(command)
}

/// Runs a program, which must succeed, and returns the number of lines that it prints.
pub fn count_lines(command: &mut Command) -> Result<usize> {
    let output = command.output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(output.stdout.iter().filter(|&&byte| byte == b'\n').count())
}
