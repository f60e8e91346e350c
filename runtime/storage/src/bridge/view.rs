//! The one check of what a call may do in a Home or a team's folder.
//!
//! Two things can narrow it: the team's `folders`, and the caller's rules by path. Each gives a
//! path a [`Reach`], and the lesser one holds.

use std::collections::BTreeSet;
use std::sync::Arc;

use alcove_core::access::Reach;
use alcove_core::resource::Result;

use super::TeamFolder;
use super::objects::ancestors;
use super::path_rules::PathRules;

/// What a call needs.
#[derive(Clone, Copy)]
pub(super) enum Need<'a> {
    /// To know that this path exists. It must be in reach, or be on the way down to one that is.
    See(&'a str),
    /// To watch this path. A team allows that on the way down too, and rules by path do not.
    Watch(&'a str),
    Read(&'a str),
    Write(&'a str),
    /// To know how much of the quota is used, to which every file adds.
    Space,
    /// To read the index, which can hold the text of any file.
    ReadIndex,
    /// To change the index object of this name.
    KeepIndex(&'a str),
}

impl<'a> Need<'a> {
    /// Returns the path that is needed, unless the need is of the whole folder.
    pub fn path(self) -> Option<&'a str> {
        match self {
            Self::See(path) | Self::Watch(path) | Self::Read(path) | Self::Write(path) => {
                Some(path)
            }
            Self::Space | Self::ReadIndex | Self::KeepIndex(_) => None,
        }
    }
}

/// How much of a Home or a team's folder one call may use. The default is all of a Home.
#[derive(Clone, Default)]
pub(super) struct View {
    /// What the member is granted, if this is a team's folder.
    pub team: Option<TeamFolder>,
    /// It is `None` where no rule of the caller's tells one path from another.
    pub rules: Option<Arc<PathRules>>,
}

impl View {
    pub fn of_team(team: TeamFolder) -> Self {
        Self {
            team: Some(team),
            rules: None,
        }
    }

    pub fn allows(&self, need: Need) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.allow(need))
            && self.team.as_ref().is_none_or(|team| team.allows(need))
    }

    /// Refuses `need` unless it is allowed. The rules speak first, as the gate would before them.
    pub fn check(&self, need: Need) -> Result<()> {
        if let Some(rules) = &self.rules
            && !rules.allow(need)
        {
            return Err(rules.refusal());
        }
        self.check_team(need)
    }

    /// Refuses `need` unless the team grants it, and asks no other rule.
    pub fn check_team(&self, need: Need) -> Result<()> {
        match &self.team {
            Some(team) => team.check(need),
            None => Ok(()),
        }
    }

    /// Returns how far a call that reads may use `path`.
    pub fn reach(&self, path: &str) -> Reach {
        let mut reach = Reach::Allowed;
        if let Some(team) = &self.team {
            reach = team.reach(path);
        }
        if let Some(rules) = &self.rules {
            reach = reach.min(rules.reach(path));
        }
        reach
    }

    /// Whether something below `folder`, which is in reach, could be out of it.
    pub fn may_hide_below(&self, folder: &str) -> bool {
        self.rules
            .as_ref()
            .is_some_and(|rules| !rules.allow_tree(folder))
    }

    /// Returns the folders that a member's grants name, other than the top.
    pub fn granted_folders(&self) -> impl Iterator<Item = &str> {
        self.team.iter().flat_map(TeamFolder::granted_folders)
    }

    /// Returns the names in `folder` that are known without a listing: those that lead to a
    /// member's folders, and on the way down also those in the rules. Some may be out of reach.
    pub fn known_names_in(&self, folder: &str) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for granted in self.granted_folders() {
            for path in ancestors(granted).chain([granted]) {
                let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
                if parent == folder {
                    names.insert(name);
                }
            }
        }

        if let Some(rules) = &self.rules
            && rules.reach(folder) == Reach::WayDown
        {
            names.extend(rules.names_in(folder));
        }
        names
    }
}
