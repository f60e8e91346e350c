//! Puts one person on a team, or takes them off it.
//!
//! A member is recorded in two places: the person's `memberships`, and the team's `folders`. These
//! edits change both together, and nothing of anybody else's. They weigh no writer's grants, so
//! they are for the operator alone.

use alcove_core::resource::{Error, Result};
use serde_json::json;

use super::edit::check_record_size;
use super::model::{Team, User, UsersFile, team_of};
use super::row::no_such_record;
use super::{Folders, Table};

/// What came of adding a member.
pub struct AddedMember {
    /// Whether the team had to be made.
    pub is_new_team: bool,
    /// What the member has of the team's folder.
    pub folders: Folders,
    /// Whether any of their roles has a grant on `home:`, without which the folder is shut to them.
    pub has_home_grant: bool,
}

impl UsersFile {
    /// Puts a person on a team, which is made if it is missing.
    ///
    /// `folders` replaces what they have of its folder. Without it they keep what they have, so
    /// that a repeat widens nothing, and somebody who has no entry yet may write all of it.
    pub fn add_member(
        &mut self,
        team_id: &str,
        person_id: &str,
        folders: Option<Folders>,
    ) -> Result<AddedMember> {
        let person = self.person_mut(person_id)?;
        // A membership of one of the team's projects is one of the team too.
        if !is_on(person, team_id) {
            person.memberships.push(team_id.to_owned());
        }

        let position = self.teams.iter().position(|team| team.id == team_id);
        let index = position.unwrap_or_else(|| self.push_team(team_id));
        let team = &mut self.teams[index];

        let has_entry = team.folders.contains_key(person_id);
        let share = team.folders.entry(person_id.to_owned()).or_default();
        match folders {
            Some(folders) => share.set_folders(folders),
            None if has_entry => {}
            None => share.set_folders(Folders {
                reads: Vec::new(),
                writes: vec![".".to_owned()],
            }),
        }
        let folders = share.folders();

        check_record_size(&json!(team))?;
        self.check_names()?;
        Ok(AddedMember {
            is_new_team: position.is_none(),
            folders,
            has_home_grant: self.has_home_grant(person_id),
        })
    }

    /// Takes a person off a team and its projects, and takes away their folders.
    ///
    /// It also clears half a membership, such as the folders of somebody who is no longer in the
    /// file. It fails only if there is nothing to clear.
    pub fn remove_member(&mut self, team_id: &str, person_id: &str) -> Result<()> {
        let team = self.teams.iter_mut().find(|team| team.id == team_id);
        let is_known_team = team.is_some();
        let had_folders = team.is_some_and(|team| team.folders.remove(person_id).is_some());

        let mut was_member = false;
        if let Ok(person) = self.person_mut(person_id) {
            was_member = is_on(person, team_id);
            person.memberships.retain(|held| team_of(held) != team_id);
            person.primary.take_if(|held| team_of(held) == team_id);
        }

        if was_member || had_folders {
            Ok(())
        } else if is_known_team {
            let message = format!("{person_id} is not on the team {team_id}");
            Err(Error::not_found(message))
        } else {
            Err(no_such_record(Table::Team, team_id))
        }
    }

    /// Appends a team that has only an id, and returns its index.
    fn push_team(&mut self, id: &str) -> usize {
        let mut team = Team::default();
        team.id = id.to_owned();
        self.teams.push(team);
        self.teams.len() - 1
    }

    fn has_home_grant(&self, person_id: &str) -> bool {
        let grants = self.user(person_id).map(|person| self.user_grants(person));
        let mut grants = grants.into_iter().flatten();
        grants.any(|grant| grant.subject == "*" || grant.subject.eq_ignore_ascii_case("home"))
    }

    pub(super) fn person_mut(&mut self, id: &str) -> Result<&mut User> {
        let person = self.users.iter_mut().find(|user| user.id == id);
        person.ok_or_else(|| {
            Error::not_found(format!(
                "there is no user {id}: add them with `alcove user add`"
            ))
        })
    }
}

fn is_on(person: &User, team_id: &str) -> bool {
    let mut memberships = person.memberships.iter();
    memberships.any(|held| team_of(held) == team_id)
}
