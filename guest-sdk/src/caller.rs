//! The identity and the grants of whoever made a request.

use crate::Uri;
use crate::abi::types;

/// Whoever made the request. A `Caller` is valid for the length of one call.
///
/// The host has already checked their grant for the operation. In a test, make one with
/// [`testing::person`](crate::testing::person) or [`testing::operator`](crate::testing::operator).
pub struct Caller<'call> {
    source: Source<'call>,
}

/// Where the facts about a caller come from.
enum Source<'call> {
    /// The host answers each question, through a handle that it lends for the call.
    Host(&'call types::Caller),
    /// A native test has supplied the answers.
    Mock(MockCaller),
}

/// A caller in a native test. The default is the operator.
#[derive(Default)]
pub(crate) struct MockCaller {
    pub person: Option<String>,
    pub memberships: Vec<String>,
    pub grants: Vec<String>,
}

impl<'call> Caller<'call> {
    pub(crate) fn from_host(handle: &'call types::Caller) -> Self {
        Self {
            source: Source::Host(handle),
        }
    }

    pub(crate) fn from_mock(mock: MockCaller) -> Self {
        Self {
            source: Source::Mock(mock),
        }
    }

    /// Returns the id of the signed-in person, or `None` for the operator. A token counts as its
    /// maker, so ask [`Self::can`] before you trust a caller with everything.
    pub fn person(&self) -> Option<String> {
        match &self.source {
            Source::Host(handle) => handle.person(),
            Source::Mock(mock) => mock.person.clone(),
        }
    }

    /// Returns the caller's memberships, each as `<team>`, `<team>:*` or `<team>:<project>`.
    pub fn memberships(&self) -> Vec<String> {
        match &self.source {
            Source::Host(handle) => handle.memberships(),
            Source::Mock(mock) => mock.memberships.clone(),
        }
    }

    /// Returns whether the caller holds a grant such as `usage:read`. A grant by path, or a token,
    /// counts where it covers the URI that the call is about.
    pub fn can(&self, grant: &str) -> bool {
        match &self.source {
            Source::Host(handle) => handle.can(grant),
            Source::Mock(mock) => {
                let is_operator = mock.person.is_none();
                is_operator || mock.grants.iter().any(|held| held == grant)
            }
        }
    }

    /// Returns whether the caller's grants, token and policies let them read `uri`, which must be
    /// of the provider's own scheme.
    ///
    /// Ask before you show one resource inside another, as a summary or a diff does. It judges by
    /// name, so where a link may lead to the resource, ask about its canonical URI too. In a native
    /// test, a person needs the grant `<scheme>:read`.
    pub fn can_read(&self, uri: &Uri) -> bool {
        match &self.source {
            Source::Host(handle) => handle.can_read(&uri.clone().into()),
            Source::Mock(_) => self.can(&format!("{}:read", uri.scheme())),
        }
    }

    /// Returns whether `owner` names the caller, or a team or project that they are a member of.
    ///
    /// An owner is `user:<id>`, `team:<team>` or `project:<team>:<project>`. Any other text gives
    /// false.
    pub fn belongs_to(&self, owner: &str) -> bool {
        match owner.split_once(':') {
            Some(("user", id)) => self.person().as_deref() == Some(id),
            Some(("team", team)) => self.is_in_team(team),
            Some(("project", project)) => self.is_in_project(project),
            _ => false,
        }
    }

    /// Returns whether the caller is a member of `team` or of any of its projects.
    fn is_in_team(&self, team: &str) -> bool {
        self.memberships()
            .iter()
            .any(|membership| membership.split(':').next() == Some(team))
    }

    /// Returns whether a membership covers `project`, which is written `<team>:<project>`.
    fn is_in_project(&self, project: &str) -> bool {
        let Some((team, _)) = project.split_once(':') else {
            return false;
        };
        self.memberships()
            .iter()
            .any(|membership| membership == project || membership.strip_suffix(":*") == Some(team))
    }
}
