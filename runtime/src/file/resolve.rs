use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::disk::{Visit, id_of};
use crate::resource::{Error, Kind, Metadata, Result, Uri};

/// The kernel's coarse clock ticks at least every 10 ms.
const MAX_WAITS: u32 = 12;

pub(super) fn resolve(visit: &Visit, path: &Path, follow_links: bool) -> Result<Metadata> {
    let real = if follow_links || path.parent().is_none() { visit.follow(path)? } else { visit.aim(path)? };
    let found = settled(visit, &real).map_err(Error::at(path))?;
    visit.check_file(&real, &found)?;
    let kind = match found.file_type() {
        kind if kind.is_dir() => Kind::Directory,
        kind if kind.is_symlink() => Kind::Symlink,
        _ => Kind::File,
    };
    let has_content = kind != Kind::Directory;
    Ok(Metadata {
        uri: Uri::of_file(if follow_links { &real } else { path }).to_string(),
        kind,
        size: has_content.then_some(found.len()),
        modified: found.modified().ok(),
        created: found.created().ok(),
        content_type: None,
        etag: has_content.then(|| etag(&found)),
    })
}

/// The change time is in it because, unlike the modification time, no program can set it back.
pub(super) fn etag(file: &fs::Metadata) -> String {
    let (modified, changed) = ((file.mtime(), file.mtime_nsec()), (file.ctime(), file.ctime_nsec()));
    format!("\"{:x}-{:x}-{:x}.{:x}-{:x}.{:x}\"", file.ino(), file.len(), modified.0, modified.1, changed.0, changed.1)
}

/// Two writes within one tick of the kernel's clock can get the same times. So an etag is given
/// out only once the tick of the last change is over, and any later change must then alter it.
fn settled(visit: &Visit, real: &Path) -> std::io::Result<fs::Metadata> {
    let name = visit.disk.names.of(real.to_owned());
    let _name = name.blocking_read();
    let mut found = fs::symlink_metadata(real)?;
    if !found.is_file() {
        return Ok(found);
    }
    let content = visit.disk.contents.of(id_of(&found));
    let _content = content.blocking_read();
    for _ in 0..MAX_WAITS {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        found = fs::symlink_metadata(real)?;
        if (found.ctime(), found.ctime_nsec()) < (now.tv_sec, now.tv_nsec) {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(found)
}
