//! The `scale` group, which checks that time and memory grow no faster than the work.
//!
//! Each workload runs at its usual size and at ten times that, in a new daemon every time.

use std::fs::File;

use super::programs::{alcovectl, count_lines};
use super::sandbox::time_first_response;
use super::small_reads::small_file_read;
use super::timing::{Sampling, Timed, median_call_time, timed};
use super::transfers::large_files::LARGE_NAME;
use crate::call::Call;
use crate::daemon::{Daemon, TOKEN};
use crate::fixture::{self, KIB, LargeContent, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::stats::median;
use crate::test_dir::{Build, TestDir};
use crate::{Result, ensure};

/// How many times larger the large workload is than the usual one.
const SCALE_FACTOR: usize = 10;

/// The target of every row, which allows a little more than linear growth.
const ABOUT_LINEAR: Target = Target::AtMostTimes(11.0);

/// The number of times that a workload runs at each size.
const ROUNDS: usize = 5;

/// The least that a workload's memory counts as. Anything less says more about the allocator than
/// about the workload.
const MIN_MEMORY: f64 = MIB as f64;

/// A function that starts a daemon and times some work on it. It returns the daemon still running,
/// so that its peak memory can be read.
type Workload<'a> = Box<dyn Fn() -> Result<Timed<Daemon>> + 'a>;

/// One way in which the work can grow.
struct Dimension {
    /// What the size is a count of, in the words of the table.
    unit: &'static str,
    usual_size: usize,
    /// Creates the files for a workload of the given size.
    prepare: fn(&Build, usize) -> Result<Workload<'_>>,
}

const DIMENSIONS: [Dimension; 7] = [
    Dimension {
        unit: "entries listed",
        usual_size: 10_000,
        prepare: list_entries,
    },
    Dimension {
        unit: "files searched",
        usual_size: 3_000,
        prepare: search_files,
    },
    Dimension {
        unit: "MiB read",
        usual_size: 8,
        prepare: read_mebibytes,
    },
    Dimension {
        unit: "MiB downloaded",
        usual_size: 100,
        prepare: download_mebibytes,
    },
    Dimension {
        unit: "connections that each read",
        usual_size: 200,
        prepare: open_connections,
    },
    Dimension {
        unit: "watches",
        usual_size: 100,
        prepare: create_watches,
    },
    Dimension {
        unit: "cached providers started",
        usual_size: 3,
        prepare: start_providers,
    },
];

pub fn run(build: &Build, table: &mut Table) -> Result {
    let idle_memory = idle_peak_memory(build)?;
    for dimension in &DIMENSIONS {
        compare_sizes(build, dimension, idle_memory, table)?;
    }
    table.note("Memory is the peak above that of an idle daemon, and counts as 1 MiB at least.");
    Ok(())
}

/// Returns the peak memory of a daemon that has only just started.
fn idle_peak_memory(build: &Build) -> Result<f64> {
    let dir = build.test_dir("")?;
    let daemon = dir.start_daemon()?;
    daemon.process.peak_memory()
}

/// The measurements of one workload at one size, with an entry for each round.
#[derive(Default)]
struct Samples {
    seconds: Vec<f64>,
    memory: Vec<f64>,
}

impl Samples {
    fn run_round(&mut self, workload: &Workload, idle_memory: f64) -> Result {
        let Timed {
            seconds,
            value: daemon,
        } = workload()?;
        let added_memory = daemon.process.peak_memory()? - idle_memory;
        self.seconds.push(seconds);
        self.memory.push(added_memory.max(MIN_MEMORY));
        Ok(())
    }
}

/// Runs the two sizes of `dimension` in turns, and adds a row for time and one for memory.
fn compare_sizes(
    build: &Build,
    dimension: &Dimension,
    idle_memory: f64,
    table: &mut Table,
) -> Result {
    let large_size = SCALE_FACTOR * dimension.usual_size;
    let usual_workload = (dimension.prepare)(build, dimension.usual_size)?;
    let large_workload = (dimension.prepare)(build, large_size)?;

    let mut usual = Samples::default();
    let mut large = Samples::default();
    for _ in 0..ROUNDS {
        usual.run_round(&usual_workload, idle_memory)?;
        large.run_round(&large_workload, idle_memory)?;
    }

    let unit = dimension.unit;
    let label = dimension.usual_size.to_string();
    table.compare(
        &format!("{large_size} {unit}, time"),
        Seconds(median(&large.seconds)),
        Some(Reference::new(Seconds(median(&usual.seconds)), &label)),
        ABOUT_LINEAR,
    );
    table.compare(
        &format!("{large_size} {unit}, memory"),
        Bytes(median(&large.memory)),
        Some(Reference::new(Bytes(median(&usual.memory)), &label)),
        ABOUT_LINEAR,
    );
    Ok(())
}

/// Returns a workload whose time is the median of a few repeats of `call`.
fn repeated_call(dir: TestDir, call: Call) -> Workload<'static> {
    Box::new(move || {
        let daemon = dir.start_daemon()?;
        let mut client = daemon.connect()?;
        let seconds = median_call_time(&mut client, &call, Sampling::single_calls(3))?;
        Ok(Timed {
            seconds,
            value: daemon,
        })
    })
}

fn list_entries(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir("")?;
    let names = dir.create_files("many", count)?;
    let list = Call::list(&dir.uri("many"), &names);
    Ok(repeated_call(dir, list))
}

fn search_files(build: &Build, count: usize) -> Result<Workload<'_>> {
    const FILES_PER_FOLDER: usize = 10;

    let dir = build.test_dir("")?;
    let content = [&*fixture::text(4 * KIB), b"\nneedle\n"].concat();
    for index in 0..count {
        let folder = index / FILES_PER_FOLDER;
        dir.write_file(&format!("tree/{folder}/{index}.txt"), &content)?;
    }

    Ok(Box::new(move || {
        let daemon = dir.start_daemon()?;
        let mut grep = alcovectl(build, &daemon, TOKEN)?;
        grep.args(["grep", "needle", &dir.uri("tree")]);
        let search = timed(|| count_lines(&mut grep))?;
        let lines = search.value;
        ensure!(lines == count, "{lines} lines were found in {count} files");
        Ok(Timed {
            seconds: search.seconds,
            value: daemon,
        })
    }))
}

fn download_mebibytes(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir("")?;
    let content = LargeContent::new(count * MIB);
    content.write_to(&mut File::create(dir.path(LARGE_NAME))?)?;

    Ok(Box::new(move || {
        let daemon = dir.start_daemon()?;
        let folder = daemon.webdav(&dir.uri(""));
        let download = timed(|| folder.download(LARGE_NAME, &content))?;
        Ok(Timed {
            seconds: download.seconds,
            value: daemon,
        })
    }))
}

fn read_mebibytes(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir("limits.resource = '128MiB'")?;
    let content = fixture::text(count * MIB);
    let uri = dir.write_file("large.txt", &content)?;
    Ok(repeated_call(dir, Call::read(&uri, content)))
}

fn open_connections(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir("")?;
    let read = small_file_read(&dir)?;

    Ok(Box::new(move || {
        let daemon = dir.start_daemon()?;
        let connected = timed(|| {
            let mut clients = Vec::new();
            for _ in 0..count {
                let mut client = daemon.connect()?;
                client.call(&read)?;
                clients.push(client);
            }
            Ok(clients)
        })?;
        Ok(Timed {
            seconds: connected.seconds,
            value: daemon,
        })
    }))
}

fn create_watches(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir(&format!("limits.watches = {count}"))?;
    for index in 0..count {
        dir.create_files(&format!("tree/{index}"), 1)?;
    }

    Ok(Box::new(move || {
        let daemon = dir.start_daemon()?;
        let mut client = daemon.connect()?;
        let watched = timed(|| {
            for index in 0..count {
                client.watch(&dir.uri(&format!("tree/{index}")))?;
            }
            Ok(())
        })?;

        // Check that the last watch works.
        let new_file = dir.write_file(&format!("tree/{}/new", count - 1), b"new")?;
        client.wait_for_change(&[&new_file])?;
        Ok(Timed {
            seconds: watched.seconds,
            value: daemon,
        })
    }))
}

fn start_providers(build: &Build, count: usize) -> Result<Workload<'_>> {
    let dir = build.test_dir_with_rogues(count.try_into()?, "")?;
    let read_from_last = Call::read(&format!("rogue{}://ok", count - 1), *b"ok");
    // The first start fills the cache of compiled components.
    dir.start_daemon()?;
    Ok(Box::new(move || time_first_response(&dir, &read_from_last)))
}
