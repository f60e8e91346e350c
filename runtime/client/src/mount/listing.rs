//! Lists directories.

use std::ffi::{OsStr, OsString};
use std::ops::ControlFlow;
use std::path::Path;

use alcove_core::resource::{Kind, NamespacePath, Result, Uri};
use fuser::INodeNo;

use super::Mount;
use super::attributes::Entry;
use super::path_lock::{Access, Target};
use super::stat::Stat;
use super::tree::Listed;
use crate::output;
use crate::remote::Remote;

/// The longest name that programs can handle, which is `NAME_MAX`.
pub(super) const MAX_NAME_BYTES: usize = 255;

/// Whether the kernel may go on using what it has cached of a file or a directory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cache {
    Keep,
    Drop,
    /// It is to cache nothing, and to read past the size.
    Bypass,
}

impl Mount {
    pub fn open_directory(&self, ino: INodeNo) -> Result<Cache> {
        let mut tree = self.tree.lock();
        let is_fresh = tree.directory(ino)?.listing_lifetime().is_some();
        let was_cached = std::mem::replace(&mut tree.node_mut(ino)?.is_cached, true);
        Ok(if is_fresh && was_cached {
            Cache::Keep
        } else {
            Cache::Drop
        })
    }

    /// Hands `add` the entries after `offset`, each with its own offset, until it has no more room.
    pub async fn read_directory(
        &self,
        ino: INodeNo,
        offset: u64,
        mut add: impl FnMut(u64, &OsStr, &Entry) -> ControlFlow<()>,
    ) -> Result<()> {
        let is_usable = {
            let tree = self.tree.lock();
            let directory = tree.directory(ino)?;
            // A program that is part of the way through a listing does not have it fetched again.
            let goes_on = offset > 0 && directory.listing_expires.is_some();
            goes_on || directory.listing_lifetime().is_some()
        };
        if !is_usable {
            self.fetch_listing(ino).await?;
        }

        let mut tree = self.tree.lock();
        let parent = tree.node(ino)?.parent;
        for (own_offset, name, ino) in [(1, ".", ino), (2, "..", parent)] {
            let entry = Entry::of(&tree, ino)?;
            if offset < own_offset && add(own_offset, OsStr::new(name), &entry).is_break() {
                return Ok(());
            }
        }

        let mut offset = offset;
        while let Some((next, child)) = tree.directory(ino)?.child_after(offset) {
            offset = next;
            let node = tree.node(child)?;
            if !node.is_listed {
                continue;
            }
            if add(offset, &node.name, &Entry::of(&tree, child)?).is_break() {
                break;
            }
            tree.node_mut(child)?.lookups += 1;
        }
        Ok(())
    }

    async fn fetch_listing(&self, ino: INodeNo) -> Result<()> {
        let locked = self.lock_path(Target::Node(ino), Access::Look).await?;
        let path = &locked.path;
        let question = self.watches.question_in(path);

        let listing = self.host.call(|remote, _| self.list(remote, path));
        let (entries, lists_all_names) = listing.await?;

        let mut tree = self.tree.lock();
        tree.record_listing(ino, entries, question)?;
        tree.directory_mut(ino)?.lists_all_names = lists_all_names;
        Ok(())
    }

    /// Returns the entries of a directory, and whether any other name is missing.
    async fn list(&self, remote: Remote, path: &Path) -> Result<(Vec<Listed>, bool)> {
        if self.layout.is_top(path) {
            let roots = top_names(&remote).await?.into_iter().map(|name| Listed {
                name,
                stat: Stat::of_kind(Kind::Directory),
                has_details: true,
            });
            return Ok((roots.collect(), false));
        }

        let folder = self.layout.uri(path)?;
        let uri = folder.to_string();
        let mount_point = self.layout.mount_point_below(&folder);
        let has_details = remote.has_transfers(&uri);

        let mut entries = Vec::new();
        let mut unusable = 0;
        for mut entry in remote.list_all_pages(&uri).await? {
            if !Uri::is_name(entry.name.as_bytes()) || entry.name.len() > MAX_NAME_BYTES {
                unusable += 1;
            } else if mount_point.as_deref() != Some(Path::new(&entry.name)) {
                entries.push(Listed {
                    name: std::mem::take(&mut entry.name).into(),
                    stat: entry.into(),
                    has_details,
                });
            }
        }
        if unusable > 0 {
            output::warning(format!(
                "{uri} lists names that no file can have, which are left out: {unusable}"
            ));
        }
        Ok((entries, lists_all_names(&remote, &uri)))
    }
}

/// Whether a name that the listing of `uri` lacks is missing. A scheme that keeps attributes stores
/// files, whereas another may compute a resource from its name. A hidden name is refused.
pub(super) fn lists_all_names(remote: &Remote, uri: &str) -> bool {
    remote.keeps_attributes(uri) && !remote.has_path_rules(uri)
}

/// Returns the names in the top of the namespace.
pub(super) async fn top_names(remote: &Remote) -> Result<Vec<OsString>> {
    let names: Vec<String> = if remote.tells_reach() {
        let roots = remote.roots().await?;
        let uris = roots.iter().filter_map(|it| Uri::parse(&it.uri()).ok());
        uris.map(|uri| NamespacePath::root_name(&uri)).collect()
    } else {
        let schemes = remote.schemes().into_iter().map(|(scheme, _)| scheme);
        schemes.filter(|scheme| Uri::is_scheme(scheme)).collect()
    };
    let usable = names.into_iter().filter(|it| it.len() <= MAX_NAME_BYTES);
    Ok(usable.map(OsString::from).collect())
}
