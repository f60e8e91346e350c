//! The `idle` group: the memory of the daemon that `make run` starts, while nobody calls it.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use super::programs::{alcovectl, printed_by};
use crate::daemon::{Daemon, TOKEN};
use crate::fixture::MIB;
use crate::report::Figure::Bytes;
use crate::report::{Table, Target};
use crate::test_dir::Build;
use crate::{Result, ensure};

const DEMO_CONFIG: &str = include_str!("../../../../runtime/examples/demo.toml");

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// How long a daemon is left alone before it counts as idle. That is longer than it keeps a thread
/// or free memory.
const QUIET_TIME: Duration = Duration::from_secs(16);

/// Runs the `idle` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(DEMO_CONFIG)?;
    fs::create_dir(dir.path("archives"))?;
    let mut clone = Command::new("git");
    clone.args(["clone", "--bare", REPOSITORY]);
    printed_by(clone.arg(dir.path("repos/alcove")))?;
    let mut archive = Command::new("git");
    archive.args(["-C", REPOSITORY, "archive", "HEAD", "README.md", "--output"]);
    printed_by(archive.arg(dir.path("archives/alcove.zip")))?;

    let daemon = dir.start_daemon()?;
    add_idle_memory("after the first start, which compiles", &daemon, table)?;
    drop(daemon);

    let daemon = dir.start_daemon()?;
    add_idle_memory("after a later start", &daemon, table)?;

    let run = |arguments: &[&str]| printed_by(alcovectl(build, &daemon, TOKEN)?.args(arguments));
    let readme = run(&["cat", "git:///alcove/HEAD/README.md"])?;
    run(&["cp", "zip:///alcove.zip/README.md", "mem:///README.md"])?;
    let copy = run(&["cat", "mem:///README.md"])?;
    ensure!(copy == readme, "git: and zip: gave different files");
    add_idle_memory("after a read of each scheme", &daemon, table)
}

fn add_idle_memory(name: &str, daemon: &Daemon, table: &mut Table) -> Result {
    thread::sleep(QUIET_TIME);
    let target = Target::AtMost(Bytes((25 * MIB) as f64));
    table.add(name, Bytes(daemon.process.memory()?), target);
    Ok(())
}
