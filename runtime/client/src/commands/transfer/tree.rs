//! Copies a tree of directories through this program, one file at a time.
//!
//! As with `cp -r`, something below the top that cannot be copied is reported and skipped. The
//! rest is still copied, and the command fails at its end.

use alcove_core::resource::{Error, ErrorKind, Kind, Result};
use alcove_core::text::printable;

use super::location::Location;
use crate::endpoint::Endpoint;
use crate::output;
use crate::remote::{IfExists, Remote};

/// The state of the copy of one tree.
pub(super) struct TreeCopier<'a> {
    /// Where to connect again if the host ends the connection.
    endpoint: &'a Endpoint,
    remote: Remote,
    if_exists: IfExists,
    /// The number of files and directories that could not be copied.
    skipped: usize,
}

/// A file or a directory, and where its copy goes.
struct CopyItem {
    from: Location,
    to: Location,
}

/// Everything in a tree that is to be copied.
#[derive(Default)]
struct CopyPlan {
    /// The top comes first, and each directory comes before those that are inside it.
    directories: Vec<CopyItem>,
    files: Vec<CopyItem>,
}

/// A directory that has yet to be listed.
struct PendingDirectory {
    directory: CopyItem,
    /// The canonical locations of the directories above it. A link can lead back to one of them.
    ancestors: Vec<Location>,
}

impl<'a> TreeCopier<'a> {
    pub fn new(endpoint: &'a Endpoint, remote: Remote, if_exists: IfExists) -> Self {
        Self {
            endpoint,
            remote,
            if_exists,
            skipped: 0,
        }
    }

    /// Copies the directory `from`, and all that is in it, to `to`.
    pub async fn copy(&mut self, from: Location, to: Location) -> Result<()> {
        // All is listed before anything is made, since the destination may lie inside the source.
        let plan = self.plan(CopyItem { from, to }).await?;
        self.make_directories(&plan.directories).await?;
        self.copy_files(&plan.files).await?;

        match self.skipped {
            0 => Ok(()),
            count => Err(Error::failed(format!(
                "all was copied but for the {count} named above"
            ))),
        }
    }

    /// Lists the whole tree below `top`.
    async fn plan(&mut self, top: CopyItem) -> Result<CopyPlan> {
        let mut plan = CopyPlan::default();
        let mut stack = vec![PendingDirectory {
            directory: top,
            ancestors: Vec::new(),
        }];

        while let Some(pending) = stack.pop() {
            let directory = pending.directory;
            let mut ancestors = pending.ancestors;
            let is_top = ancestors.is_empty();

            let canonical = directory.from.canonicalize(&self.remote).await;
            let listing = if ancestors.contains(&canonical) {
                Err(Error::invalid("it is a link to a directory that holds it"))
            } else {
                directory.from.list(&self.remote).await
            };
            let entries = match listing {
                Ok(entries) => entries,
                Err(error) if is_top => return Err(error),
                Err(error) => {
                    self.skip(&directory.from, error).await?;
                    continue;
                }
            };

            ancestors.push(canonical);
            for entry in entries {
                let item = CopyItem {
                    from: directory.from.child(&entry.name),
                    to: directory.to.child(&entry.name),
                };
                if entry.kind == Kind::Directory {
                    stack.push(PendingDirectory {
                        directory: item,
                        ancestors: ancestors.clone(),
                    });
                } else {
                    plan.files.push(item);
                }
            }
            plan.directories.push(directory);
        }
        Ok(plan)
    }

    async fn make_directories(&mut self, directories: &[CopyItem]) -> Result<()> {
        for (index, CopyItem { from, to }) in directories.iter().enumerate() {
            let is_top = index == 0;
            match to.mkdir(&self.remote, from).await {
                Ok(()) => {}
                Err(error) if is_top => return Err(error),
                Err(error) => self.skip(from, error).await?,
            }
        }
        Ok(())
    }

    async fn copy_files(&mut self, files: &[CopyItem]) -> Result<()> {
        let progress = output::progress(files.len() as u64, "{pos}/{len} files");
        for CopyItem { from, to } in files {
            if let Err(error) = from.copy_file(&self.remote, to, self.if_exists).await {
                self.skip(from, error).await?;
            }
            progress.inc(1);
        }
        Ok(())
    }

    /// Reports that `source` is not copied. Fails only if the host can no longer be reached.
    async fn skip(&mut self, source: &Location, error: Error) -> Result<()> {
        let message = format!("left out {source}: {error}");
        eprintln!("alcovectl: {}", printable(&message));
        self.skipped += 1;

        // A host may end a connection that sends it too large a message.
        if error.is(ErrorKind::Failed) && !self.remote.is_connected().await {
            self.remote = self.endpoint.connect().await?;
        }
        Ok(())
    }
}
