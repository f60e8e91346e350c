//! Finds out what is at a name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use alcove_core::resource::{ByteRange, Error, ErrorKind, Kind, Operation, Result, Space, Uri};
use fuser::INodeNo;
use rustix::io::Errno;
use tokio::time::Instant;

use super::Mount;
use super::attributes::Entry;
use super::errno::refusal;
use super::listing::{MAX_NAME_BYTES, top_names};
use super::path_lock::{Access, Target};
use super::stat::Stat;
use super::tree::{Presence, Question};
use crate::remote::{Remote, Symlinks, parse_metadata};

pub(super) enum Lookup {
    Found(Entry),
    /// The kernel may take the name to be missing for this long.
    Missing(Duration),
}

impl Mount {
    pub async fn look_up(&self, parent: INodeNo, name: &OsStr) -> Result<Lookup> {
        if name.len() > MAX_NAME_BYTES {
            return Err(refusal(Errno::NAMETOOLONG));
        }
        if let Some(known) = self.look_up_known(parent, name)? {
            return Ok(known);
        }

        let target = Target::Child(parent, name);
        let locked = self.lock_path(target, Access::Look).await?;
        let (found, question) = self.fetch_stat(&locked.path).await?;

        let mut tree = self.tree.lock();
        match tree.record(parent, name, found, question)? {
            Some(ino) => Entry::hand_out(&mut tree, ino).map(Lookup::Found),
            None => tree
                .record_absence(parent, name, question)
                .map(Lookup::Missing),
        }
    }

    fn look_up_known(&self, parent: INodeNo, name: &OsStr) -> Result<Option<Lookup>> {
        let mut tree = self.tree.lock();
        if let Some(ino) = tree.child(parent, name) {
            if !tree.node(ino)?.is_fresh() {
                return Ok(None);
            }
            return Ok(Some(Lookup::Found(Entry::hand_out(&mut tree, ino)?)));
        }

        let directory = tree.directory(parent)?;
        // A listing cannot spell a name that is not UTF-8.
        let is_missing = directory.lists_all_names && name.to_str().is_some();
        let Some(lifetime) = directory.listing_lifetime().filter(|_| is_missing) else {
            return Ok(None);
        };
        let asked = Instant::now();
        let lifetime = tree.record_absence(parent, name, Question { asked, lifetime })?;
        Ok(Some(Lookup::Missing(lifetime)))
    }

    /// Asks the host about a node, if what is known of it has expired.
    pub async fn refresh_if_expired(&self, ino: INodeNo) -> Result<()> {
        // The top is always a directory. A host that lists its own disk may be who asks.
        if ino == INodeNo::ROOT || self.tree.lock().node(ino)?.is_fresh() {
            return Ok(());
        }
        self.refresh(ino).await
    }

    /// Asks the host about a node. If that has gone, it is marked as vanished.
    pub async fn refresh(&self, ino: INodeNo) -> Result<()> {
        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        let (parent, name) = {
            let tree = self.tree.lock();
            let node = tree.node(ino)?;
            if node.presence != Presence::Present || node.unsaved.is_some() {
                return Ok(());
            }
            (node.parent, node.name.clone())
        };
        let (found, question) = self.fetch_stat(&locked.path).await?;
        self.tree.lock().record(parent, &name, found, question)?;
        Ok(())
    }

    /// Asks the host what is at a path, which the caller has locked.
    pub async fn fetch_stat(&self, path: &Path) -> Result<(Option<Stat>, Question)> {
        let question = self.watches.question_in(path.parent().unwrap_or(path));
        let Ok(uri) = self.layout.uri(path) else {
            return Ok((None, question));
        };
        let found = if self.layout.is_in_top(path) {
            let name = path.as_os_str();
            self.host
                .call(|remote, _| stat_root(remote, name, &uri))
                .await?
        } else {
            self.host.call(|remote, _| stat(remote, &uri)).await?
        };
        Ok((found, question))
    }

    /// Returns a link's text. The host tells only where it leads in the end.
    pub async fn read_link(&self, ino: INodeNo) -> Result<PathBuf> {
        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        let uri = &self.uri_at(&locked.path)?;
        let resolving = self
            .host
            .call(|remote, _| async move { remote.resolve_with(uri, Symlinks::Follow).await });
        let target = Uri::parse(&parse_metadata(uri, &resolving.await?).uri)?;

        // Another kind of host gives the link's own URI back.
        if target == self.layout.uri(&locked.path)? {
            return Err(refusal(Errno::OPNOTSUPP));
        }
        let text = self.layout.link_text(&locked.path, &target);
        text.ok_or_else(|| refusal(Errno::ACCESS))
    }

    /// Returns the room in the quota or the disk that a node counts against, if the host tells it.
    pub async fn space(&self, ino: INodeNo) -> Result<Option<Space>> {
        let path = self.tree.lock().path(ino)?;
        let Ok(uri) = &self.uri_at(&path) else {
            return Ok(None);
        };
        // A file may not be on the host yet, and counts against the same as its folder.
        let is_directory = self.tree.lock().node(ino)?.directory.is_some();
        let uri = &match path.parent() {
            Some(folder) if !is_directory => self.uri_at(folder)?,
            _ => uri.clone(),
        };
        let asking = self
            .host
            .call(|remote, _| async move { remote.space(uri).await });
        match asking.await {
            Err(error) if !matches!(error.kind(), ErrorKind::Failed | ErrorKind::SignIn) => {
                Ok(None)
            }
            result => result,
        }
    }
}

/// Returns what is at `uri`. A link is not followed.
pub(super) async fn stat(remote: Remote, uri: &Uri) -> Result<Option<Stat>> {
    let text = uri.to_string();
    match remote.resolve_with(&text, Symlinks::NoFollow).await {
        Ok(response) => Ok(Some(parse_metadata(&text, &response).into())),
        Err(error) if error.is(ErrorKind::NotFound) => {
            Ok(is_implied_folder(&remote, uri).then(|| Stat::of_kind(Kind::Directory)))
        }
        Err(error) if error.is(ErrorKind::Unsupported) => {
            Box::pin(stat_by_trying(&remote, &text)).await
        }
        Err(error) => Err(error),
    }
}

/// Whether `uri` must pass for a folder, though it is no resource. A scheme that only computes may
/// have `computer://a/status` and no `computer://a`, and the kernel goes down a path name by name.
fn is_implied_folder(remote: &Remote, uri: &Uri) -> bool {
    let has = |operation| remote.has_operation(uri.scheme(), operation);
    uri.names().count() == 1 && !has(Operation::List) && !has(Operation::Put)
}

/// Finds out what a resource is in a scheme that has no resolve: a folder can be listed, and a file
/// can be read.
async fn stat_by_trying(remote: &Remote, uri: &str) -> Result<Option<Stat>> {
    match remote.list_page(uri, None, 1).await {
        Ok(_) => return Ok(Some(Stat::of_kind(Kind::Directory))),
        Err(error) if error.is(ErrorKind::Failed) => return Err(error),
        Err(_) => {}
    }
    let opened = Error::optional(remote.download(uri, ByteRange::new(0, 1)).await)?;
    Ok(opened.map(|_| Stat::of_kind(Kind::File)))
}

/// Returns what is at a name in the top of the namespace.
async fn stat_root(remote: Remote, name: &OsStr, uri: &Uri) -> Result<Option<Stat>> {
    let is_there = if uri.is_root() {
        // A scheme that cannot be listed may still have names to read.
        remote.schemes().contains_key(uri.scheme()) && name == uri.scheme()
            || top_names(&remote).await?.iter().any(|it| it == name)
    } else {
        // The top lists only the teams that the users file names.
        match stat(remote, uri).await {
            Ok(found) => found.is_some_and(|stat| stat.kind == Kind::Directory),
            Err(error) if matches!(error.kind(), ErrorKind::Failed | ErrorKind::SignIn) => {
                return Err(error);
            }
            Err(_) => false,
        }
    };
    Ok(is_there.then(|| Stat::of_kind(Kind::Directory)))
}
