//! Judges each member of a tree that is moved, copied or deleted, by the caller's rules.
//!
//! It is done while the trees are locked or claimed, and before anything is changed. Rules that
//! allow a folder allow all below it, and rules that deny one deny all below it. So a folder that
//! only its files imply needs no check of its own, and a marker is judged as its folder.

use std::collections::HashSet;
use std::sync::Arc;

use alcove_core::resource::{Kind, Result};
use alcove_core::sync::blocking;

use super::directory::folder_kept_by;
use super::transfer::{Ends, Transfer};
use super::{Info, MARKER, ScopedStore};
use crate::bridge::jobs::{Action, Plan};
use crate::bridge::objects::{ObjectInfo, add_ancestors, ancestors, join};
use crate::bridge::path_rules::PathRules;

impl ScopedStore {
    /// Returns the rules that each member of a transfer must pass, if its ends do not settle that.
    pub(super) fn rules_for_members(&self, transfer: &Transfer) -> Option<Arc<PathRules>> {
        let rules = self.view.rules.clone()?;
        if rules.allow_any_members(&transfer.source, &transfer.destination) {
            return None;
        }
        Some(rules)
    }

    /// Lists both trees, and returns the plan of a transfer of all that `rules` let it take.
    ///
    /// A copy leaves out what cannot be read. Any other member that fails refuses the transfer.
    pub(super) async fn plan_within(
        &self,
        rules: Arc<PathRules>,
        transfer: &Transfer,
        ends: &Ends,
    ) -> Result<Plan> {
        let mut plan = self.list_ends(ends).await?;

        let store = self.clone();
        let transfer = transfer.clone();
        let is_tree = ends.source.kind == Kind::Directory;
        blocking(move || {
            if transfer.action == Action::Copy && is_tree {
                plan.sources = store.readable_part(&rules, &transfer.source, plan.sources);
            }
            store.check_members(&rules, &transfer, &plan)?;
            Ok(plan)
        })
        .await
    }

    /// Returns the objects of a directory, or refuses if `rules` protect any from a delete.
    pub(super) async fn removable_objects(
        &self,
        rules: Arc<PathRules>,
        directory: &Info,
    ) -> Result<Vec<ObjectInfo>> {
        let objects = self.objects_of(directory).await?;

        let store = self.clone();
        blocking(move || {
            let is_removable = |object| rules.allow_removal(store.member_of(object));
            if !objects.iter().all(is_removable) {
                return Err(rules.refusal());
            }
            Ok(objects)
        })
        .await
    }

    /// Refuses a transfer unless each source may go to its new path, and replace what is there.
    fn check_members(&self, rules: &PathRules, transfer: &Transfer, plan: &Plan) -> Result<()> {
        let existing: HashSet<&str> = plan.existing.iter().map(|it| self.path_of(it)).collect();

        for object in &plan.sources {
            let source = self.member_of(object);
            let destination = transfer.destination_of(source);
            // No file has the path of a folder, so only a file can be found to be replaced.
            let replaces_file = existing.contains(destination.as_str());
            if !rules.allow_transfer(source, &destination)
                || (replaces_file && !rules.allow_removal(&destination))
            {
                return Err(rules.refusal());
            }
        }
        Ok(())
    }

    /// Returns the objects of the tree at `top` that a copy takes.
    ///
    /// A folder that holds only what is left out gets a marker in their place. If it were missing
    /// from the copy, that would tell of them.
    fn readable_part(
        &self,
        rules: &PathRules,
        top: &str,
        objects: Vec<ObjectInfo>,
    ) -> Vec<ObjectInfo> {
        let is_taken = |path: &str| !rules.copy_leaves_out(top, path);
        let (mut taken, left_out): (Vec<_>, Vec<_>) = objects
            .into_iter()
            .partition(|object| is_taken(self.member_of(object)));

        let mut known_folders = HashSet::new();
        for object in &taken {
            add_ancestors(&mut known_folders, self.path_of(object));
        }

        let mut markers = Vec::new();
        for object in &left_out {
            let folders = ancestors(self.path_of(object)).rev();
            let mut new_folders = folders.take_while(|folder| known_folders.insert(*folder));
            if let Some(folder) = new_folders.find(|folder| is_taken(folder)) {
                add_ancestors(&mut known_folders, folder);
                markers.push(self.new_marker(folder));
            }
        }

        taken.extend(markers);
        taken
    }

    fn new_marker(&self, folder: &str) -> ObjectInfo {
        ObjectInfo::stand_in(self.key(&join(folder, MARKER)))
    }

    /// Returns the path of the file that `object` is, or of the folder that it keeps.
    fn member_of<'a>(&self, object: &'a ObjectInfo) -> &'a str {
        let path = self.path_of(object);
        folder_kept_by(path).unwrap_or(path)
    }

    fn path_of<'a>(&self, object: &'a ObjectInfo) -> &'a str {
        &object.key[self.path_offset()..]
    }
}
