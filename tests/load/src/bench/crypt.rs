//! The `crypt` group: a large file into and out of an encrypted Home, against rclone's crypt.
//!
//! The two share one store, and each must be able to read what the other wrote.

use std::fs::{self, File};
use std::process::{Command, Stdio};

use super::home::PLAIN_CONFIG;
use super::programs::{alcovectl, is_installed, printed_by};
use super::timing::{Sampler, interleaved_medians, time_command};
use super::transfers::large_files::{LARGE_NAME, LARGE_SIZE, check_file};
use super::transfers::peers::rclone_command;
use super::transfers::servers::{flush_dirty_pages, with_warm_cache};
use crate::Result;
use crate::daemon::TOKEN;
use crate::fixture::LargeContent;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};

/// The password of the encrypted store.
const PASSWORD: &str = "benchmark";

const ROUNDS: usize = 5;

/// The operator's Home, as rclone names it.
const RCLONE_HOME: &str = "crypt:operator/home";

/// Creates a directory whose daemon serves `home:` from an encrypted store.
pub fn encrypted_dir(build: &Build) -> Result<TestDir> {
    let config = format!("{PLAIN_CONFIG}\nhomes.crypt.password_file = 'password'");
    let dir = build.test_dir(&config)?;
    dir.write_file("password", PASSWORD.as_bytes())?;
    Ok(dir)
}

/// Runs the `crypt` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    if !is_installed("rclone", table) {
        return Ok(());
    }
    let dir = encrypted_dir(build)?;
    let content = LargeContent::new(build.pick(LARGE_SIZE));
    let original = dir.path(LARGE_NAME);
    content.write_to(&mut File::create(&original)?)?;
    let daemon = dir.start_daemon()?;
    let ctl = || alcovectl(build, &daemon, TOKEN);

    let mut compare = |verb: &str, samplers: [Sampler; 2]| -> Result {
        let medians = interleaved_medians(ROUNDS, samplers.into())?;
        table.compare(
            &format!("{} {verb}, encrypted", Bytes(content.size as f64)),
            Seconds(medians[0]),
            Some(Reference::new(Seconds(medians[1]), "rclone")),
            Target::TimesLess(1.0),
        );
        Ok(())
    };

    let mut our_write = ctl()?;
    our_write.args(["put", "home:///ours"]).arg(&original);
    let mut their_write = rclone(&dir)?;
    // Alcove makes no second pass for a checksum either.
    their_write.args(["copyto", "--ignore-times", "--ignore-checksum"]);
    their_write.args([LARGE_NAME, &format!("{RCLONE_HOME}/theirs")]);
    let writes: [Sampler; 2] = [
        Box::new(|| time_durable_write(&mut our_write)),
        Box::new(|| time_durable_write(&mut their_write)),
    ];
    let writes = writes.map(|write| with_warm_cache(vec![original.clone()], write));
    compare("write", writes)?;

    let mut our_read = ctl()?;
    our_read.args(["cat", "home:///theirs"]);
    let mut their_read = rclone(&dir)?;
    their_read.args(["cat", &format!("{RCLONE_HOME}/ours")]);
    let copy = dir.path("copy");
    for read in [&mut our_read, &mut their_read] {
        time_command(read.stdout(File::create(&copy)?))?;
        check_file(&copy, &content)?;
        fs::remove_file(&copy)?;
        read.stdout(Stdio::null());
    }
    let stored = dir.paths_below("homes")?;
    let reads: [Sampler; 2] = [
        Box::new(|| time_command(&mut our_read)),
        Box::new(|| time_command(&mut their_read)),
    ];
    let reads = reads.map(|read| with_warm_cache(stored.clone(), read));
    compare("read", reads)
}

/// Runs `write`, and returns the seconds until its bytes are on the disk.
fn time_durable_write(write: &mut Command) -> Result<f64> {
    Ok(time_command(write)? + flush_dirty_pages()?)
}

/// Returns a command that runs rclone with the daemon's store as its remote `crypt:`.
fn rclone(dir: &TestDir) -> Result<Command> {
    let obscured = printed_by(rclone_command(dir).args(["obscure", PASSWORD]))?;
    let mut command = rclone_command(dir);
    command
        .env("RCLONE_CONFIG_CRYPT_TYPE", "crypt")
        .env("RCLONE_CONFIG_CRYPT_REMOTE", dir.path("homes"))
        .env(
            "RCLONE_CONFIG_CRYPT_PASSWORD",
            str::from_utf8(&obscured)?.trim(),
        );
    Ok(command)
}
