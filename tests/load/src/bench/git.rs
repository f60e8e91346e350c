//! The `git` group: reading a whole revision through `git:`, against `git archive`.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use super::programs::alcovectl;
use super::search::fetch_sources;
use super::timing::{Sampler, interleaved_medians, run_calls, time_command, timed};
use crate::call::{Call, decode_content};
use crate::daemon::{Daemon, TOKEN};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, TestDir};
use crate::{Result, ensure};

const CONFIG: &str = "
[[plugins]]
source = 'builtin:git'
allow.dirs = [{ host = 'repos', guest = '/repos' }]";

/// The most reads that wait for their response at once.
const MAX_IN_FLIGHT: usize = 64;

/// A repository to read, and how often.
struct Subject {
    /// Its folder in `repos`.
    name: &'static str,
    rounds: usize,
}

const SUBJECTS: [Subject; 2] = [
    Subject {
        name: "alcove",
        rounds: 15,
    },
    Subject {
        name: "sources",
        rounds: 3,
    },
];

/// Runs the `git` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(CONFIG)?;
    create_repositories(&dir)?;
    let daemon = dir.start_daemon()?;

    for Subject { name, rounds } in SUBJECTS {
        let repository = dir.path("repos").join(name);
        let top = format!("git:///{name}/HEAD");
        let files = files_of(&repository)?;
        let bytes: usize = files.iter().map(|(_, size)| size).sum();
        table.note(format!(
            "{name} has {} files, of {}.",
            files.len(),
            Bytes(bytes as f64)
        ));

        let archive = || time_command(git(&repository, &["archive", "HEAD"]).stdout(Stdio::null()));
        let samplers: Vec<Sampler> = vec![
            read_sampler(&daemon, &top, &files)?,
            Box::new(archive),
            Box::new(|| time_sync(build, &daemon, &top, &dir.path("copy"))),
            Box::new(|| time_extraction(&repository, &dir.path("copy"))),
        ];
        let [read, archive, sync, extraction] = interleaved_medians(rounds, samplers)?[..] else {
            return Err("each sampler has a median".into());
        };

        let reference = Some(Reference::new(Seconds(archive), "git archive"));
        let row = format!("list and read all of {name}");
        table.compare(&row, Seconds(read), reference, Target::AtMostTimes(3.0));
        let reference = Some(Reference::new(Seconds(extraction), "git archive and tar"));
        let row = format!("alcovectl sync of {name} to a folder");
        table.compare(&row, Seconds(sync), reference, Target::None);
    }

    let peak = Bytes(daemon.process.peak_memory()?);
    table.add("the daemon's peak memory", peak, Target::None);
    Ok(())
}

/// Makes a bare clone of our own repository, and a repository of our dependencies' sources.
fn create_repositories(dir: &TestDir) -> Result {
    let repos = dir.path("repos");
    fs::create_dir(&repos)?;
    let workspace = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    time_command(&mut git(
        &repos,
        &["clone", "--bare", "--no-local", workspace, "alcove"],
    ))?;

    fetch_sources(dir)?;
    let sources = repos.join("sources");
    fs::rename(dir.path("sources"), &sources)?;
    for arguments in [
        &["init"][..],
        &["add", "--all", "--force"],
        &["commit", "--message=Add the sources"],
        &["gc"],
    ] {
        time_command(&mut git(&sources, arguments))?;
    }
    Ok(())
}

/// Returns a command that runs git in `folder`, without the user's settings.
fn git(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .current_dir(folder);
    for setting in [
        "user.name=bench",
        "user.email=bench@example.com",
        "gc.auto=0",
    ] {
        command.args(["-c", setting]);
    }
    command.args(arguments);
    command
}

/// Returns the path and the size of each regular file of `HEAD`, as git lists them.
fn files_of(repository: &Path) -> Result<Vec<(String, usize)>> {
    let output = git(repository, &["ls-tree", "-rlz", "HEAD"]).output()?;
    ensure!(output.status.success(), "git ls-tree failed");

    let mut files = Vec::new();
    for line in String::from_utf8(output.stdout)?.split_terminator('\0') {
        if let Some((facts, path)) = line.split_once('\t')
            && let [mode, _, _, size] = facts.split_whitespace().collect::<Vec<_>>()[..]
            && mode.starts_with("100")
        {
            files.push((path.to_owned(), size.parse()?));
        }
    }
    Ok(files)
}

/// Returns a sampler that lists every directory and reads every file, and checks their sizes after
/// the clock has stopped.
fn read_sampler<'a>(
    daemon: &Daemon,
    top: &str,
    files: &'a [(String, usize)],
) -> Result<Sampler<'a>> {
    let uri_of = |path: &str| format!("{top}/{}", path.replace('%', "%25").replace('#', "%23"));
    let mut directories = BTreeSet::from([""]);
    for (path, _) in files {
        directories.extend(path.match_indices('/').map(|(end, _)| &path[..end]));
    }

    let listings = directories
        .iter()
        .map(|path| Call::with_uri("resourceList", &uri_of(path)));
    let reads = files
        .iter()
        .map(|(path, _)| Call::with_uri("resourceRead", &uri_of(path)));
    let calls: Vec<_> = listings.chain(reads).collect();

    let mut client = daemon.connect()?;
    let mut receive_buffer = Vec::new();
    Ok(Box::new(move || {
        let round = run_calls(
            &mut client,
            calls.iter(),
            MAX_IN_FLIGHT,
            &mut receive_buffer,
        )?;
        let (listings, reads) = round.value.split_at(calls.len() - files.len());
        for listing in listings {
            ensure!(listing["result"]["entries"].is_array(), "{listing}");
        }
        for (read, (path, size)) in reads.iter().zip(files) {
            let length = decode_content(&read["result"])?.len();
            ensure!(length == *size, "{path} has {length} bytes, and not {size}");
        }
        Ok(round.seconds)
    }))
}

/// `sync` leaves links out, and then exits with 1. Any other complaint is a failure.
fn time_sync(build: &Build, daemon: &Daemon, top: &str, folder: &Path) -> Result<f64> {
    let mut sync = alcovectl(build, daemon, TOKEN)?;
    let run = timed(|| Ok(sync.args(["sync", top]).arg(folder).output()?))?;
    let stderr = String::from_utf8_lossy(&run.value.stderr);
    let is_about_link = |line: &str| line.ends_with("it is a link") || line.contains("but for the");
    ensure!(
        stderr.lines().all(is_about_link),
        "the sync failed: {stderr}"
    );
    fs::remove_dir_all(folder)?;
    Ok(run.seconds)
}

/// The files are synced to the disk, as those of `alcovectl sync` are.
fn time_extraction(repository: &Path, folder: &Path) -> Result<f64> {
    fs::create_dir(folder)?;
    let mut shell = Command::new("sh");
    let script = r#"git archive HEAD | tar -x -C "$0" && sync --file-system "$0""#;
    let seconds = time_command(
        shell
            .args(["-c", script])
            .arg(folder)
            .current_dir(repository),
    )?;
    fs::remove_dir_all(folder)?;
    Ok(seconds)
}
