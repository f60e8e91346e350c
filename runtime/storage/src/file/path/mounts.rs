//! The kernel's table of mounts, which alone can say where a bind mount was taken from.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// The mounts of this process. The table is parsed again only after it has changed.
pub(super) struct Mounts {
    /// This is `None` where `/proc` is not mounted, and the table then counts as empty.
    mountinfo: Option<File>,
    /// The lock also covers the position of `mountinfo`, and its notice of a change.
    cached_table: Mutex<Option<Arc<[Mount]>>>,
}

/// One line of the table.
#[derive(Debug, PartialEq)]
struct Mount {
    id: u64,
    /// A key that is the same for all mounts that show the same files.
    filesystem: Vec<u8>,
    /// The directory or file of the filesystem that this mount shows.
    root: PathBuf,
    /// The path at which it is shown.
    point: PathBuf,
}

impl Mounts {
    pub fn open() -> Self {
        Self {
            mountinfo: File::open("/proc/self/mountinfo").ok(),
            cached_table: Mutex::default(),
        }
    }

    /// Returns the paths by which other mounts show the root of this one.
    pub fn other_paths_to(&self, mount_id: u64) -> io::Result<Vec<PathBuf>> {
        let table = self.table()?;
        match table.iter().find(|mount| mount.id == mount_id) {
            Some(mount) => Ok(mount.other_paths(&table)),
            None => Ok(Vec::new()),
        }
    }

    /// Returns the paths by which other mounts show `path`, or something that is mounted below it.
    pub fn sources_of(&self, path: &Path) -> Vec<PathBuf> {
        let table = self.table().unwrap_or_default();

        let mut sources = Vec::new();
        for mount in table.iter() {
            if let Ok(relative_path) = path.strip_prefix(&mount.point) {
                for other in mount.other_paths(&table) {
                    sources.push(other.join(relative_path));
                }
            } else if mount.point.starts_with(path) {
                sources.extend(mount.other_paths(&table));
            }
        }
        sources
    }

    /// Returns the mount points at or below `directory`.
    pub fn points_below(&self, directory: &Path) -> io::Result<Vec<PathBuf>> {
        let table = self.table()?;
        let points = table.iter().map(|mount| &mount.point);
        let below = points.filter(|point| point.starts_with(directory));
        Ok(below.cloned().collect())
    }

    /// Returns the current table.
    fn table(&self) -> io::Result<Arc<[Mount]>> {
        let Some(mountinfo) = &self.mountinfo else {
            return Ok(Arc::default());
        };

        let mut cached_table = self.cached_table.lock();
        if may_have_changed(mountinfo) {
            *cached_table = None;
        }
        if let Some(table) = &*cached_table {
            return Ok(table.clone());
        }

        let table = read_table(mountinfo)?;
        *cached_table = Some(table.clone());
        Ok(table)
    }
}

/// Returns whether the mounts may have changed since the last call. The kernel raises `POLLPRI`
/// once after each change, and a failed poll counts as a change too.
fn may_have_changed(mountinfo: &File) -> bool {
    let mut descriptors = [PollFd::new(mountinfo, PollFlags::PRI)];
    let no_wait = Timespec::default();
    poll(&mut descriptors, Some(&no_wait)) != Ok(0)
}

fn read_table(mut mountinfo: &File) -> io::Result<Arc<[Mount]>> {
    let mut text = Vec::new();
    mountinfo.rewind()?;
    mountinfo.read_to_end(&mut text)?;

    let lines = text.split(|&byte| byte == b'\n');
    Ok(lines.filter_map(Mount::parse).collect())
}

impl Mount {
    /// Returns the paths by which the other mounts of `table` show the root of this one.
    fn other_paths(&self, table: &[Self]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for other in table {
            if other.id != self.id
                && other.filesystem == self.filesystem
                && let Ok(relative_path) = self.root.strip_prefix(&other.root)
            {
                paths.push(other.point.join(relative_path));
            }
        }
        paths
    }

    /// Parses a line in the format of `proc_pid_mountinfo(5)`.
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let [id, _parent, device, root, point, rest @ ..] = &fields[..] else {
            return None;
        };
        let filesystem_type = rest.iter().skip_while(|field| **field != b"-").nth(1)?;

        // Each mount of `proc` has a device of its own, although each may show this process.
        let filesystem = if *filesystem_type == b"proc" {
            filesystem_type
        } else {
            device
        };

        Some(Self {
            id: str::from_utf8(id).ok()?.parse().ok()?,
            filesystem: filesystem.to_vec(),
            root: unescape(root),
            point: unescape(point),
        })
    }
}

/// Decodes a path of the table, where a space, a tab, a newline and a backslash are each written
/// as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();

    for piece in pieces {
        let Some((digits, rest)) = piece.split_at_checked(3) else {
            continue;
        };
        if let Ok(digits) = str::from_utf8(digits)
            && let Ok(byte) = u8::from_str_radix(digits, 8)
        {
            path.push(byte);
        }
        path.extend_from_slice(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_its_paths_unescaped() {
        let line = br"41 28 254:0 /srv/a\040b /mnt/c\134d rw,relatime shared:1 - ext4 /dev/vda rw";
        let expected = Mount {
            id: 41,
            filesystem: b"254:0".into(),
            root: "/srv/a b".into(),
            point: r"/mnt/c\d".into(),
        };
        assert_eq!(Mount::parse(line), Some(expected));
    }
}
