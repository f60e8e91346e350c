//! The `mount` group: `alcovectl mount` against `rclone mount` of `rclone serve webdav`.

mod mounts;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use self::mounts::Mounter;
use super::home::PLAIN_CONFIG;
use super::programs::{count_lines, is_installed};
use super::timing::{Sampler, interleaved_medians, time_command, timed};
use super::transfers::large_files::{LARGE_NAME, LARGE_SIZE};
use super::transfers::peers::Peer;
use super::transfers::servers::{SERVED, flush_dirty_pages, link_into_home};
use super::transfers::source_tree::SourceTree;
use crate::call::Call;
use crate::daemon::Daemon;
use crate::fixture::{KIB, LargeContent, MIB};
use crate::report::Figure::{Bytes, Seconds};
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, Sizes, TestDir};
use crate::{Result, ensure};

const SOURCE_FILES: Sizes = Sizes {
    release: 3_000,
    debug: 300,
};

const WALKED_FOLDERS: Sizes = Sizes {
    release: 1_000,
    debug: 100,
};

const FILES_PER_WALKED_FOLDER: usize = 100;

const ROUNDS: usize = 5;

/// What is short has more rounds.
const WARM_ROUNDS: usize = 21;

/// The names of the source tree, its archive and the tree that is walked.
const SOURCE: &str = "source";
const ARCHIVE: &str = "source.tar";
const WALKED: &str = "walked";

/// What the rows of the group share.
struct Bench<'a> {
    dir: &'a TestDir,
    file: Mounter<'a>,
    home: Mounter<'a>,
    rclone: Option<&'a Peer>,
}

/// Runs the `mount` group.
pub fn run(build: &Build, table: &mut Table) -> Result {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    let file_count = build.pick(SOURCE_FILES);
    let tree = SourceTree::create(&dir, &format!("{SERVED}/{SOURCE}"), file_count)?;
    let content = LargeContent::new(build.pick(LARGE_SIZE));
    content.write_to(&mut File::create(dir.path(SERVED).join(LARGE_NAME))?)?;
    link_into_home(&dir)?;
    let mut pack = Command::new("tar");
    pack.arg("-cf").arg(dir.path(ARCHIVE)).arg(".");
    time_command(pack.current_dir(dir.path(SERVED).join(SOURCE)))?;

    let daemon = dir.start_daemon()?;
    let rclone = is_installed("rclone", table).then(|| Peer::rclone(&dir, SERVED));
    let rclone = rclone.transpose()?;
    let bench = Bench {
        dir: &dir,
        file: Mounter::File(build, &daemon),
        home: Mounter::Home(build, &daemon),
        rclone: rclone.as_ref(),
    };

    if is_installed("rg", table) {
        let name = format!("cold rg over {file_count} files");
        bench.compare(&name, Target::TimesLess(2.0), table, |it| {
            bench.cold_search(it, file_count)
        })?;
        bench.warm_search(file_count, table)?;
    }
    let name = format!("cold read of {}", Bytes(content.size as f64));
    bench.compare(&name, Target::TimesLess(1.0), table, |it| {
        bench.cold_read(it, &content)
    })?;
    let name = format!("tar x of {file_count} files");
    bench.compare(&name, Target::TimesLess(2.0), table, |it| {
        bench.extract(it, &tree)
    })?;
    bench.freshness(&daemon, table)?;
    bench.walk(build.pick(WALKED_FOLDERS), table)
}

impl<'a> Bench<'a> {
    /// Times `work` through each mount in turns. rclone with its defaults is slow, and runs once.
    fn compare(
        &self,
        name: &str,
        target: Target,
        table: &mut Table,
        work: impl Fn(Mounter) -> Result<f64>,
    ) -> Result {
        let work = &work;
        let mounters = [self.file, self.home].into_iter();
        let mounters = mounters.chain(self.rclone.map(Mounter::RcloneTuned));
        let samplers = mounters.map(|mounter| Box::new(move || work(mounter)) as Sampler);
        let medians = interleaved_medians(ROUNDS, samplers.collect())?;

        let tuned = medians.get(2).copied();
        let default = self.rclone.map(|it| work(Mounter::RcloneDefault(it)));
        let references = [
            ("rclone", default.transpose()?, target),
            ("rclone, tuned", tuned, Target::TimesLess(1.0)),
        ];
        for (label, seconds, target) in references {
            let reference = seconds.map(|seconds| Reference::new(Seconds(seconds), label));
            for (scheme, median) in [("file:", medians[0]), ("home:", medians[1])] {
                let row = format!("{name} on {scheme}");
                table.compare(&row, Seconds(median), reference, target);
            }
        }
        Ok(())
    }

    fn cold_search(&self, mounter: Mounter, file_count: usize) -> Result<f64> {
        self.warm_server(mounter, SOURCE)?;
        search(&mounter.mount(self.dir)?.path, file_count)
    }

    fn warm_search(&self, file_count: usize, table: &mut Table) -> Result {
        for (scheme, mounter) in [("file:", self.file), ("home:", self.home)] {
            let mount = mounter.mount(self.dir)?;
            let samplers: Vec<Sampler> = vec![
                Box::new(|| search(&mount.path, file_count)),
                Box::new(|| search(&self.dir.path(SERVED), file_count)),
            ];
            let medians = interleaved_medians(WARM_ROUNDS, samplers)?;
            let local = Reference::new(Seconds(medians[1]), "the local disk");
            let row = format!("warm rg on {scheme}");
            table.compare(
                &row,
                Seconds(medians[0]),
                Some(local),
                Target::AtMostTimes(2.0),
            );
        }
        Ok(())
    }

    /// Reads as `cat` does, and checks the start of each piece.
    fn cold_read(&self, mounter: Mounter, content: &LargeContent) -> Result<f64> {
        const CHECKED_BYTES: usize = 64;

        self.warm_server(mounter, LARGE_NAME)?;
        let mount = mounter.mount(self.dir)?;
        let mut buffer = vec![0; 128 * KIB];
        let mut offset = 0;
        let read = timed(|| {
            let mut file = File::open(mount.path.join(LARGE_NAME))?;
            while let count @ 1.. = file.read(&mut buffer)? {
                content.check_piece(offset, &buffer[..count.min(CHECKED_BYTES)])?;
                offset += count;
            }
            Ok(())
        })?;
        content.check_size(offset)?;
        Ok(read.seconds)
    }

    /// Extracts into a new folder, and stops the clock once the server's disk has every file.
    fn extract(&self, mounter: Mounter, tree: &SourceTree) -> Result<f64> {
        let name = format!("copy-{:x}", fastrand::u64(..));
        let on_server = format!("{}/{name}", mounter.folder_on_disk());
        let mount = mounter.mount(self.dir)?;
        fs::create_dir(mount.path.join(&name))?;
        flush_dirty_pages()?;

        let mut tar = Command::new("tar");
        tar.arg("-xf").arg(self.dir.path(ARCHIVE));
        let extraction = timed(|| {
            time_command(tar.current_dir(mount.path.join(&name)))?;
            tree.await_copy(self.dir, &on_server)
        })?;
        tree.check_copy(self.dir, &on_server)?;
        Ok(extraction.seconds)
    }

    /// Times how long another client's write takes to show in a file that the kernel has cached.
    fn freshness(&self, daemon: &Daemon, table: &mut Table) -> Result {
        const NAME: &str = "changing";

        let mut client = daemon.connect()?;
        let on_file = self.dir.uri(&format!("{SERVED}/{NAME}"));
        let on_home = format!("home:///{NAME}");
        for (scheme, mounter, uri) in [("file:", self.file, on_file), ("home:", self.home, on_home)]
        {
            client.call(&Call::write(&uri, b""))?;
            let mount = mounter.mount(self.dir)?;
            let path = mount.path.join(NAME);
            let mut slowest: f64 = 0.0;
            for round in 0..WARM_ROUNDS {
                let content = format!("{round:02}").into_bytes();
                fs::read(&path)?;
                let delay = timed(|| {
                    client.call(&Call::write(&uri, &content))?;
                    while fs::read(&path)? != content {
                        thread::sleep(Duration::from_millis(1));
                    }
                    Ok(())
                })?;
                slowest = slowest.max(delay.seconds);
            }
            let row = format!("until another client's write shows on {scheme}, at worst");
            table.add(&row, Seconds(slowest), Target::AtMost(Seconds(1.0)));
        }
        Ok(())
    }

    fn walk(&self, folder_count: usize, table: &mut Table) -> Result {
        const TARGET: Target = Target::AtMost(Bytes((100 * MIB) as f64));

        let file_count = folder_count * FILES_PER_WALKED_FOLDER;
        for (scheme, mounter) in [("file:", self.file), ("home:", self.home)] {
            for index in 0..folder_count {
                let folder = format!("{}/{WALKED}/{index}", mounter.folder_on_disk());
                self.dir.create_files(&folder, FILES_PER_WALKED_FOLDER)?;
            }
            let mount = mounter.mount(self.dir)?;
            let mut find = Command::new("find");
            find.arg(mount.path.join(WALKED));
            let walk = timed(|| count_lines(find.args(["-type", "f", "-printf", "%s\\n"])))?;
            ensure!(walk.value == file_count, "find saw {} files", walk.value);

            let row = format!("a walk of {file_count} files on {scheme}");
            table.add(&row, Seconds(walk.seconds), Target::None);
            let peak = Bytes(mount.process().peak_memory()?);
            table.add("the mount's peak memory after it", peak, TARGET);
        }
        Ok(())
    }

    /// Reads what a server is about to serve, since rclone's drops that from the kernel's cache.
    fn warm_server(&self, mounter: Mounter, name: &str) -> Result {
        let name = format!("{}/{name}", mounter.folder_on_disk());
        let path = self.dir.path(&name);
        let mut files = vec![path.clone()];
        if path.is_dir() {
            files = self
                .dir
                .files_below(&name)?
                .iter()
                .map(|it| path.join(it))
                .collect();
        }
        for file in files {
            io::copy(&mut File::open(file)?, &mut io::sink())?;
        }
        Ok(())
    }
}

/// Times a search that reads all of every source file below `folder`, and names each.
fn search(folder: &Path, file_count: usize) -> Result<f64> {
    let mut rg = Command::new("rg");
    rg.args(["--no-config", "--files-without-match", "absent_\\w+_symbol"]);
    let run = timed(|| count_lines(rg.arg(folder.join(SOURCE))))?;
    ensure!(run.value == file_count, "rg read {} files", run.value);
    Ok(run.seconds)
}
