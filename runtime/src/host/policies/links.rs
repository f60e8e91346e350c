//! Finds where the paths that `file:` patterns begin with really are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// How long the look-ups may take. A mount that hangs must not keep new rows from binding.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);

/// The real path of each path that goes through a link.
pub(super) type RealPaths = BTreeMap<PathBuf, PathBuf>;

#[derive(Default)]
pub(super) struct Links {
    /// What the last look-up to end has found.
    pub real_paths: RealPaths,
    /// A look-up that was given up. It cannot be cancelled, so no other begins until it ends.
    unfinished: Option<oneshot::Receiver<RealPaths>>,
}

impl Links {
    pub async fn update(&mut self, paths: BTreeSet<PathBuf>) -> Result<()> {
        self.finish().await?;
        if paths.is_empty() {
            self.real_paths.clear();
            return Ok(());
        }

        // The runtime would wait for one of its own blocking threads when it shuts down.
        let (sender, receiver) = oneshot::channel();
        std::thread::Builder::new()
            .spawn(move || drop(sender.send(look_up(paths))))
            .map_err(Error::from_source)?;
        self.unfinished = Some(receiver);
        self.finish().await
    }

    async fn finish(&mut self) -> Result<()> {
        let Some(receiver) = &mut self.unfinished else {
            return Ok(());
        };
        let found = timeout(LOOK_UP_TIMEOUT, receiver).await.map_err(|_| {
            Error::timed_out("a path that a file: pattern begins with does not answer")
        })?;
        self.unfinished = None;
        self.real_paths = found.map_err(Error::from_source)?;
        Ok(())
    }
}

fn look_up(paths: BTreeSet<PathBuf>) -> RealPaths {
    let mut real_paths = RealPaths::new();
    for path in paths {
        let real = real_path(&path);
        if real != path {
            real_paths.insert(path, real);
        }
    }
    real_paths
}
