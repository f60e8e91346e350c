//! The `large-get` and `memory` parts, which move whole large files.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use super::servers::{SERVED, Servers, link_into_home};
use super::{HOME, in_parallel};
use crate::Result;
use crate::bench::home::PLAIN_CONFIG;
use crate::bench::timing::{Sampler, timed};
use crate::fixture::{KIB, LargeContent, MIB};
use crate::http::Folder;
use crate::report::Figure::Bytes;
use crate::report::{Reference, Table, Target};
use crate::test_dir::{Build, Sizes, TestDir};

/// The size of a large file. The smaller one too is more than the default `limits.resource`.
pub const LARGE_SIZE: Sizes = Sizes {
    release: 1024 * MIB,
    debug: 80 * MIB,
};

pub const LARGE_NAME: &str = "large.bin";

/// Creates a directory with `content` as the one file below [`SERVED`].
fn dir_with_large_file(build: &Build, content: &LargeContent) -> Result<TestDir> {
    let dir = build.test_dir(PLAIN_CONFIG)?;
    fs::create_dir(dir.path(SERVED))?;
    content.write_to(&mut File::create(dir.path(SERVED).join(LARGE_NAME))?)?;
    Ok(dir)
}

/// Runs the `large-get` part.
pub fn get(build: &Build, table: &mut Table) -> Result {
    const ROUNDS: usize = 7;

    let content = LargeContent::new(build.pick(LARGE_SIZE));
    let dir = dir_with_large_file(build, &content)?;
    let servers = Servers::start_with_nginx(&dir, table)?;
    let times = servers.time(ROUNDS, |folder| {
        folder.download(LARGE_NAME, &content)?;
        Ok(download_sampler(folder, &content))
    })?;

    let size = Bytes(content.size as f64);
    let on_file = format!("GET of {size} on file:");
    table.compare(&on_file, times.file, times.rclone, Target::TimesLess(1.0));
    table.compare(&on_file, times.file, times.nginx, Target::TimesLess(0.9));
    table.compare(
        &format!("GET of {size} on home:"),
        times.home,
        Some(Reference::new(times.file, "file:")),
        Target::AtMostTimes(1.25),
    );
    Ok(())
}

/// Returns a sampler that times one download.
///
/// It checks only the start of each piece that arrives. Comparing every byte would make the client
/// the slower side, and so all servers alike.
fn download_sampler<'a>(folder: &'a Folder, content: &'a LargeContent) -> Sampler<'a> {
    const CHECKED_BYTES: usize = 64;

    let request = folder.request("GET", LARGE_NAME, &[]);
    Box::new(move || {
        let mut connection = folder.connect()?;
        let mut offset = 0;
        let download = timed(|| {
            connection.send(request.as_bytes())?;
            connection.receive(200, |piece| {
                content.check_piece(offset, &piece[..piece.len().min(CHECKED_BYTES)])?;
                offset += piece.len();
                Ok(())
            })
        })?;
        content.check_size(offset)?;
        Ok(download.seconds)
    })
}

/// Runs the `memory` part.
pub fn memory(build: &Build, table: &mut Table) -> Result {
    const TRANSFERS: usize = 8;
    const TARGET: Target = Target::AtMost(Bytes((64 * MIB) as f64));

    let content = LargeContent::new(build.pick(LARGE_SIZE));
    let dir = dir_with_large_file(build, &content)?;
    link_into_home(&dir)?;
    // The first start compiles `home:`, which is no part of what a transfer costs.
    drop(dir.start_daemon()?);

    let size = Bytes(content.size as f64);
    let upload_names: Vec<_> = (0..TRANSFERS).map(|index| format!("{index}.bin")).collect();
    let places = [
        ("file:", dir.uri(SERVED), dir.path(SERVED)),
        ("home:", "home:///".to_owned(), dir.path(HOME)),
    ];
    for (scheme, uri, on_disk) in places {
        let growth = peak_above_idle(&dir, &uri, |folder| {
            in_parallel(0..TRANSFERS, |_| folder.download(LARGE_NAME, &content))
        })?;
        let name = format!("peak above idle, {TRANSFERS} downloads of {size} on {scheme}");
        table.add(&name, Bytes(growth), TARGET);

        let growth = peak_above_idle(&dir, &uri, |folder| {
            in_parallel(&upload_names, |name| folder.upload(name, &content))
        })?;
        in_parallel(&upload_names, |name| {
            check_file(&on_disk.join(name), &content)?;
            Ok(fs::remove_file(on_disk.join(name))?)
        })?;
        let name = format!("peak above idle, {TRANSFERS} uploads of {size} on {scheme}");
        table.add(&name, Bytes(growth), TARGET);
    }
    Ok(())
}

/// Runs `load` on the folder at `uri`, and returns the most memory that it added to the daemon.
///
/// The daemon is new, so that it has no freed memory to use again.
fn peak_above_idle(dir: &TestDir, uri: &str, load: impl FnOnce(&Folder) -> Result) -> Result<f64> {
    let daemon = dir.start_daemon()?;
    let idle = daemon.process.memory()?;
    load(&daemon.webdav(uri))?;
    Ok(daemon.process.peak_memory()? - idle)
}

/// Fails unless the file at `path` holds `content`.
pub fn check_file(path: &Path, content: &LargeContent) -> Result {
    let mut file = File::open(path)?;
    let mut buffer = vec![0; 512 * KIB];
    let mut offset = 0;
    loop {
        let count = file.read(&mut buffer)?;
        if count == 0 {
            return content.check_size(offset);
        }
        content.check_piece(offset, &buffer[..count])?;
        offset += count;
    }
}
