use crate::abi::types;

/// Whoever made the request, for the length of one call.
///
/// The host has checked their grant already. In a test, make one with
/// [`testing::person`](crate::testing::person) or [`testing::operator`](crate::testing::operator).
pub struct Caller<'call>(pub(crate) Source<'call>);

pub(crate) enum Source<'call> {
    Host(&'call types::Caller),
    MadeUp {
        person: Option<String>,
        memberships: Vec<String>,
        grants: Vec<String>,
    },
}

impl Caller<'_> {
    /// The id of the signed-in person; `None` for the operator, whom no grant limits.
    pub fn person(&self) -> Option<String> {
        match &self.0 {
            Source::Host(caller) => caller.person(),
            Source::MadeUp { person, .. } => person.clone(),
        }
    }

    /// Each is `team`, `team:*` or `team:project`.
    pub fn memberships(&self) -> Vec<String> {
        match &self.0 {
            Source::Host(caller) => caller.memberships(),
            Source::MadeUp { memberships, .. } => memberships.clone(),
        }
    }

    /// Whether they hold a grant such as `usage:read`.
    pub fn can(&self, grant: &str) -> bool {
        match &self.0 {
            Source::Host(caller) => caller.can(grant),
            Source::MadeUp { person, grants, .. } => {
                person.is_none() || grants.iter().any(|held| held == grant)
            }
        }
    }

    /// Whether `owner` is theirs: `user:<their id>`, `team:<a team of theirs>` or
    /// `project:<team>:<project>` within a membership.
    pub fn belongs_to(&self, owner: &str) -> bool {
        let any = |covers: &dyn Fn(&str) -> bool| {
            self.memberships()
                .iter()
                .any(|membership| covers(membership))
        };
        match owner.split_once(':') {
            Some(("user", id)) => self.person().as_deref() == Some(id),
            Some(("team", team)) => any(&|membership| membership.split(':').next() == Some(team)),
            Some(("project", project)) => project.split_once(':').is_some_and(|(team, _)| {
                any(&|membership| {
                    membership == project || membership.strip_suffix(":*") == Some(team)
                })
            }),
            _ => false,
        }
    }
}
