//! Serves the same files from `file:`, `home:`, rclone and nginx, and times the four in turns.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::Command;

use super::HOME;
use super::peers::Peer;
use crate::Result;
use crate::bench::programs::is_installed;
use crate::bench::timing::{Sampler, interleaved_medians, time_command};
use crate::daemon::Daemon;
use crate::http::Folder;
use crate::report::Figure::{self, Seconds};
use crate::report::{Reference, Table};
use crate::test_dir::TestDir;

/// The folder that `file:` and the peers serve, relative to the daemon's directory.
pub const SERVED: &str = "served";

/// Links each file below [`SERVED`] into the Home, so that every server reads the very same pages
/// of the kernel's cache.
pub fn link_into_home(dir: &TestDir) -> Result {
    for path in dir.files_below(SERVED)? {
        let link = dir.path(&format!("{HOME}/{path}"));
        if let Some(parent) = link.parent() {
            fs::create_dir_all(parent)?;
        }
        fs::hard_link(dir.path(&format!("{SERVED}/{path}")), link)?;
    }
    Ok(())
}

/// Runs sync(1), which writes out all dirty pages, and returns the seconds that it took.
pub fn flush_dirty_pages() -> Result<f64> {
    time_command(&mut Command::new("sync"))
}

/// The running servers. A peer is `None` if it takes no part.
pub struct Servers {
    file: Folder,
    home: Folder,
    rclone: Option<Peer>,
    nginx: Option<Peer>,
    /// The files that they all serve.
    served: Vec<PathBuf>,
    _daemon: Daemon,
}

/// The median time of one workload on each server.
pub struct Times {
    pub file: Figure,
    pub home: Figure,
    pub rclone: Option<Reference<'static>>,
    pub nginx: Option<Reference<'static>>,
}

impl Servers {
    /// Serves the files below [`SERVED`], which must all be there, from the daemon and from rclone.
    pub fn start(dir: &TestDir, table: &mut Table) -> Result<Self> {
        link_into_home(dir)?;
        flush_dirty_pages()?;

        let daemon = dir.start_daemon()?;
        let rclone = is_installed("rclone", table).then(|| Peer::rclone(dir, SERVED));
        Ok(Self {
            file: daemon.webdav(&dir.uri(SERVED)),
            home: daemon.webdav("home:///"),
            rclone: rclone.transpose()?,
            nginx: None,
            served: dir.paths_below(SERVED)?,
            _daemon: daemon,
        })
    }

    /// Like [`Self::start`], but with nginx too.
    pub fn start_with_nginx(dir: &TestDir, table: &mut Table) -> Result<Self> {
        let mut servers = Self::start(dir, table)?;
        if is_installed("nginx", table) {
            servers.nginx = Some(Peer::nginx(dir, SERVED)?);
        }
        Ok(servers)
    }

    /// Makes a sampler for each server's folder with `sampler_for`, and runs them in turns.
    ///
    /// A sampler must connect again for each round, since a server may close a connection that
    /// idles while the others have their turns.
    pub fn time<'a>(
        &'a self,
        rounds: usize,
        sampler_for: impl Fn(&'a Folder) -> Result<Sampler<'a>>,
    ) -> Result<Times> {
        let mut samplers = vec![sampler_for(&self.file)?, sampler_for(&self.home)?];
        for peer in self.rclone.iter().chain(&self.nginx) {
            samplers.push(sampler_for(&peer.folder)?);
        }
        let samplers = samplers
            .into_iter()
            .map(|sampler| with_warm_cache(self.served.clone(), sampler));
        let medians = interleaved_medians(rounds, samplers.collect())?;

        let mut peer_medians = medians[2..].iter();
        let mut next_reference = |peer: &Option<Peer>, label| {
            let seconds = peer.as_ref().and_then(|_| peer_medians.next())?;
            Some(Reference::new(Seconds(*seconds), label))
        };
        Ok(Times {
            file: Seconds(medians[0]),
            home: Seconds(medians[1]),
            rclone: next_reference(&self.rclone, "rclone"),
            nginx: next_reference(&self.nginx, "nginx"),
        })
    }
}

/// Returns `sampler`, which first reads each of `files`. rclone drops what it has read from the
/// kernel's cache, so whoever came next would otherwise read from the disk.
pub fn with_warm_cache(files: Vec<PathBuf>, mut sampler: Sampler) -> Sampler {
    Box::new(move || {
        for path in &files {
            io::copy(&mut File::open(path)?, &mut io::sink())?;
        }
        sampler()
    })
}
