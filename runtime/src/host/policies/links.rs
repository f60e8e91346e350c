//! Finds the `file:` patterns whose plain beginning leads through a symbolic link.
//!
//! A file is judged by its real path, so such a pattern does not protect what it seems to. The host
//! does not follow the link for it: whoever could remove or replace the link could then lift the
//! policy, or aim it at somebody else's folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use tokio::sync::oneshot;
use tokio::time::timeout;

/// How long the look-ups may take. A mount that hangs must not keep new rows from binding.
const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Links {
    /// The paths that led through a link, at the last look-up to end.
    pub found: BTreeSet<PathBuf>,
    /// A look-up that was given up. It cannot be cancelled, so no other begins until it ends.
    unfinished: Option<oneshot::Receiver<BTreeSet<PathBuf>>>,
}

impl Links {
    pub async fn update(&mut self, paths: BTreeSet<PathBuf>) -> Result<()> {
        self.finish().await?;
        if paths.is_empty() {
            self.found.clear();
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
        self.found = found.map_err(Error::from_source)?;
        Ok(())
    }
}

fn look_up(mut paths: BTreeSet<PathBuf>) -> BTreeSet<PathBuf> {
    paths.retain(|path| real_path(path) != *path);
    paths
}

/// Says what is wrong with a pattern that begins with `path`.
pub(super) fn describe_link(path: &Path) -> String {
    format!(
        "{path:?} leads through a symbolic link, whose target is not denied: name the real path"
    )
}
