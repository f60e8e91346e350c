//! Makes directories, and removes and changes names.

use std::ffi::OsStr;
use std::path::Path;

use alcove_core::resource::{
    Attributes, ChangeKind, Error, ErrorKind, Kind, Operation, Result, TransferKind, Uri,
};
use fuser::INodeNo;
use rustix::io::Errno;
use tokio::time::Instant;

use super::Mount;
use super::attributes::Entry;
use super::errno::refusal;
use super::file::FileState;
use super::host::Attempt;
use super::listing::lists_all_names;
use super::path_lock::{Access, Target};
use super::stat::Stat;
use super::tree::Presence;
use crate::remote::{DeleteMode, IfExists, Remote};

/// A name in a directory.
#[derive(Clone, Copy)]
pub(super) struct Name<'a> {
    pub parent: INodeNo,
    pub name: &'a OsStr,
}

impl<'a> Name<'a> {
    pub fn new(parent: INodeNo, name: &'a OsStr) -> Self {
        Self { parent, name }
    }

    /// Refuses a new name that is not UTF-8. `file:` would take it, but no listing can spell it.
    pub fn check_listable(&self) -> Result<()> {
        let text = self.name.to_str();
        text.map(drop).ok_or_else(|| refusal(Errno::INVAL))
    }
}

impl<'a> From<Name<'a>> for Target<'a> {
    fn from(name: Name<'a>) -> Self {
        Self::Child(name.parent, name.name)
    }
}

impl Mount {
    pub async fn make_directory(&self, at: Name<'_>) -> Result<Entry> {
        at.check_listable()?;
        let locked = self.lock_path(at.into(), Access::Change).await?;
        let uri = &self.uri_to_change(&locked.path)?;
        let question = self.watches.question_in(&locked.path);
        let making = self.host.call(|remote, _| async move {
            let made = remote.mkdir(uri).await;
            made.map_err(|error| read_only_or(error, &remote, uri))?;
            Ok(lists_all_names(&remote, uri))
        });
        let lists_all_names = making.await?;

        let mut tree = self.tree.lock();
        let ino = tree.add(at.parent, at.name, Stat::of_kind(Kind::Directory))?;
        let directory = tree.directory_mut(ino)?;
        directory.listing_expires = Some(Instant::now() + question.lifetime);
        directory.lists_all_names = lists_all_names;
        Entry::hand_out(&mut tree, ino)
    }

    pub async fn remove_file(&self, at: Name<'_>) -> Result<()> {
        let ino = self.known_child(at)?;
        let state = self.keep_for_open_handles(ino).await;

        let locked = self.lock_path(at.into(), Access::Change).await?;
        let uri = &self.uri_to_change(&locked.path)?;
        if self.tree.lock().node(ino)?.presence != Presence::New {
            let deleting = self
                .host
                .call(|remote, attempt| delete(remote, uri, attempt));
            self.doubt_if_failed(&[&locked.path], deleting.await)?;
        }
        self.tree.lock().unlink(at.parent, at.name);
        FileState::note_unlinked(state);
        Ok(())
    }

    pub async fn remove_directory(&self, at: Name<'_>) -> Result<()> {
        let ino = self.known_child(at)?;
        let locked = self.lock_path(at.into(), Access::Change).await?;
        self.delete_directory(ino, &locked.path).await?;
        self.tree.lock().unlink(at.parent, at.name);
        Ok(())
    }

    pub async fn rename(&self, from: Name<'_>, to: Name<'_>, if_exists: IfExists) -> Result<()> {
        to.check_listable()?;
        let ino = self.known_child(from)?;
        let replaced = self.tree.lock().child(to.parent, to.name);
        self.check_movable(from, to).await?;

        // The host can move only what it has. The kernel keeps other renames off both files.
        let _state = self.save_and_lock(ino).await?;
        let replaced_state = match replaced {
            Some(replaced) => self.keep_for_open_handles(replaced).await,
            None => None,
        };
        let targets = [from.into(), to.into()];
        let ([source, destination], _guard) = self.lock_paths(targets, Access::Change).await?;

        let is_directory = self.tree.lock().node(ino)?.directory.is_some();
        let mut on_host = IfExists::Fail;
        match replaced.filter(|_| if_exists == IfExists::Replace) {
            // The host would replace a whole tree, where only an empty directory may give way.
            Some(replaced) if is_directory => self.delete_directory(replaced, &destination).await?,
            Some(_) => on_host = IfExists::Replace,
            None => {}
        }

        let source_uri = &self.uri_to_change(&source)?;
        let destination_uri = &self.uri_to_change(&destination)?;
        let moving = self.host.long_call(|remote, attempt| {
            move_resource(remote, source_uri, destination_uri, on_host, attempt)
        });
        match self.doubt_if_failed(&[&source, &destination], moving.await) {
            // Something has taken the name meanwhile. The kernel will look at it, and ask again.
            Err(error) if error.is(ErrorKind::Exists) && if_exists == IfExists::Replace => {
                Err(refusal(Errno::STALE))
            }
            Err(error) => Err(error),
            Ok(()) => {
                FileState::note_unlinked(replaced_state);
                self.tree.lock().rename(ino, to.parent, to.name)?;
                if is_directory {
                    self.readdress_drafts();
                }
                Ok(())
            }
        }
    }

    /// Fails if the host would refuse a write at `path`. A write goes up only at `close`, whose
    /// result many programs ignore, so this is asked when a file is opened.
    pub async fn check_writable(&self, path: &Path) -> Result<()> {
        if self.is_read_only {
            return Err(refusal(Errno::ROFS));
        }
        let uri = &self.uri_at(path).map_err(|_| refusal(Errno::ACCESS))?;
        let asking = self.host.call(|remote, _| async move {
            // Another kind of host has no way to ask.
            if !remote.has_transfers(uri) {
                return Ok(());
            }
            remote.set_attributes(uri, Attributes::new()).await
        });
        match asking.await {
            Err(error) if error.is(ErrorKind::Unsupported) => Err(refusal(Errno::ROFS)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) => {
                Ok(())
            }
            result => result,
        }
    }

    /// Returns the URI of a name that is to be made or removed. Those in the top are fixed.
    pub fn uri_to_change(&self, path: &Path) -> Result<String> {
        let uri = self.uri_at(path).ok();
        let uri = uri.filter(|_| !self.layout.is_in_top(path));
        uri.ok_or_else(|| refusal(Errno::PERM))
    }

    /// The kernel has just looked the name up, so it is missing only if it has gone since.
    fn known_child(&self, at: Name<'_>) -> Result<INodeNo> {
        let child = self.tree.lock().child(at.parent, at.name);
        child.ok_or_else(|| refusal(Errno::STALE))
    }

    /// Fails with `EXDEV` where the host cannot move, which has `mv` copy and delete.
    async fn check_movable(&self, from: Name<'_>, to: Name<'_>) -> Result<()> {
        let root_of = |at: Name<'_>| {
            let folder = self.tree.lock().path(at.parent)?;
            let root = self.layout.root_of(&folder);
            root.ok_or_else(|| refusal(Errno::PERM))
        };
        let root = root_of(from)?;
        let remote = self.host.remote().await?;
        let has_move = remote.has_operation(root.uri.scheme(), Operation::Move);
        if !has_move || root.path != root_of(to)?.path {
            return Err(refusal(Errno::XDEV));
        }
        Ok(())
    }

    async fn delete_directory(&self, ino: INodeNo, path: &Path) -> Result<()> {
        let uri = &self.uri_to_change(path)?;
        if self.tree.lock().holds_new_file(ino)? {
            return Err(refusal(Errno::NOTEMPTY));
        }
        let deleting = self.host.call(|remote, attempt| async move {
            let result = delete(remote.clone(), uri, attempt).await;
            // A provider, or another kind of host, refuses one that is not empty in its own words.
            if let Err(error) = &result
                && error.reason().is_none()
                && remote.list(uri).await.is_ok_and(|names| !names.is_empty())
            {
                return Err(refusal(Errno::NOTEMPTY));
            }
            result
        });
        self.doubt_if_failed(&[path], deleting.await)
    }

    /// A change that fails may have met something unexpected, or have been made in part.
    fn doubt_if_failed(&self, paths: &[&Path], result: Result<()>) -> Result<()> {
        if result.as_ref().is_err_and(|it| !it.is(ErrorKind::Denied)) {
            for path in paths {
                self.tree.lock().doubt(path, ChangeKind::Deleted);
            }
        }
        result
    }
}

async fn delete(remote: Remote, uri: &str, attempt: Attempt) -> Result<()> {
    match remote.delete(uri, DeleteMode::NonRecursive).await {
        Err(error) if error.is(ErrorKind::NotFound) && attempt == Attempt::Repeat => Ok(()),
        result => result.map_err(|error| read_only_or(error, &remote, uri)),
    }
}

/// Returns `EROFS` in place of a missing operation, if the scheme cannot be written at all.
fn read_only_or(error: Error, remote: &Remote, uri: &str) -> Error {
    let has_put = |uri: Uri| remote.has_operation(uri.scheme(), Operation::Put);
    if error.is(ErrorKind::Unsupported) && !Uri::parse(uri).is_ok_and(has_put) {
        return refusal(Errno::ROFS);
    }
    error
}

async fn move_resource(
    remote: Remote,
    source: &str,
    destination: &str,
    if_exists: IfExists,
    attempt: Attempt,
) -> Result<()> {
    if attempt == Attempt::Repeat && Error::optional(remote.resolve(source).await)?.is_none() {
        return remote.resolve(destination).await.map(drop);
    }
    let kind = TransferKind::Move;
    remote.transfer(kind, source, destination, if_exists).await
}
