//! A folder that a child process has mounted through FUSE.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;

use crate::Result;
use crate::bench::programs::await_start;
use crate::process::Process;

/// A mounted folder, which is unmounted on drop.
pub struct Mount {
    pub path: PathBuf,
    child: Child,
}

impl Mount {
    /// Runs `command` with `path` as its last argument, and waits until that is mounted.
    pub fn start(mut command: Command, path: PathBuf, log_path: &Path) -> Result<Self> {
        fs::create_dir_all(&path)?;
        let unmounted_device = path.metadata()?.dev();

        command.arg(&path).stdout(Stdio::null());
        let child = command.stderr(File::create(log_path)?).spawn()?;
        let mut mount = Self { path, child };

        let is_ready = || Ok(mount.path.metadata()?.dev() != unmounted_device);
        await_start("the mount", &mut mount.child, log_path, is_ready)?;
        Ok(mount)
    }

    pub fn process(&self) -> Process {
        Process::from_id(self.child.id())
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // SIGKILL would leave a dead mount behind.
        if let Ok(None) = self.child.try_wait() {
            let _ = self.process().send_signal(Signal::TERM);
            let _ = self.child.wait();
        }
    }
}
