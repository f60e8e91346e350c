//! Lists the whole source of a `cp -r` before anything is made.
//!
//! That copy follows links, and its destination may lie inside its source. A walk that ran beside
//! it could meet the folders that it makes, and never end.

use std::ffi::OsString;
use std::path::PathBuf;

use alcove_core::resource::{Error, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::{MAX_FOLDER_JOBS, Tree};
use crate::commands::check_depth;
use crate::commands::transfer::entry::EntryKind;
use crate::remote::Symlinks;

/// A folder that has yet to be listed.
#[derive(Default)]
struct Unlisted {
    path: PathBuf,
    /// The canonical names of the folders above it. A link can lead back to one of them.
    ancestors: Vec<OsString>,
}

impl Tree<'_> {
    pub(super) async fn survey(&self) -> Result<()> {
        let mut unlisted = vec![Unlisted::default()];
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < MAX_FOLDER_JOBS
                && let Some(folder) = unlisted.pop()
            {
                running.push(async move {
                    let listing = self.survey_folder(&folder).await;
                    match listing {
                        Ok(below) => Ok(below),
                        Err(error) => self.leave_out(&folder.path, error).await.map(|()| vec![]),
                    }
                });
            }
            match running.next().await {
                Some(below) => unlisted.extend(below?),
                None => return Ok(()),
            }
        }
    }

    /// Keeps the listing of one folder, and returns the folders in it.
    async fn survey_folder(&self, folder: &Unlisted) -> Result<Vec<Unlisted>> {
        check_depth(&folder.path)?;
        let from = self.from.join(&folder.path);
        let canonical = from.canonical_name().await;
        if folder.ancestors.contains(&canonical) {
            return Err(Error::invalid("it is a link to a directory that holds it"));
        }
        let entries = from.list(Symlinks::Follow).await?;

        let mut ancestors = folder.ancestors.clone();
        ancestors.push(canonical);
        let below = entries
            .iter()
            .filter(|entry| entry.kind == EntryKind::Directory)
            .map(|entry| Unlisted {
                path: folder.path.join(&entry.name),
                ancestors: ancestors.clone(),
            })
            .collect();

        let path = folder.path.clone();
        self.surveyed.borrow_mut().insert(path, entries);
        Ok(below)
    }
}
