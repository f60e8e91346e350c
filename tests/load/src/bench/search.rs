//! The `search` group: `alcovectl grep` against ripgrep, on the sources of our dependencies.

use std::process::Command;

use super::home::PLAIN_CONFIG;
use super::programs::{alcovectl, count_lines, is_installed};
use super::timing::{Sampler, interleaved_medians, time_command, timed};
use crate::daemon::TOKEN;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};
use crate::{Result, ensure};

const ROUNDS: usize = 9;

/// The folder that holds the sources, relative to the daemon's directory.
const TREE: &str = "sources";

/// A tree smaller than this would say little.
const MIN_TREE_BYTES: u64 = 200_000_000;

/// What each search is called, and its arguments.
const SEARCHES: [(&str, &[&str]); 3] = [
    ("a symbol", &["-w", "FairSemaphore|poll_acquire"]),
    ("a regex", &["-i", r"todo.*(safety|overflow)"]),
    ("a common word", &["-F", "#[inline]"]),
];

/// The flags with which ripgrep searches the files that `alcovectl grep` does.
const RIPGREP_FLAGS: [&str; 6] = [
    "--no-config",
    "--hidden",
    "--no-require-git",
    "--no-ignore-dot",
    "--no-ignore-global",
    "--line-number",
];

/// Runs the `search` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    table.note(fetch_sources(&dir)?);
    let daemon = dir.start_daemon()?;
    let ctl = |token: &str| alcovectl(build, &daemon, token);

    let file_root = dir.uri(TREE);
    let home_root = format!("home:///{TREE}");
    time_command(ctl(TOKEN)?.arg("sync").arg(dir.path(TREE)).arg(&home_root))?;
    let mut create = ctl(TOKEN)?;
    create.args(["token", "create", "--read", &file_root, "--hide", "**/.env"]);
    let narrowed = String::from_utf8(create.output()?.stdout)?;

    let ways = [
        ("file:", &file_root, TOKEN, Target::AtMostTimes(1.2)),
        ("file: with a token", &file_root, &narrowed, Target::None),
        ("home:", &home_root, TOKEN, Target::AtMostTimes(4.0)),
    ];
    let has_ripgrep = is_installed("rg", table);

    for (name, arguments) in SEARCHES {
        let mut commands = Vec::new();
        for (_, root, token, _) in ways {
            let mut command = ctl(token)?;
            command.arg("grep").args(arguments).arg(root);
            commands.push(command);
        }
        if has_ripgrep {
            let mut command = Command::new("rg");
            command.args(RIPGREP_FLAGS).args(arguments);
            command.arg(dir.path(TREE));
            commands.push(command);
        }

        let lines = count_lines(&mut commands[0])?;
        let samplers = commands.into_iter().map(|it| sampler(it, lines));
        let medians = interleaved_medians(ROUNDS, samplers.collect())?;
        let reference = medians.get(ways.len());
        let reference = reference.map(|&seconds| Reference::new(Seconds(seconds), "rg"));
        for ((way, _, _, target), seconds) in ways.into_iter().zip(medians) {
            let row = format!("{name}, {lines} lines, on {way}");
            table.compare(&row, Seconds(seconds), reference, target);
        }
    }

    let peak = Bytes(daemon.process.peak_memory()?);
    table.add("the daemon's peak memory", peak, Target::None);
    Ok(())
}

/// Has Cargo unpack every crate of our lock file, and returns a sentence on the tree.
pub fn fetch_sources(dir: &TestDir) -> Result<String> {
    let mut vendor = Command::new("cargo");
    vendor.args(["vendor", "--locked", "--quiet", "--respect-source-config"]);
    vendor.current_dir(env!("CARGO_MANIFEST_DIR"));
    time_command(vendor.arg(dir.path(TREE)))?;

    let files = dir.files_below(TREE)?;
    let mut bytes = 0;
    for file in &files {
        bytes += dir.path(TREE).join(file).metadata()?.len();
    }
    ensure!(bytes >= MIN_TREE_BYTES, "the tree has only {bytes} bytes");
    let size = Bytes(bytes as f64);
    Ok(format!("The tree has {} files, of {size}.", files.len()))
}

/// Returns a sampler that runs `command`, which must print so many lines.
fn sampler<'a>(mut command: Command, expected_lines: usize) -> Sampler<'a> {
    Box::new(move || {
        let run = timed(|| count_lines(&mut command))?;
        let lines = run.value;
        ensure!(
            lines == expected_lines,
            "{command:?} printed {lines} lines, and not {expected_lines}"
        );
        Ok(run.seconds)
    })
}
