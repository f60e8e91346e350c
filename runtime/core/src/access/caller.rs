//! Who a call is made for: the operator or a person, with the rules that bind them at that moment.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::{Access, DEFAULT_ACCOUNT, Delegation, Narrowing, Policies, Roots, TokenScope};

/// A signed-in person, as the users file described them when a call began.
pub trait Identity: Send + Sync {
    /// Returns the person's id in the users file.
    fn id(&self) -> &str;

    /// Returns the person's memberships, each written `team`, `team:*` or `team:project`.
    fn memberships(&self) -> &[String];

    /// Returns the membership that the person's usage is charged to.
    fn primary(&self) -> Option<&str>;

    /// Whether the person holds a grant with no path that covers `subject:operation`.
    fn can(&self, subject: &str, operation: &str) -> bool;

    /// Returns the grants that have a path, as one set for each role that has any.
    fn path_grants(&self) -> &[Arc<Roots>] {
        &[]
    }

    /// Returns the account in which a team is looked up when the person gives only its name.
    fn account(&self) -> &str {
        DEFAULT_ACCOUNT
    }
}

/// Whoever a call is made for.
///
/// A token acts as its maker, with their Home, their turns and their pool. So a caller who is no
/// person is not always the operator: ask [`Self::is_operator`] before you waive a check.
#[derive(Clone)]
pub struct Caller {
    pub(super) person: Option<Arc<dyn Identity>>,
    pub(super) token: Option<Arc<TokenScope>>,
    delegation: Option<Arc<Delegation>>,
    pub(super) policies: Option<Arc<Policies>>,
    pub(super) file_roots: Option<Arc<Roots>>,
}

impl Caller {
    /// Returns whoever runs the host. The operator needs no grants.
    pub fn operator() -> Self {
        Self {
            person: None,
            token: None,
            delegation: None,
            policies: None,
            file_roots: None,
        }
    }

    /// Returns a signed-in person, whose grants limit the call.
    pub fn of_person(person: Arc<dyn Identity>) -> Self {
        Self {
            person: Some(person),
            ..Self::operator()
        }
    }

    /// Returns this caller as the holder of a token that they made.
    pub fn with_token(mut self, token: Arc<TokenScope>) -> Self {
        self.token = Some(token);
        self
    }

    /// Returns this caller as one for whom `provider` makes the call, within `narrowing`.
    pub fn through(mut self, provider: &str, narrowing: Arc<Narrowing>) -> Self {
        self.delegation = Some(Arc::new(Delegation {
            provider: provider.to_owned(),
            narrowing,
            earlier: self.delegation.take(),
        }));
        self
    }

    /// Returns this caller as they would be if they had made the call themselves.
    pub fn without_delegation(mut self) -> Self {
        self.delegation = None;
        self
    }

    /// Returns this caller cut down by the token and the provider that cut down `other`.
    pub fn narrowed_as(mut self, other: &Self) -> Self {
        self.token.clone_from(&other.token);
        self.delegation.clone_from(&other.delegation);
        self
    }

    /// Returns this caller bound by those of the policies whose scope they are in.
    pub fn with_policies(mut self, policies: Arc<Policies>) -> Self {
        self.policies = Some(policies);
        self
    }

    /// Returns this caller on a host where `file:` ends at `roots`.
    pub fn with_file_roots(mut self, roots: Arc<Roots>) -> Self {
        self.file_roots = Some(roots);
        self
    }

    /// Whether this is the operator themselves, and neither a token that they made nor a provider
    /// that calls for them.
    pub fn is_operator(&self) -> bool {
        self.person.is_none() && !self.is_narrowed()
    }

    /// Whether a token or a provider's grant cuts their access down.
    pub fn is_narrowed(&self) -> bool {
        self.token.is_some() || self.delegation.is_some()
    }

    /// Returns the provider that makes the call for them, if one does.
    pub fn delegation(&self) -> Option<&Delegation> {
        self.delegation.as_deref()
    }

    /// Returns the person, or `None` for the operator and for a token that the operator made.
    pub fn person(&self) -> Option<&dyn Identity> {
        self.person.as_deref()
    }

    /// Returns the id of [`Self::person`].
    pub fn id(&self) -> Option<&str> {
        self.person().map(Identity::id)
    }

    /// Returns the token that the caller came with, if `token create` made it.
    pub fn token(&self) -> Option<&Arc<TokenScope>> {
        self.token.as_ref()
    }

    /// Returns what a refusal calls the caller.
    pub fn name_in_refusals(&self) -> String {
        let name = match self.token() {
            Some(token) => format!("the token {}", token.name),
            None => self.id().unwrap_or("the operator").to_owned(),
        };
        match self.delegation() {
            Some(delegation) => format!("{name}, through {}:,", delegation.provider),
            None => name,
        }
    }

    /// Returns the name under which the caller queues at a
    /// [`FairSemaphore`](crate::sync::FairSemaphore).
    ///
    /// The operator's is the empty string, which cannot be a person's id.
    pub fn fairness_key(&self) -> &str {
        self.id().unwrap_or_default()
    }

    /// Whether the caller holds `subject:operation` whole, with no path and uncut by any token.
    ///
    /// Either half may be `*`, and the operation may be a group. Policies are not asked, so use
    /// [`Self::access`] for a resource.
    pub fn can(&self, subject: &str, operation: &str) -> bool {
        let is_granted = self
            .person()
            .is_none_or(|person| person.can(subject, operation));
        let mut narrowings = self.narrowings();
        is_granted && narrowings.all(|narrowing| narrowing.leaves_whole(subject, operation))
    }

    /// Returns all that cuts their access down.
    pub(super) fn narrowings(&self) -> impl Iterator<Item = &Narrowing> {
        let of_tokens = self.token.iter().flat_map(|token| token.narrowings());
        of_tokens.chain(self.delegation().map(|it| it.narrowing.as_ref()))
    }

    /// Returns the paths of the person's grants and the host's roots, whichever there are.
    pub(super) fn own_roots(&self) -> impl Iterator<Item = &Roots> {
        let granted = self.person().into_iter().flat_map(Identity::path_grants);
        granted.chain(&self.file_roots).map(Arc::as_ref)
    }

    /// Returns what decides which resources the caller may reach.
    pub fn access(&self) -> Access<'_> {
        Access::of(self)
    }
}

/// Shows the person or the operator, also for a token of theirs.
impl Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => write!(f, "user:{id}"),
            None => f.write_str("operator"),
        }
    }
}
