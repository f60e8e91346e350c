//! Decides whether a writer may make an edit to the users file.
//!
//! A grant such as `user:put` lets a person edit records. These rules keep them from using it to
//! gain more than they hold. An edit is judged by comparing the file before and after it, and by
//! the grants that the writer has in the file as it was read under the lock. A token holds only
//! what its narrowing leaves of those.

use std::collections::BTreeSet;

use alcove_core::resource::{Caller, Error, Result};

use super::grant::Grant;
use super::model::{Table, Team, UsersFile};
use super::person::Person;

/// A change to one record, which has been made in memory and is not yet saved.
pub(super) struct Edit<'a> {
    before: &'a UsersFile,
    after: &'a UsersFile,
    table: Table,
    id: &'a str,
}

impl<'a> Edit<'a> {
    pub fn new(before: &'a UsersFile, after: &'a UsersFile, table: Table, id: &'a str) -> Self {
        Self {
            before,
            after,
            table,
            id,
        }
    }

    /// Fails unless `writer` may make this edit. The operator may make any.
    pub fn check_authority(&self, writer: &Caller) -> Result<()> {
        if writer.is_operator() {
            return Ok(());
        }
        let name = writer.name_in_refusals();
        let Some(writer) = self.as_before_edit(writer) else {
            return Err(Error::denied(format!("{name} has been removed")));
        };

        let old_grants = grants_of(self.before, self.table, self.id);
        let new_grants = grants_of(self.after, self.table, self.id);
        for grant in old_grants.symmetric_difference(&new_grants) {
            if !holds(&writer, grant) {
                return Err(Error::denied(format!(
                    "{name} may not give out or take away {grant}, which they do not hold"
                )));
            }
        }

        if let Some(fields) = self.changed_admin_fields(&writer)
            && !writer.can("*", "*")
        {
            return Err(Error::denied(format!(
                "{name} needs *:* to change {fields}"
            )));
        }
        Ok(())
    }

    /// Logs each grant that the edit adds to a role, and that may not be what was meant.
    pub fn warn_of_doubtful_grants(&self) {
        if self.table != Table::Role {
            return;
        }
        let old_grants = self.before.role_grants(self.id);
        let new_grants = self.after.role_grants(self.id);
        let added = new_grants.difference(&old_grants);
        for doubt in added.filter_map(|grant| grant.doubt(self.after)) {
            tracing::warn!("{doubt}");
        }
    }

    /// Returns the writer with the grants that they have before the edit, cut down as they are now.
    fn as_before_edit(&self, writer: &Caller) -> Option<Caller> {
        let caller = match writer.id() {
            Some(id) => Person::alone(self.before, self.before.user(id)?),
            None => Caller::operator(),
        };
        Some(caller.narrowed_as(writer))
    }

    /// Describes the fields that the edit changes and that only a holder of `*:*` may change, if
    /// there are any. They give access to a team's folder without any change of grants.
    fn changed_admin_fields(&self, writer: &Caller) -> Option<&'static str> {
        match self.table {
            Table::User
                if writer.id() == Some(self.id) && self.changes_memberships_or_account() =>
            {
                Some("their own memberships or account")
            }
            Table::Team if self.changes_team_sharing() => {
                Some("the folders, name, account or index of a team")
            }
            _ => None,
        }
    }

    /// Creating a person counts as such a change, and removing one does not.
    fn changes_memberships_or_account(&self) -> bool {
        let Some(new) = self.after.user(self.id) else {
            return false;
        };
        let Some(old) = self.before.user(self.id) else {
            return true;
        };
        new.memberships != old.memberships || new.account() != old.account()
    }

    /// A team that is created or removed is compared with one that has none of these fields.
    fn changes_team_sharing(&self) -> bool {
        let absent = Team::default();
        let old = self.before.team(self.id).unwrap_or(&absent);
        let new = self.after.team(self.id).unwrap_or(&absent);

        new.folders != old.folders
            || new.name != old.name
            || new.account != old.account
            || new.keeps_index != old.keeps_index
    }
}

/// Whether `writer` holds all that `grant` gives, so with nothing of it hidden from their token.
fn holds(writer: &Caller, grant: &Grant) -> bool {
    let Some(root) = &grant.root else {
        return writer.can(&grant.subject, &grant.operation);
    };
    let access = writer.access().as_held();
    let mut operations = grant.operations().iter();
    operations.all(|operation| access.allows_tree(operation, root))
}

/// Returns the grants that a record gives. Only a person or a role has any.
fn grants_of(file: &UsersFile, table: Table, id: &str) -> BTreeSet<Grant> {
    match table {
        Table::User => match file.user(id) {
            Some(user) => file.user_grants(user),
            None => BTreeSet::new(),
        },
        Table::Role => file.role_grants(id),
        Table::Team | Table::Project => BTreeSet::new(),
    }
}
