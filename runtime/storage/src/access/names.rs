//! The rules for ids and names in the users file, which keep two people, or two teams, from being
//! taken for each other.
//!
//! Every error here begins with the offending name in quotes. The reader of the file relies on
//! that to find the line.

use std::collections::HashSet;

use alcove_core::resource::{Error, Result};

use super::model::UsersFile;

/// The longest id or name, in bytes. Each becomes a part of URIs and storage keys.
const MAX_NAME: usize = 128;

/// Fails unless `name` can safely be a part of a grant, a membership, a URI and a storage key.
/// `what` says what the name is for, as in "a team's id".
pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let is_forbidden = |c: char| "/:*".contains(c) || c.is_whitespace() || c.is_control();
    if matches!(name, "" | "." | "..") || name.len() > MAX_NAME || name.contains(is_forbidden) {
        return Err(Error::invalid(format!(
            "{name:?} cannot be {what}: use up to {MAX_NAME} bytes, with no / : * or white space"
        )));
    }
    Ok(())
}

impl UsersFile {
    /// Fails if an id, an account, a team's name or a granted folder is malformed, or if two
    /// records have the same id or name.
    pub(super) fn check_names(&self) -> Result<()> {
        let project_ids = self.projects.iter().map(|project| &project.id);
        check_ids("a person's id", self.users.iter().map(|user| &user.id))?;
        check_ids("a team's id", self.teams.iter().map(|team| &team.id))?;
        check_ids("a project's id", project_ids)?;
        check_ids("a role's id", self.roles.keys())?;

        for user in &self.users {
            check_name("an account", user.account())?;
        }
        self.check_teams()
    }

    fn check_teams(&self) -> Result<()> {
        let mut seen = HashSet::new();
        for team in &self.teams {
            let account = team.account();
            let name = team.name();
            check_name("an account", account)?;
            check_name("a team's name", name)?;

            let is_duplicate = !seen.insert((account, name));
            if name.contains('@') || is_duplicate {
                return Err(Error::invalid(format!(
                    "{name:?} cannot be a team's name: it holds an @, or its account has it already"
                )));
            }

            for share in team.folders.values() {
                share.folders().check()?;
            }
        }
        Ok(())
    }
}

/// Checks that the ids of one table are well formed and distinct.
fn check_ids<'a>(what: &str, ids: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    for id in ids {
        check_name(what, id)?;
        if !seen.insert(id) {
            return Err(Error::invalid(format!("{id:?} is {what} twice")));
        }
    }
    Ok(())
}
