//! Mounts the same folder through `alcovectl mount` and through `rclone mount`.

use std::process::Command;

use crate::Result;
use crate::bench::programs::alcovectl;
use crate::bench::transfers::HOME;
use crate::bench::transfers::peers::{Peer, rclone_command};
use crate::bench::transfers::servers::SERVED;
use crate::daemon::{Daemon, TOKEN};
use crate::mount::Mount;
use crate::test_dir::{Build, TestDir};

/// The mount point, relative to the daemon's directory.
const MOUNT_POINT: &str = "mounted";

/// Without these, rclone sends at most 100 requests a second, and holds each file back for 5 s.
/// With no delay at all, it would upload during `close`, one file at a time.
const RCLONE_TUNING: [&str; 4] = ["--webdav-pacer-min-sleep", "0", "--vfs-write-back", "10ms"];

/// A way to mount the served files.
#[derive(Clone, Copy)]
pub enum Mounter<'a> {
    File(&'a Build, &'a Daemon),
    Home(&'a Build, &'a Daemon),
    RcloneTuned(&'a Peer),
    RcloneDefault(&'a Peer),
}

impl Mounter<'_> {
    /// Returns where its server keeps the files, relative to the daemon's directory.
    pub fn folder_on_disk(self) -> &'static str {
        match self {
            Self::Home(..) => HOME,
            _ => SERVED,
        }
    }

    /// Starts a new mount, which has nothing cached.
    pub fn mount(self, dir: &TestDir) -> Result<Mount> {
        let log_path = dir.path("mount.log");
        Mount::start(self.command(dir)?, dir.path(MOUNT_POINT), &log_path)
    }

    /// Returns the command but for its last argument, the mount point.
    fn command(self, dir: &TestDir) -> Result<Command> {
        let alcove = |build, daemon, uri: &str| {
            let mut command = alcovectl(build, daemon, TOKEN)?;
            command.env("XDG_STATE_HOME", dir.path("state"));
            command.args(["mount", uri]);
            Ok(command)
        };
        let rclone = |server: &Peer, tuning: &[&str]| {
            let mut command = rclone_command(dir);
            let url = format!("http://{}", server.folder.address);
            command.args(["mount", "--webdav-url", &url, "--vfs-cache-mode", "writes"]);
            command.args(["--cache-dir", "rclone-cache"]).args(tuning);
            command.arg(":webdav:");
            Ok(command)
        };
        match self {
            Self::File(build, daemon) => alcove(build, daemon, &dir.uri(SERVED)),
            Self::Home(build, daemon) => alcove(build, daemon, "home:///"),
            Self::RcloneTuned(server) => rclone(server, &RCLONE_TUNING),
            Self::RcloneDefault(server) => rclone(server, &[]),
        }
    }
}
