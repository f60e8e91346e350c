//! The `home` group, which measures a Home on the directory store against `file:`.
//!
//! A large download of each is in the group `transfers`.

use std::fs;

use super::small_reads::compare_scheme_with_file;
use super::timing::{
    Sampler, Sampling, call_sampler, interleaved_medians, median_call_time, timed,
};
use super::transfers::HOME;
use super::transfers::large_files::{LARGE_NAME, LARGE_SIZE, check_file};
use super::transfers::servers::flush_dirty_pages;
use crate::Result;
use crate::call::Call;
use crate::daemon::Daemon;
use crate::fixture::{self, KIB, LargeContent, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};

/// The config that serves `home:` without encryption.
pub const PLAIN_CONFIG: &str =
    "plugins = [{ source = 'builtin:home', allow = { caller_home = true } }]\nhomes.path = 'homes'";

/// How many times as long as on `file:` the same work may take in a Home.
const MAX_RATIO: f64 = 1.25;

/// Runs the `home` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    let daemon = dir.start_daemon()?;
    compare_scheme_with_file(table, &dir, &daemon, "home", MAX_RATIO)?;

    let uris = ["home:///whole".to_owned(), dir.uri("whole")];
    let small = fixture::text(KIB);
    let large = fixture::binary(8 * MIB);
    let small_writes = uris.each_ref().map(|uri| Call::write(uri, &small));
    let large_writes = uris.each_ref().map(|uri| Call::write(uri, &large));
    let large_reads = uris.each_ref().map(|uri| Call::read(uri, large.clone()));
    compare_calls(&daemon, "1 KiB write", &small_writes, 401, table)?;
    compare_calls(&daemon, "8 MiB write", &large_writes, 21, table)?;
    compare_calls(&daemon, "8 MiB read", &large_reads, 41, table)?;
    compare_uploads(build, &dir, &daemon, table)?;

    let names = dir.create_files(&format!("{HOME}/many"), 10_000)?;
    let list = Call::list("home:///many", &names);
    let seconds = median_call_time(&mut daemon.connect()?, &list, Sampling::single_calls(11))?;
    table.add(
        "list of 10,000 objects",
        Seconds(seconds),
        Target::AtMost(Seconds(0.2)),
    );
    Ok(())
}

/// Times a call in the Home and the same on `file:`, and adds their row.
fn compare_calls(
    daemon: &Daemon,
    name: &str,
    [in_home, on_file]: &[Call; 2],
    rounds: usize,
    table: &mut Table,
) -> Result {
    let sampling = Sampling::single_calls(rounds);
    let mut home_client = daemon.connect()?;
    let mut file_client = daemon.connect()?;
    let samplers = vec![
        call_sampler(&mut home_client, in_home, sampling),
        call_sampler(&mut file_client, on_file, sampling),
    ];
    compare(name, rounds, samplers, table)
}

/// Times a large upload to the Home and the same to `file:`, and adds their row.
fn compare_uploads(build: &Build, dir: &TestDir, daemon: &Daemon, table: &mut Table) -> Result {
    const ROUNDS: usize = 5;

    let content = LargeContent::new(build.pick(LARGE_SIZE));
    let sampler = |uri: &str, folder_on_disk: &str| -> Sampler {
        let folder = daemon.webdav(uri);
        let on_disk = dir.path(folder_on_disk).join(LARGE_NAME);
        let content = &content;
        Box::new(move || {
            flush_dirty_pages()?;
            let upload = timed(|| folder.upload(LARGE_NAME, content))?;
            check_file(&on_disk, content)?;
            fs::remove_file(&on_disk)?;
            Ok(upload.seconds)
        })
    };
    let samplers = vec![sampler("home:///", HOME), sampler(&dir.uri(""), "")];
    let name = format!("PUT of {}", Bytes(content.size as f64));
    compare(&name, ROUNDS, samplers, table)
}

/// Runs the Home's sampler and that of `file:` in turns, and adds their row.
fn compare(name: &str, rounds: usize, samplers: Vec<Sampler>, table: &mut Table) -> Result {
    let medians = interleaved_medians(rounds, samplers)?;
    table.compare(
        &format!("{name} of home:"),
        Seconds(medians[0]),
        Some(Reference::new(Seconds(medians[1]), "file:")),
        Target::AtMostTimes(MAX_RATIO),
    );
    Ok(())
}
