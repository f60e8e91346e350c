//! Finds and runs the programs that a group runs beside the daemon.

use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use crate::daemon::{Daemon, log_tail};
use crate::report::Table;
use crate::socket::TIMEOUT;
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

/// Waits until `child` is ready. If it ends first or takes too long, this fails with its log.
pub fn await_start(
    name: &str,
    child: &mut Child,
    log_path: &Path,
    is_ready: impl Fn() -> Result<bool>,
) -> Result {
    let deadline = Instant::now() + TIMEOUT;
    while !is_ready()? {
        ensure!(
            child.try_wait()?.is_none() && Instant::now() < deadline,
            "{name} did not start:\n{}",
            log_tail(log_path)
        );
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// Runs a program, which must succeed, and returns what it prints.
pub fn printed_by(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output()?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {stderr}");
    Ok(output.stdout)
}

/// Runs a program, which must succeed, and returns the number of lines that it prints.
pub fn count_lines(command: &mut Command) -> Result<usize> {
    let printed = printed_by(command)?;
    Ok(printed.iter().filter(|&&byte| byte == b'\n').count())
}
