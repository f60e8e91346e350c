//! Keeps a guest's changes from telling a reader with rules by path of what is out of their reach.
//!
//! The pipeline drops the changes whose names are hidden. What it cannot see is where an alias
//! leads, and which changes are of folders.

use alcove_core::access::Access;
use alcove_core::resource::{Change, ChangeKind, ErrorKind, Links, Operation, Result, Uri};
use tokio::task::coop::consume_budget;

use super::call::SchemeCall;

impl<'a> SchemeCall<'a> {
    /// Returns what binds the reader of a watch on `root`, who has passed the gate there.
    pub fn access_below(self, root: &Uri) -> Access<'a> {
        let access = self.access();
        if access.allows(Operation::Watch, root) {
            return access;
        }
        access.without_need_of_grants()
    }

    /// Returns `changes` without those that something out of reach could have caused.
    pub async fn drop_indirect(self, root: &Uri, changes: Vec<Change>) -> Result<Vec<Change>> {
        let access = self.access_below(root);
        if !self.tells_of_aliases() || !access.has_path_rules(root.scheme()) {
            return Ok(changes);
        }

        let mut kept = Vec::new();
        for change in changes {
            // A quick call never yields by itself.
            consume_budget().await;
            // A change of the root may be the guest's word that others were lost.
            if change.uri.has_names_of(root) || self.is_direct(access, &change).await? {
                kept.push(change);
            }
        }
        Ok(kept)
    }

    async fn is_direct(self, access: Access<'_>, change: &Change) -> Result<bool> {
        // A link comes and goes by itself, but it is updated with its target.
        let is_update = change.kind == ChangeKind::Updated;
        let links = if is_update {
            Links::Follow
        } else {
            Links::NoFollow
        };
        let place = match self.locate(&change.uri, links).await {
            Err(error) if error.is(ErrorKind::Denied) => return Ok(false),
            place => place?,
        };

        let is_in_reach = |uri| {
            if is_update && place.is_folder() {
                return access.allows_tree(Operation::Watch, uri);
            }
            access.allows(Operation::Watch, uri)
        };
        Ok(place.uris().all(is_in_reach))
    }
}
