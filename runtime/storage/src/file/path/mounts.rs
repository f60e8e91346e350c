//! The kernel's table of mounts, which alone can say where a bind mount was taken from.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub(super) struct Mounts {
    /// It is missing where `/proc` is not mounted.
    source: Option<File>,
    table: Mutex<Option<Arc<[Mount]>>>,
}

#[derive(Debug, PartialEq)]
struct Mount {
    id: u64,
    /// It is the same for all mounts that show the same files.
    filesystem: Vec<u8>,
    /// The directory or file of the filesystem that this mount shows.
    root: PathBuf,
    point: PathBuf,
}

impl Mounts {
    pub fn open() -> Self {
        Self {
            source: File::open("/proc/self/mountinfo").ok(),
            table: Mutex::default(),
        }
    }

    /// The paths by which other mounts show the top of this one.
    pub fn other_paths_to(&self, mount: u64) -> std::io::Result<Vec<PathBuf>> {
        let table = self.table()?;
        let this = table.iter().find(|candidate| candidate.id == mount);
        Ok(this
            .map(|this| this.other_paths(&table))
            .unwrap_or_default())
    }

    /// The paths by which other mounts show `path`, or something that is mounted below it.
    pub fn sources_of(&self, path: &Path) -> Vec<PathBuf> {
        let table = self.table().unwrap_or_default();
        let mut sources = Vec::new();
        for mount in table.iter() {
            if let Ok(rest) = path.strip_prefix(&mount.point) {
                sources.extend(
                    mount
                        .other_paths(&table)
                        .iter()
                        .map(|other| other.join(rest)),
                );
            } else if mount.point.starts_with(path) {
                sources.extend(mount.other_paths(&table));
            }
        }
        sources
    }

    pub fn points_below(&self, directory: &Path) -> std::io::Result<Vec<PathBuf>> {
        Ok(self
            .table()?
            .iter()
            .map(|mount| mount.point.clone())
            .filter(|point| point.starts_with(directory))
            .collect())
    }

    fn table(&self) -> std::io::Result<Arc<[Mount]>> {
        let Some(mut source) = self.source.as_ref() else {
            return Ok(Arc::default());
        };
        let mut table = self.table.lock();
        // The kernel raises this condition once after each change to the mounts.
        if poll(
            &mut [PollFd::new(source, PollFlags::PRI)],
            Some(&Timespec::default()),
        ) != Ok(0)
        {
            *table = None;
        }
        if let Some(table) = &*table {
            return Ok(table.clone());
        }
        let mut text = Vec::new();
        source.rewind()?;
        source.read_to_end(&mut text)?;
        Ok(table
            .insert(
                text.split(|&byte| byte == b'\n')
                    .filter_map(Mount::parse)
                    .collect(),
            )
            .clone())
    }
}

impl Mount {
    fn other_paths(&self, table: &[Self]) -> Vec<PathBuf> {
        let siblings = table
            .iter()
            .filter(|other| other.id != self.id && other.filesystem == self.filesystem);
        siblings
            .filter_map(|other| Some(other.point.join(self.root.strip_prefix(&other.root).ok()?)))
            .collect()
    }

    /// The fields are those of `proc_pid_mountinfo(5)`.
    fn parse(line: &[u8]) -> Option<Self> {
        let fields: Vec<&[u8]> = line.split(|&byte| byte == b' ').collect();
        let [id, _parent, device, root, point, options @ ..] = &fields[..] else {
            return None;
        };
        let kind = options.iter().skip_while(|field| **field != b"-").nth(1)?;
        // Each mount of `proc` has a device of its own, although each may show this process.
        let filesystem = if *kind == b"proc" { kind } else { device };
        Some(Self {
            id: str::from_utf8(id).ok()?.parse().ok()?,
            filesystem: filesystem.to_vec(),
            root: unescape(root),
            point: unescape(point),
        })
    }
}

/// A space, a tab, a newline and a backslash are each written as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut path = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        path.extend(
            str::from_utf8(digits)
                .ok()
                .and_then(|digits| u8::from_str_radix(digits, 8).ok()),
        );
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
