//! Prepares the job of a move or a copy, and finds every reason to refuse it before anything is
//! changed.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use alcove_core::resource::{Kind, Result};
use alcove_core::sync::blocking;

use super::transfer::{Ends, Transfer, kind_mismatch_error};
use super::{Area, ScopedStore};
use crate::bridge::jobs::{Action, Plan};
use crate::bridge::objects::{add_ancestors, ancestors};
use crate::bridge::path_rules::PathRules;
use crate::bridge::quota::Amount;
use crate::bridge::team::contains_path;

impl ScopedStore {
    /// Lists and checks both trees, and reserves a copy's room in the quota.
    /// Each member must pass `member_rules`, if there are any.
    pub(super) async fn plan_transfer(
        &self,
        transfer: &Transfer,
        member_rules: Option<Arc<PathRules>>,
    ) -> Result<Plan> {
        let ends = self.check_ends(transfer).await?;
        let plan = match member_rules {
            Some(rules) => self.plan_within(rules, transfer, &ends).await?,
            None => self.list_ends(&ends).await?,
        };

        let store = self.clone();
        let owned_transfer = transfer.clone();
        let (mut plan, growth) = blocking(move || {
            let growth = store.check_copies(&owned_transfer, &plan)?;
            Ok((plan, growth))
        })
        .await?;

        // A move holds both copies for a while, but ends up taking no more room.
        if transfer.action == Action::Copy {
            let backend = &self.homes.backend;
            let quota = self.quota_of(Area::Files);
            let reservation = self.homes.quotas.reserve(backend, quota, growth).await?;
            plan.reservation = Some(reservation);
        }
        Ok(plan)
    }

    /// Returns a plan with all the objects of both ends.
    pub(super) async fn list_ends(&self, ends: &Ends) -> Result<Plan> {
        let sources = self.objects_of(&ends.source).await?;
        let existing = match &ends.destination {
            Some(destination) => self.objects_of(destination).await?,
            None => Vec::new(),
        };
        Ok(Plan {
            sources,
            existing,
            reservation: None,
        })
    }

    /// Checks that each source can be copied to its new path, and returns what the copies will add
    /// to the Home.
    fn check_copies(&self, transfer: &Transfer, plan: &Plan) -> Result<Amount> {
        let path_offset = self.path_offset();
        let existing_sizes: HashMap<&str, u64> = plan
            .existing
            .iter()
            .map(|object| (&object.key[path_offset..], object.size))
            .collect();
        let mut existing_folders = HashSet::new();
        for path in existing_sizes.keys() {
            add_ancestors(&mut existing_folders, path);
        }

        let mut growth = Amount::default();
        // The folders above the sources of new files stand in for those that the copies need.
        let mut source_folders = HashSet::new();
        for object in &plan.sources {
            let source = &object.key[path_offset..];
            let copy = transfer.destination_of(source);

            if contains_path(&transfer.source, &copy) {
                return Err(transfer.overlap_error());
            }
            if existing_folders.contains(copy.as_str()) {
                return Err(kind_mismatch_error(&copy, Kind::Directory));
            }
            if ancestors(&copy).any(|folder| existing_sizes.contains_key(folder)) {
                return Err(kind_mismatch_error(&copy, Kind::File));
            }

            match existing_sizes.get(copy.as_str()) {
                Some(&old_size) => growth.bytes += object.size.saturating_sub(old_size),
                None => {
                    growth.bytes += object.size;
                    growth.names += 1;
                    add_ancestors(&mut source_folders, source);
                }
            }
        }

        growth.names += source_folders.len() as u64;
        Ok(growth)
    }
}
