//! The content of the users file, as it is written.
//!
//! Another program may share the file, so each part keeps the fields that Alcove does not know and
//! writes them back. The names and the order of the fields here are the file's format.

use std::collections::{BTreeMap, BTreeSet};

use alcove_core::access::DEFAULT_ACCOUNT;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::folders::Share;
use super::grant::{Grant, built_in_role};

/// The fields of a JSON object.
pub(super) type Fields = Map<String, Value>;

/// One of the four kinds of record in the users file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    User,
    Team,
    Project,
    Role,
}

impl Table {
    /// The number of tables.
    pub(super) const COUNT: usize = 4;

    /// Returns the scheme that serves the table, which is also the word for one of its records.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Team => "team",
            Self::Project => "project",
            Self::Role => "role",
        }
    }
}

/// The whole users file.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct UsersFile {
    /// The grants of each role, by the role's id. They are text, since some may be malformed.
    pub(super) roles: BTreeMap<String, Vec<String>>,
    pub(super) teams: Vec<Team>,
    pub(super) projects: Vec<Project>,
    pub(super) users: Vec<User>,
    #[serde(flatten)]
    unknown: Fields,
}

/// A person's record.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct User {
    pub id: String,
    #[serde(default = "default_roles")]
    pub roles: Vec<String>,
    /// The hash of the person's token, as `sha256:<hex>`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    /// Each is `team`, `team:*` or `team:project`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memberships: Vec<String>,
    /// The membership that the person's usage is charged to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    /// The account in which a team is looked up when the person gives only its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// Alcove stores this and does not act on it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Alcove stores this and does not act on it.
    #[serde(rename = "rolesFrom", skip_serializing_if = "Option::is_none")]
    pub roles_from: Option<String>,
    #[serde(flatten)]
    unknown: Fields,
}

/// A team's record.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Team {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The name by which members ask for the team's folder. It defaults to the id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The account within which the name is unique.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// Whether the team's search index may be written.
    #[serde(rename = "keepsIndex", skip_serializing_if = "Option::is_none")]
    pub keeps_index: Option<bool>,
    /// What each member is granted of the team's folder, by the member's id.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, Share>,
    #[serde(flatten)]
    unknown: Fields,
}

/// A project's record.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct Project {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(flatten)]
    unknown: Fields,
}

fn default_roles() -> Vec<String> {
    vec!["guest".to_owned()]
}

impl UsersFile {
    pub(super) fn user(&self, id: &str) -> Option<&User> {
        self.users.iter().find(|user| user.id == id)
    }

    pub(super) fn team(&self, id: &str) -> Option<&Team> {
        self.teams.iter().find(|team| team.id == id)
    }

    pub(super) fn has_team_named(&self, name: &str) -> bool {
        self.teams.iter().any(|team| team.name() == name)
    }

    pub(super) fn project(&self, id: &str) -> Option<&Project> {
        self.projects.iter().find(|project| project.id == id)
    }

    /// Returns the grants of a role, or none if there is no such role. A role in the file replaces
    /// the built-in role of its name.
    pub(super) fn role_grants(&self, role: &str) -> BTreeSet<Grant> {
        if let Some(grants) = self.roles.get(role) {
            return parse_grants(grants);
        }
        match built_in_role(role) {
            Some(built_in) => parse_grants(built_in.grants),
            None => BTreeSet::new(),
        }
    }

    /// Returns the grants of all of a person's roles.
    pub(super) fn user_grants(&self, user: &User) -> BTreeSet<Grant> {
        user.roles
            .iter()
            .flat_map(|role| self.role_grants(role))
            .collect()
    }
}

/// Parses a role's grants, and leaves out those that are malformed.
fn parse_grants(grants: &[impl AsRef<str>]) -> BTreeSet<Grant> {
    grants
        .iter()
        .filter_map(|grant| Grant::parse(grant.as_ref()).ok())
        .collect()
}

impl User {
    /// Returns the person's account, or the default one.
    pub fn account(&self) -> &str {
        self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)
    }

    /// Returns the memberships, and then the primary, which is written like one.
    pub fn memberships_and_primary(&self) -> impl Iterator<Item = &String> {
        self.memberships.iter().chain(&self.primary)
    }
}

impl Team {
    /// Returns the team's account, or the default one.
    pub fn account(&self) -> &str {
        self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)
    }

    /// Returns the team's name, or its id if it has none.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.id)
    }
}

/// Returns the team of a membership, which is `team`, `team:*` or `team:project`.
pub fn team_of(membership: &str) -> &str {
    match membership.split_once(':') {
        Some((team, _)) => team,
        None => membership,
    }
}

/// Returns the part of a membership after the team, which is a project or `*`.
pub(super) fn project_of(membership: &str) -> Option<&str> {
    let (_, project) = membership.split_once(':')?;
    Some(project)
}
