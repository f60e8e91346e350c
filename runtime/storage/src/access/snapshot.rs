//! The users file at one moment, arranged for look-ups.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::grant::{Grant, built_in_role, built_in_roles};
use super::model::{User, UsersFile};
use super::{Table, TokenHash, Who};
use alcove_core::resource::{Caller, Error, Identity, Result};

/// The fields of each table that a read shows and a write may set.
pub(super) fn public_fields(table: Table) -> &'static [&'static str] {
    match table {
        Table::User => &[
            "roles",
            "issuer",
            "rolesFrom",
            "memberships",
            "primary",
            "account",
        ],
        Table::Team => &["title", "name", "account", "keepsIndex", "folders"],
        Table::Project => &["title"],
        Table::Role => &["grants"],
    }
}

pub struct Row {
    pub shown: Value,
    pub etag: String,
}

impl Row {
    fn new(
        table: Table,
        id: &str,
        stored: Value,
        derived: impl IntoIterator<Item = (&'static str, Value)>,
    ) -> Self {
        let public = public_fields(table)
            .iter()
            .filter_map(|&name| Some((name, stored.get(name)?.clone())));
        let shown: Value = [("id", id.into())]
            .into_iter()
            .chain(public)
            .chain(derived)
            .collect();
        Self {
            etag: format!(
                "\"{}\"",
                hex::encode(&Sha256::digest(shown.to_string())[..12])
            ),
            shown,
        }
    }
}

impl UsersFile {
    /// A role in the file overrides the built-in one of its name. Malformed grants count for nothing.
    pub(super) fn role_grants(&self, role: &str) -> BTreeSet<Grant> {
        match self.roles.get(role) {
            Some(grants) => grants
                .iter()
                .filter_map(|grant| Grant::parse(grant).ok())
                .collect(),
            None => built_in_role(role)
                .unwrap_or_default()
                .iter()
                .filter_map(|grant| Grant::parse(grant).ok())
                .collect(),
        }
    }

    pub(super) fn grants_of(&self, user: &User) -> BTreeSet<Grant> {
        user.roles
            .iter()
            .flat_map(|role| self.role_grants(role))
            .collect()
    }

    pub(super) fn user(&self, id: &str) -> Option<&User> {
        self.users.iter().find(|user| user.id == id)
    }

    /// The record as it is stored, its token's hash included.
    pub(super) fn stored(&self, table: Table, id: &str) -> Option<Value> {
        match table {
            Table::User => self.user(id).map(|user| json!(user)),
            Table::Team => self
                .teams
                .iter()
                .find(|team| team.id == id)
                .map(|team| json!(team)),
            Table::Project => self
                .projects
                .iter()
                .find(|project| project.id == id)
                .map(|project| json!(project)),
            Table::Role => self.roles.get(id).map(|grants| json!({ "grants": grants })),
        }
    }

    fn user_row(&self, user: &User) -> Row {
        let grants = self.grants_of(user).iter().map(Grant::to_string).collect();
        Row::new(
            Table::User,
            &user.id,
            json!(user),
            [("grants", grants), ("trusted", true.into())],
        )
    }

    pub(super) fn row(&self, table: Table, id: &str) -> Option<Row> {
        match table {
            Table::User => self.user(id).map(|user| self.user_row(user)),
            _ => self
                .stored(table, id)
                .map(|stored| Row::new(table, id, stored, [])),
        }
    }
}

struct Person {
    user: User,
    token: Option<TokenHash>,
    roles: Vec<Arc<BTreeSet<Grant>>>,
}

impl Identity for Person {
    fn id(&self) -> &str {
        &self.user.id
    }

    fn memberships(&self) -> &[String] {
        &self.user.memberships
    }

    fn primary(&self) -> Option<&str> {
        self.user.primary.as_deref()
    }

    fn can(&self, subject: &str, operation: &str) -> bool {
        self.roles
            .iter()
            .any(|role| role.iter().any(|grant| grant.covers(subject, operation)))
    }
}

pub struct UsersSnapshot {
    file: UsersFile,
    people: HashMap<String, Arc<Person>>,
    /// For each table: its ids with their etags. A watch asks for these again and again.
    versions: [OnceLock<Vec<(String, String)>>; 4],
}

impl UsersSnapshot {
    pub(super) fn new(file: UsersFile) -> Self {
        let names = file
            .roles
            .keys()
            .map(String::as_str)
            .chain(built_in_roles());
        let roles: HashMap<_, _> = names
            .map(|name| (name, Arc::new(file.role_grants(name))))
            .collect();
        let person = |user: &User| Person {
            token: user.token.as_deref().and_then(TokenHash::parse),
            roles: user
                .roles
                .iter()
                .filter_map(|name| roles.get(name.as_str()).cloned())
                .collect(),
            user: user.clone(),
        };
        let people = file
            .users
            .iter()
            .map(|user| (user.id.clone(), Arc::new(person(user))))
            .collect();
        Self {
            file,
            people,
            versions: Default::default(),
        }
    }

    pub fn sign_in(&self, token: &str) -> Option<Who> {
        let token = Some(TokenHash::of(token));
        // No early exit, so that the time says nothing of who matched.
        let found = self.people.values().fold(None, |found, person| {
            if person.token == token {
                Some(person)
            } else {
                found
            }
        });
        found.map(|person| Who::Person {
            id: person.id().into(),
            token,
        })
    }

    /// None if they are gone, or if `token` is no longer theirs.
    pub fn caller(&self, id: &str, token: Option<TokenHash>) -> Option<Caller> {
        let person = self
            .people
            .get(id)
            .filter(|person| token.is_none() || person.token == token)?;
        Some(Caller::Person(person.clone()))
    }

    pub fn row(&self, table: Table, id: &str) -> Result<Row> {
        let row = match table {
            Table::User => self
                .people
                .get(id)
                .map(|person| self.file.user_row(&person.user)),
            _ => self.file.row(table, id),
        };
        row.ok_or_else(|| Error::not_found(format!("there is no {} {id}", table.scheme())))
    }

    pub fn versions(&self, table: Table) -> &[(String, String)] {
        let file = &self.file;
        let row = |id: &str, stored| (id.to_owned(), Row::new(table, id, stored, []).etag);
        self.versions[table as usize].get_or_init(|| match table {
            Table::User => file
                .users
                .iter()
                .map(|user| (user.id.clone(), file.user_row(user).etag))
                .collect(),
            Table::Team => file
                .teams
                .iter()
                .map(|team| row(&team.id, json!(team)))
                .collect(),
            Table::Project => file
                .projects
                .iter()
                .map(|project| row(&project.id, json!(project)))
                .collect(),
            Table::Role => file
                .roles
                .iter()
                .map(|(id, grants)| row(id, json!({ "grants": grants })))
                .collect(),
        })
    }

    /// The id of the team that `member` knows as `name`, whether it keeps an index, and what they are
    /// granted of its folder. `None` as the member is the host itself, which is on every team.
    #[cfg(feature = "files-bridge")]
    pub fn team_folder(
        &self,
        member: Option<&str>,
        account: Option<&str>,
        name: &str,
    ) -> Option<(&str, bool, super::Folders)> {
        use super::model::{DEFAULT_ACCOUNT, team_of};

        let member = member.map_or(Some(None), |id| {
            self.people.get(id).map(|person| Some(&person.user))
        })?;
        let account = account.unwrap_or_else(|| member.map_or(DEFAULT_ACCOUNT, User::account));
        let team = self
            .file
            .teams
            .iter()
            .find(|team| team.address() == (account, name))?;
        let folders = match member {
            None => super::Folders {
                reads: Vec::new(),
                writes: vec![".".to_owned()],
            },
            Some(user) if user.memberships.iter().any(|held| team_of(held) == team.id) => {
                team.folders.get(&user.id)?.folders()
            }
            Some(_) => return None,
        };
        Some((&team.id, team.keeps_index.unwrap_or(false), folders))
    }
}
