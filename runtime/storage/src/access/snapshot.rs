//! The users file at one moment, arranged for the look-ups that every call makes.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

#[cfg(feature = "files-bridge")]
use alcove_core::access::DEFAULT_ACCOUNT;
use alcove_core::access::{Caller, Identity};
use alcove_core::resource::Result;
use serde_json::json;

#[cfg(feature = "files-bridge")]
use super::Folders;
use super::grant::BUILT_IN_ROLES;
use super::model::UsersFile;
#[cfg(feature = "files-bridge")]
use super::model::{User, team_of};
use super::person::{Person, Role};
use super::row::{Row, no_such_record, role_record};
use super::{Table, TokenHash, Who};

/// One version of the users file, which never changes once it has been read.
pub struct UsersSnapshot {
    file: UsersFile,
    /// Everybody in the file, by id.
    people: HashMap<String, Arc<Person>>,
    /// The result of [`Self::versions`] for each table. A watch asks for it again and again.
    versions: [OnceLock<Vec<(String, String)>>; Table::COUNT],
}

impl UsersSnapshot {
    pub(super) fn new(file: UsersFile) -> Self {
        let defined = file.roles.keys().map(String::as_str);
        let built_in = BUILT_IN_ROLES.iter().map(|role| role.name);
        let all_roles: HashMap<_, _> = defined
            .chain(built_in)
            .map(|id| (id, Role::new(file.role_grants(id))))
            .collect();

        let mut people = HashMap::with_capacity(file.users.len());
        for user in &file.users {
            let person = Person::new(user, &all_roles);
            people.insert(user.id.clone(), Arc::new(person));
        }

        Self {
            file,
            people,
            versions: Default::default(),
        }
    }

    /// Returns the person whose token this is.
    pub fn sign_in(&self, token: &str) -> Option<Who> {
        let token = Some(TokenHash::of(token));

        // The loop has no early exit, so that its time says nothing of who matched.
        let mut found = None;
        for person in self.people.values() {
            if person.token == token {
                found = Some(person);
            }
        }

        let id = found?.id().into();
        Some(Who::Person { id, token })
    }

    pub fn has_anybody(&self) -> bool {
        !self.people.is_empty()
    }

    /// Returns the person `id` with their grants. Returns `None` if they have been removed, or if
    /// `token` is given and is no longer theirs.
    pub fn caller(&self, id: &str, token: Option<TokenHash>) -> Option<Caller> {
        let person = self.people.get(id)?;
        if token.is_some() && person.token != token {
            return None;
        }
        Some(Caller::of_person(person.clone()))
    }

    /// Whether a record exists. This is far cheaper than [`Self::row`], which works out all of a
    /// person's grants.
    pub fn has(&self, table: Table, id: &str) -> bool {
        match table {
            Table::User => self.people.contains_key(id),
            Table::Team => self.file.team(id).is_some(),
            Table::Project => self.file.project(id).is_some(),
            Table::Role => self.file.roles.contains_key(id),
        }
    }

    /// Whether a team of any account has this name, by which a `home:` URI calls it.
    pub fn has_team_named(&self, name: &str) -> bool {
        self.file.has_team_named(name)
    }

    /// Returns a record as a read shows it, or fails if there is none.
    pub fn row(&self, table: Table, id: &str) -> Result<Row> {
        let row = match table {
            // The map finds a person without a search through the file.
            Table::User => {
                let person = self.people.get(id);
                person.map(|person| self.file.user_row(&person.user))
            }
            _ => self.file.row(table, id),
        };
        row.ok_or_else(|| no_such_record(table, id))
    }

    /// Returns the id and the etag of each record in a table.
    pub fn versions(&self, table: Table) -> &[(String, String)] {
        self.versions[table as usize].get_or_init(|| compute_versions(&self.file, table))
    }

    /// Returns each team that `member` is on, as the authority of a `home:` URI: its name, with
    /// `@<account>` unless that is their own. A `member` of `None` is on every team.
    #[cfg(feature = "files-bridge")]
    pub fn team_authorities(&self, member: Option<&str>) -> Vec<String> {
        let user = member.and_then(|id| Some(&self.people.get(id)?.user));
        let own_account = user.map_or(DEFAULT_ACCOUNT, User::account);
        let memberships = user.map_or(&[][..], |user| &user.memberships);

        let mut authorities = Vec::new();
        for team in &self.file.teams {
            if member.is_some() && !memberships.iter().any(|held| team_of(held) == team.id) {
                continue;
            }
            authorities.push(match team.account() {
                account if account == own_account => team.name().to_owned(),
                account => format!("{}@{account}", team.name()),
            });
        }
        authorities
    }

    /// Looks up a team by its account and name, on behalf of `member`. The account defaults to the
    /// member's own.
    ///
    /// Returns `None` if there is no such team, or if the member is not on it or has no entry in
    /// its `folders`. A `member` of `None` is the host itself, which may write all of every team's
    /// folder.
    #[cfg(feature = "files-bridge")]
    pub fn team_folder(
        &self,
        member: Option<&str>,
        account: Option<&str>,
        name: &str,
    ) -> Option<TeamGrant<'_>> {
        let member = match member {
            Some(id) => Some(&self.people.get(id)?.user),
            None => None,
        };
        let own_account = member.map_or(DEFAULT_ACCOUNT, User::account);
        let account = account.unwrap_or(own_account);

        let mut teams = self.file.teams.iter();
        let team = teams.find(|team| team.account() == account && team.name() == name)?;

        let folders = match member {
            Some(user) => {
                if !user.memberships.iter().any(|held| team_of(held) == team.id) {
                    return None;
                }
                team.folders.get(&user.id)?.folders()
            }
            None => Folders {
                reads: Vec::new(),
                writes: vec![".".to_owned()],
            },
        };
        Some(TeamGrant {
            team_id: &team.id,
            keeps_index: team.keeps_index.unwrap_or(false),
            folders,
        })
    }
}

/// What one member is granted of a team's folder.
#[cfg(feature = "files-bridge")]
pub struct TeamGrant<'a> {
    pub team_id: &'a str,
    /// Whether the team keeps an index.
    pub keeps_index: bool,
    pub folders: Folders,
}

fn compute_versions(file: &UsersFile, table: Table) -> Vec<(String, String)> {
    let mut versions = Vec::new();
    match table {
        Table::User => {
            for user in &file.users {
                versions.push((user.id.clone(), file.user_row(user).etag));
            }
        }
        Table::Team => {
            for team in &file.teams {
                let row = Row::from_stored(table, &team.id, &json!(team));
                versions.push((team.id.clone(), row.etag));
            }
        }
        Table::Project => {
            for project in &file.projects {
                let row = Row::from_stored(table, &project.id, &json!(project));
                versions.push((project.id.clone(), row.etag));
            }
        }
        Table::Role => {
            for (id, grants) in &file.roles {
                let row = Row::from_stored(table, id, &role_record(grants));
                versions.push((id.clone(), row.etag));
            }
        }
    }
    versions
}
