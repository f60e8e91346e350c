//! The roots that a caller may reach, and which resource a URI names for them.
//!
//! A way in that lays all schemes out as one tree lists these roots at its top.

use std::borrow::Borrow;
use std::ffi::OsStr;
use std::ops::Bound;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::resource::{Call, Caller, Operation, Result, Uri};
#[cfg(feature = "files-bridge")]
use alcove_storage::bridge::team_at;

use super::Host;

/// The scheme of Homes, whose authorities are teams.
const HOME: &str = "home";

/// Names one resource, whoever asks and however they spell its URI. Two people's `home:///a` have
/// two keys, and their `home://web/a` has one. A link is not followed.
///
/// It is the scheme, the owner of the tree, and the names, each with a `/` after it. So the keys of
/// a tree's members are those that begin with the tree's own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ResourceKey(Vec<u8>);

impl ResourceKey {
    fn new<'a>(scheme: &str, owner: &str, names: impl Iterator<Item = &'a [u8]>) -> Self {
        let root = Self(format!("{scheme}:{owner}/").into_bytes());
        names.fold(root, Self::join)
    }

    pub fn join(mut self, name: &[u8]) -> Self {
        self.0.extend_from_slice(name);
        self.0.push(b'/');
        self
    }

    /// Returns the folder that holds this, or `None` for a root.
    pub fn parent(&self) -> Option<Self> {
        let without_slash = &self.0[..self.0.len() - 1];
        let slash = without_slash.iter().rposition(|&byte| byte == b'/')?;
        Some(Self(self.0[..=slash].to_vec()))
    }

    /// Returns the bytes of each key from the root's down to this one.
    pub fn lineage(&self) -> impl Iterator<Item = &[u8]> {
        let slashes = (0..self.0.len()).filter(|&index| self.0[index] == b'/');
        slashes.map(|slash| &self.0[..=slash])
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether `other` is this resource, or is inside it.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// Returns the names from `top` down to this, as a relative path.
    pub fn path_from(&self, top: &Self) -> &Path {
        let below = self.0.strip_prefix(top.0.as_slice()).unwrap_or_default();
        Path::new(OsStr::from_bytes(below))
    }

    /// Returns the range of the keys that are inside this one.
    pub fn below(&self) -> (Bound<Self>, Bound<Self>) {
        let mut end = self.clone();
        end.0.pop();
        end.0.push(b'/' + 1);
        (Bound::Excluded(self.clone()), Bound::Excluded(end))
    }
}

impl Borrow<[u8]> for ResourceKey {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl Host {
    /// Returns the root of each scheme, and the folder of each of the caller's teams, if they may
    /// list it or the way down from it. What is left out is no refusal, and is not audited.
    pub(crate) async fn roots(&self, call: &Call) -> Result<Vec<Uri>> {
        let mut roots = Vec::new();
        for scheme in self.inner.router.schemes() {
            let root = Uri::parse(&format!("{}://", scheme.name()))?;
            let description = scheme.store.description();
            if !description.operations.contains(Operation::List) {
                continue;
            }

            let access = call.caller.access().with_shape(description.shape);
            let teams = self.team_folders_in(&call.caller, &root).await?;
            if access.lists(&root) || self.admit(call, Operation::List, &root).await.is_ok() {
                roots.push(root);
            }
            roots.extend(teams.into_iter().filter(|folder| access.lists(folder)));
        }
        Ok(roots)
    }

    /// Returns the key of the resource that `uri` names for `caller`. It need not exist, and no
    /// grant is checked.
    pub(crate) async fn key_of(&self, caller: &Caller, uri: &Uri) -> Result<ResourceKey> {
        let scheme = uri.scheme();
        let own_tree = || ResourceKey::new(scheme, &caller.to_string(), uri.names());
        if self.is_per_caller(scheme) && uri.authority().is_empty() {
            return Ok(own_tree());
        }

        #[cfg(feature = "files-bridge")]
        if scheme == HOME {
            return Ok(match self.team_id(caller, uri.authority()).await? {
                Some(id) => ResourceKey::new(scheme, &format!("team:{id}"), uri.segments()),
                // The store will refuse the call, so the key must only reveal nothing.
                None => own_tree(),
            });
        }
        Ok(ResourceKey::new(scheme, "", uri.names()))
    }

    /// A provider with one instance could keep what its callers share, so its description never
    /// says this. Of `home:` it is known all the same.
    fn is_per_caller(&self, scheme: &str) -> bool {
        let served = self.inner.router.scheme(scheme);
        scheme == HOME || served.is_some_and(|served| served.store.description().is_per_caller)
    }

    /// Returns the folders of the teams in the users file that grant the caller any part of theirs.
    /// There are none unless `root` is that of Homes.
    #[cfg(feature = "files-bridge")]
    pub(super) async fn team_folders_in(&self, caller: &Caller, root: &Uri) -> Result<Vec<Uri>> {
        let users = self.inner.services.users.as_ref();
        let Some(users) = users.filter(|_| root.scheme() == HOME) else {
            return Ok(Vec::new());
        };

        let mut folders = Vec::new();
        for authority in users.current().await?.team_authorities(caller.id()) {
            if self.team_id(caller, &authority).await?.is_some() {
                folders.extend(Uri::from_parts(HOME, &authority, &[]));
            }
        }
        Ok(folders)
    }

    #[cfg(not(feature = "files-bridge"))]
    pub(super) async fn team_folders_in(&self, _: &Caller, _: &Uri) -> Result<Vec<Uri>> {
        Ok(Vec::new())
    }

    /// Returns the id of the team that is `<name>` or `<name>@<account>` to the caller, or `None`
    /// if they are granted nothing of its folder.
    #[cfg(feature = "files-bridge")]
    async fn team_id(&self, caller: &Caller, authority: &str) -> Result<Option<String>> {
        let Some(homes) = self.homes() else {
            return Ok(None);
        };
        homes.team_id(caller.id(), &team_at(authority)).await
    }

    /// Fails if `uri` is in the folder of a team that does not grant the caller `operation` on it.
    #[cfg(feature = "files-bridge")]
    pub(super) async fn check_team_grant(
        &self,
        caller: &Caller,
        operation: Operation,
        uri: &Uri,
    ) -> Result<()> {
        let is_teams = uri.scheme() == HOME && !uri.authority().is_empty();
        let Some(homes) = self.homes().filter(|_| is_teams) else {
            return Ok(());
        };
        let team = team_at(uri.authority());
        let names: Vec<_> = uri.segments().map(String::from_utf8_lossy).collect();
        homes
            .check_team_grant(caller.id(), &team, operation, &names.join("/"))
            .await
    }

    #[cfg(not(feature = "files-bridge"))]
    pub(super) async fn check_team_grant(&self, _: &Caller, _: Operation, _: &Uri) -> Result<()> {
        Ok(())
    }
}

#[cfg(test)]
impl ResourceKey {
    /// Returns the key of `path` in a scheme that everybody shares.
    pub fn for_test(path: &str) -> Self {
        Self::new("mem", "", path.split('/').map(str::as_bytes))
    }
}
