//! The `sync` part: `alcovectl sync` into a Home, against a local `rclone copy` and then sync(1).
//! Both end with every file on the disk.

use std::path::PathBuf;
use std::process::Command;

use super::HOME;
use super::peers::rclone_command;
use super::servers::flush_dirty_pages;
use super::source_tree::SourceTree;
use crate::bench::home::PLAIN_CONFIG;
use crate::bench::programs::is_installed;
use crate::bench::timing::{Sampler, interleaved_medians, time_command};
use crate::daemon::TOKEN;
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, Sizes, TestDir};
use crate::{Result, ensure};

const FILES: Sizes = Sizes {
    release: 3_000,
    debug: 300,
};

const ROUNDS: usize = 9;

/// The tree that is copied, relative to the daemon's directory.
const SOURCE: &str = "source";

/// Runs the `sync` part.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let file_count = build.pick(FILES);
    let dir = build.test_dir(PLAIN_CONFIG)?;
    let tree = SourceTree::create(&dir, SOURCE, file_count)?;
    let daemon = dir.start_daemon()?;

    let mut copiers = vec![Copier::Alcovectl {
        program: build.program("alcovectl")?,
        url: format!("ws://{}", daemon.endpoint.address),
    }];
    if is_installed("rclone", table) {
        copiers.push(Copier::Rclone);
    }
    let mut compare = |name: &str, samplers, target| -> Result {
        let medians = interleaved_medians(ROUNDS, samplers)?;
        let reference = medians
            .get(1)
            .map(|&seconds| Reference::new(Seconds(seconds), "rclone copy, sync"));
        table.compare(name, Seconds(medians[0]), reference, target);
        Ok(())
    };

    let size = Bytes(tree.size() as f64);
    let name = format!(
        "{file_count} files in {} folders, {size}",
        tree.folder_count
    );
    let first_runs = copiers.iter().map(|copier| copier.first_runs(&dir, &tree));
    compare(&name, first_runs.collect(), Target::TimesLess(1.0))?;

    let reruns = copiers.iter().map(|copier| copier.reruns(&dir, &tree));
    compare("again, with no change", reruns.collect(), Target::None)
}

/// A program that copies [`SOURCE`].
enum Copier {
    Alcovectl { program: PathBuf, url: String },
    Rclone,
}

impl Copier {
    /// Returns a sampler that makes a new copy in each round. The old ones stay, since deleting
    /// them would leave work for the disk.
    fn first_runs<'a>(&'a self, dir: &'a TestDir, tree: &'a SourceTree) -> Sampler<'a> {
        let mut copy_count = 0;
        Box::new(move || {
            copy_count += 1;
            let name = format!("copy-{copy_count}");
            let seconds = self.copy(dir, &name)?;
            tree.check_copy(dir, &self.path_on_disk(&name))?;
            Ok(seconds)
        })
    }

    /// Returns a sampler that copies onto the first copy again, which must touch no file.
    fn reruns<'a>(&'a self, dir: &'a TestDir, tree: &'a SourceTree) -> Sampler<'a> {
        const NAME: &str = "copy-1";

        let copy = self.path_on_disk(NAME);
        Box::new(move || {
            let times_before = tree.change_times(dir, &copy)?;
            let seconds = self.copy(dir, NAME)?;
            ensure!(
                tree.change_times(dir, &copy)? == times_before,
                "a rerun changed files in {copy}"
            );
            Ok(seconds)
        })
    }

    /// Makes the copy `name` durably, and returns the seconds that it took.
    fn copy(&self, dir: &TestDir, name: &str) -> Result<f64> {
        // Neither program should pay for what was written before it.
        flush_dirty_pages()?;

        match self {
            Self::Alcovectl { program, url } => time_command(
                Command::new(program)
                    .args(["sync", SOURCE, &format!("home:///{name}")])
                    .env("ALCOVE_URL", url)
                    .env("ALCOVE_TOKEN", TOKEN)
                    .current_dir(dir.path("")),
            ),
            Self::Rclone => {
                let seconds = time_command(rclone_command(dir).args(["copy", SOURCE, name]))?;
                Ok(seconds + flush_dirty_pages()?)
            }
        }
    }

    /// Returns where the files of the copy `name` are, relative to the daemon's directory.
    fn path_on_disk(&self, name: &str) -> String {
        match self {
            Self::Alcovectl { .. } => format!("{HOME}/{name}"),
            Self::Rclone => name.to_owned(),
        }
    }
}
