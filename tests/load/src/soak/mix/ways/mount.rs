//! `alcovectl mount` of all that a token reaches, used through ordinary system calls.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use serde_json::Value;

use super::{Session, judge_start, path_of};
use crate::bench::programs::alcovectl;
use crate::mount::Mount;
use crate::process::poll_until_at_most;
use crate::soak::mix::context::Context;
use crate::soak::mix::token::{Interruption, Refusal, Token};
use crate::soak::mix::watchdog::Watchdog;
use crate::{Result, ensure};

pub struct MountedFolder<'a> {
    token: &'a Token,
    // The mount is dropped first, so that the watchdog covers the unmounting.
    mount: Mount,
    watchdog: Watchdog,
    spool: PathBuf,
    /// The URIs whose saves failed. The spool rightly keeps what was written to those.
    unsaved: Vec<String>,
}

impl<'a> MountedFolder<'a> {
    /// Starts a mount, with its mount point, its spool and its log in `folder`.
    pub fn open(context: &Context, folder: &str, token: &'a Token) -> Result<Self> {
        let folder = context.dir.path(folder);
        let log_path = folder.join("log");
        let mut command = alcovectl(context.build, context.daemon, &token.secret)?;
        command.env("XDG_STATE_HOME", &folder).arg("mount");

        let start = || Mount::start(command, folder.join("mounted"), &log_path);
        let mount = judge_start(token, &log_path, start)?;
        Ok(Self {
            token,
            watchdog: Watchdog::start(mount.process()),
            mount,
            spool: folder.join("alcove/spool"),
            unsaved: Vec::new(),
        })
    }

    fn path(&self, uri: &str) -> PathBuf {
        self.mount.path.join(path_of(uri))
    }

    /// Runs system calls on the path of `uri`. A token that is refused gives `EACCES`, and a stream
    /// that is cut gives `EIO`.
    fn access<T>(&self, uri: &str, calls: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        self.watchdog.reset();
        calls(&self.path(uri)).map_err(|error| {
            let message = format!("{uri}: {error}");
            match Errno::from_io_error(&error) {
                Some(Errno::ACCESS) => Refusal(message).into(),
                Some(Errno::IO) => Interruption(message).into(),
                _ => message.into(),
            }
        })
    }

    /// Opens a file and writes to it. The write is acknowledged by `fsync`, because the standard
    /// library does not give the result of `close`.
    fn save(&mut self, uri: &str, options: &OpenOptions, content: &[u8]) -> Result {
        let result = self.token.judge(|| {
            self.access(uri, |path| {
                let mut file = options.open(path)?;
                file.write_all(content)?;
                file.sync_all()
            })
        });
        if result.is_err() {
            self.unsaved.push(uri.to_owned());
        }
        result
    }

    /// Returns the files in the spool that belong to no failed save.
    fn leaked_spool_files(&self) -> Result<Vec<PathBuf>> {
        let mut leaked = Vec::new();
        for entry in fs::read_dir(&self.spool)? {
            let path = entry?.path();
            // A file with no note, or with one that is still being written, counts as leaked.
            let note = fs::read(path.with_extension("json")).unwrap_or_default();
            let note: Value = serde_json::from_slice(&note).unwrap_or_default();
            if !self.unsaved.iter().any(|uri| note["uri"] == *uri) {
                leaked.push(path);
            }
        }
        Ok(leaked)
    }
}

impl Session for MountedFolder<'_> {
    fn read(&mut self, uri: &str) -> Result<Vec<u8>> {
        self.token
            .judge_refusal(|| self.access(uri, |path| fs::read(path)))
    }

    fn list(&mut self, uri: &str) -> Result<Vec<String>> {
        let list = |path: &Path| {
            let mut names = Vec::new();
            for entry in fs::read_dir(path)? {
                names.push(entry?.file_name().to_string_lossy().into_owned());
            }
            Ok(names)
        };
        self.token.judge_refusal(|| self.access(uri, list))
    }

    fn write(&mut self, uri: &str, content: &[u8]) -> Result {
        let mut options = File::options();
        options.write(true).create(true).truncate(true);
        self.save(uri, &options, content)
    }

    fn append(&mut self, uri: &str, content: &[u8]) -> Result {
        self.save(uri, File::options().append(true), content)
    }

    fn rename(&mut self, source: &str, destination: &str) -> Result {
        let destination = self.path(destination);
        self.token
            .judge(|| self.access(source, |path| fs::rename(path, destination)))
    }

    fn delete(&mut self, uri: &str) -> Result {
        self.token
            .judge(|| self.access(uri, |path| fs::remove_file(path)))
    }

    /// Checks the spool while the mount still runs, so that its exit cannot clear up after a leak.
    fn close(self: Box<Self>) -> Result {
        self.watchdog.reset();
        // The kernel tells a mount that a file is closed only after `close` has returned.
        let count = poll_until_at_most(0.0, || Ok(self.leaked_spool_files()?.len() as f64))?;
        ensure!(
            count == 0.0,
            "the spool still has {:?}",
            self.leaked_spool_files()?
        );

        // The next mount would otherwise find the files that this one had to keep.
        let spool = self.spool.clone();
        drop(self);
        Ok(fs::remove_dir_all(spool)?)
    }
}
