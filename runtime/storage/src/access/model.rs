//! The users file as it is written. Each part keeps the fields that we do not know.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::folders::Share;
use alcove_core::resource::{Error, Result};

pub(super) type Fields = Map<String, Value>;

pub(super) const DEFAULT_ACCOUNT: &str = "local";
const MAX_NAME: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    User,
    Team,
    Project,
    Role,
}

impl Table {
    pub fn scheme(self) -> &'static str {
        ["user", "team", "project", "role"][self as usize]
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct UsersFile {
    pub(super) roles: BTreeMap<String, Vec<String>>,
    pub(super) teams: Vec<Team>,
    pub(super) projects: Vec<Project>,
    pub(super) users: Vec<User>,
    #[serde(flatten)]
    unknown: Fields,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct User {
    pub id: String,
    #[serde(default = "default_roles")]
    pub roles: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memberships: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub primary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    #[serde(rename = "rolesFrom", skip_serializing_if = "Option::is_none")]
    pub roles_from: Option<String>,
    #[serde(flatten)]
    unknown: Fields,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Team {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(rename = "keepsIndex", skip_serializing_if = "Option::is_none")]
    pub keeps_index: Option<bool>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub folders: BTreeMap<String, Share>,
    #[serde(flatten)]
    unknown: Fields,
}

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

impl User {
    pub fn account(&self) -> &str {
        self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT)
    }
}

impl Team {
    /// Its account and its name, which is how a Home reaches it.
    pub fn address(&self) -> (&str, &str) {
        (
            self.account.as_deref().unwrap_or(DEFAULT_ACCOUNT),
            self.name.as_deref().unwrap_or(&self.id),
        )
    }
}

/// The team of `team`, `team:*` or `team:project`.
pub(super) fn team_of(membership: &str) -> &str {
    membership.split(':').next().unwrap_or_default()
}

/// These names become parts of grants, memberships, URIs and storage keys.
pub(super) fn check_name(what: &str, name: &str) -> Result<()> {
    let forbidden = |c: char| "/:*".contains(c) || c.is_whitespace() || c.is_control();
    if !(1..=MAX_NAME).contains(&name.len())
        || name.contains(forbidden)
        || matches!(name, "." | "..")
    {
        return Err(Error::invalid(format!(
            "{name:?} cannot be {what}: use up to {MAX_NAME} bytes, with no / : * or white space"
        )));
    }
    Ok(())
}

impl UsersFile {
    /// The rules that keep two people, or two teams, from being taken for each other.
    pub(super) fn check_names(&self) -> Result<()> {
        let users = self.users.iter().map(|user| ("a person's id", &user.id));
        let teams = self.teams.iter().map(|team| ("a team's id", &team.id));
        let projects = self
            .projects
            .iter()
            .map(|project| ("a project's id", &project.id));
        let mut seen = std::collections::HashSet::new();
        for (what, id) in users
            .chain(teams)
            .chain(projects)
            .chain(self.roles.keys().map(|id| ("a role's id", id)))
        {
            check_name(what, id)?;
            if !seen.insert((what, id.as_str())) {
                return Err(Error::invalid(format!("{id:?} is {what} twice")));
            }
        }
        self.users
            .iter()
            .try_for_each(|user| check_name("an account", user.account()))?;
        let mut addresses = std::collections::HashSet::new();
        for team in &self.teams {
            let (account, name) = team.address();
            check_name("an account", account).and(check_name("a team's name", name))?;
            if name.contains('@') || !addresses.insert((account, name)) {
                return Err(Error::invalid(format!(
                    "{name:?} cannot be a team's name: it holds an @, or its account has it already"
                )));
            }
            team.folders
                .values()
                .try_for_each(|share| share.folders().check())?;
        }
        Ok(())
    }
}
