//! The operator's way to the files of a person or a team that is no longer in the users file.
//!
//! `user:<id>` or `team:<id>` stands where a team's name would. No team in a users file has a colon
//! in its name.

use alcove_core::resource::{Caller, Result};

use super::homes::check_id;
use super::team::authority_of;
use super::{HomeAction, Homes, Owner, ScopedStore, TeamFolder};

impl Homes {
    /// Returns the files of the owner that `team` stands for. It is `None` if `team` is only the
    /// name of a team, and for every caller but the operator.
    #[doc(hidden)]
    pub async fn by_owner(
        &self,
        caller: &Caller,
        team: Option<&str>,
    ) -> Result<Option<ScopedStore>> {
        let Some(team) = team.filter(|_| caller.is_operator()) else {
            return Ok(None);
        };
        let Some(owner) = owner_named(team) else {
            return Ok(None);
        };
        if self.is_taken_by_team(team, &owner).await? {
            return Ok(None);
        }

        let store = match owner {
            Owner::Team(id) => {
                let folder = TeamFolder::new(id).writes(".").keeps_index(true);
                self.team_store(&Owner::Operator, folder)
            }
            person => self.home(person, self.limits.person_home),
        };
        Ok(Some(store.for_clearing_by_operator()))
    }

    /// Returns what [`Self::by_owner`] does, or else what [`Self::for_caller`] does.
    pub(super) async fn named_by(
        &self,
        caller: &Caller,
        team: Option<&str>,
        action: HomeAction,
    ) -> Result<ScopedStore> {
        match self.by_owner(caller, team).await? {
            Some(store) => Ok(store),
            None => self.for_caller(caller, team, action).await,
        }
    }

    /// Whether `name`, which could stand for `owner`, is a team's on this host.
    ///
    /// Where any name is a team, it stays one unless only `owner` has files.
    async fn is_taken_by_team(&self, name: &str, owner: &Owner) -> Result<bool> {
        let Some(id) = self.team_id(None, name).await? else {
            return Ok(false);
        };
        if self.has_source_of_teams() {
            return Ok(true);
        }
        Ok(self.keeps_files_of(&Owner::Team(id)).await? || !self.keeps_files_of(owner).await?)
    }
}

/// Returns the owner that `team` stands for, if it has that form.
fn owner_named(team: &str) -> Option<Owner> {
    // An id may hold an `@`, after which a URI's authority is taken for an account.
    let authority = authority_of(team);
    let (table, id) = authority.split_once(':')?;
    check_id(id).ok()?;

    match table {
        "user" => Some(Owner::Person(id.to_owned())),
        "team" => Some(Owner::Team(id.to_owned())),
        _ => None,
    }
}
