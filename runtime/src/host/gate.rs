//! The second half of the gate: whether a caller who has signed in may do what they ask.

use std::fmt::Display;
use std::sync::Arc;

use alcove_core::access::{Access, Reach, TokenScope};
use alcove_core::resource::{
    Call, Caller, Confinement, Error, ErrorKind, Group, Links, Operation, Result, Uri, Verb,
};
use alcove_sandbox::{Privilege, is_bundled_scheme};
use alcove_storage::access::{Who, is_built_in_subject};

use super::Host;
use super::audit::Attempt;

/// The subject of the grant that opens `/metrics`.
const METRICS_SUBJECT: &str = "metrics";

/// Why a caller is let in. The variants are in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ground {
    Grants,
    /// The store's `authorize` has opened the resource.
    Store,
}

impl Ground {
    /// Returns what binds a caller who is let in on this ground.
    pub fn access(self, access: Access<'_>) -> Access<'_> {
        match self {
            Self::Grants => access,
            Self::Store => access.without_need_of_grants(),
        }
    }
}

/// How a request came through the gate.
///
/// A folder can be on the way down to a grant and be opened by its store too. Its listing then has
/// what either ground shows.
#[derive(Clone)]
pub(super) struct Pass {
    by_grants: Reach,
    by_store: Reach,
    /// What the store calls the resource, if the request's URI is an alias.
    pub canonical: Option<Uri>,
}

impl Pass {
    const GRANTED: Self = Self {
        by_grants: Reach::Allowed,
        by_store: Reach::None,
        canonical: None,
    };

    pub fn reach(&self) -> Reach {
        self.by_grants.max(self.by_store)
    }

    /// Returns its grounds in order. There is at least one.
    pub fn grounds(&self) -> impl Iterator<Item = Ground> + use<> {
        let by_grants = (self.by_grants != Reach::None).then_some(Ground::Grants);
        let by_store = (self.by_store != Reach::None).then_some(Ground::Store);
        by_grants.into_iter().chain(by_store)
    }

    /// Returns the ground on which it reaches furthest.
    pub fn ground(&self) -> Ground {
        if self.by_store > self.by_grants {
            return Ground::Store;
        }
        Ground::Grants
    }

    /// Returns what binds its holder on the first of its grounds, which is the stricter.
    pub fn access<'a>(&self, access: Access<'a>) -> Access<'a> {
        self.grounds().next().map_or(access, |it| it.access(access))
    }
}

/// What the gate is asked about one URI.
#[derive(Clone, Copy)]
pub(super) enum Question {
    /// May the operation be carried out?
    Use(Operation, Links),
    /// May the caller be told that they can use the operations of this group?
    Request(Group),
}

impl Question {
    pub fn of_verb(verb: &Verb) -> Self {
        match verb {
            Verb::Access { write: true } => Self::Request(Group::Write),
            Verb::Access { write: false } => Self::Request(Group::Read),
            Verb::Resolve { follow_links } if !follow_links => {
                Self::Use(Operation::Resolve, Links::NoFollow)
            }
            _ => Self::of(verb.operation()),
        }
    }

    fn of(operation: Operation) -> Self {
        match operation {
            Operation::Delete => Self::Use(operation, Links::NoFollow),
            _ => Self::Use(operation, Links::Follow),
        }
    }

    fn operation(self) -> Operation {
        match self {
            Self::Use(operation, _) => operation,
            Self::Request(_) => Operation::Access,
        }
    }

    fn reach(self, access: Access, uri: &Uri) -> Reach {
        let is_allowed = match self {
            Self::Use(operation @ (Operation::List | Operation::Resolve), _) => {
                return access.reach(operation, uri);
            }
            // A write to a scheme's root makes whichever resource its body names.
            Self::Use(Operation::Put, _) if uri.is_root() => {
                access.allows_tree(Operation::Put, uri)
            }
            Self::Use(operation, _) => access.allows(operation, uri),
            Self::Request(group) => access.allows_request(group, uri),
        };
        if is_allowed {
            Reach::Allowed
        } else {
            Reach::None
        }
    }
}

impl Host {
    /// Refuses a request unless all of its URIs are in the caller's reach.
    ///
    /// `destination` is the second URI of a move or a copy.
    pub(super) async fn admit_request(
        &self,
        call: &Call,
        question: Question,
        uri: &Uri,
        destination: Option<&Uri>,
    ) -> Result<Pass> {
        let Some(destination) = destination else {
            return self.ask(call, question, uri).await;
        };
        self.admit_transfer(call, question.operation(), uri, destination)?;
        Ok(Pass::GRANTED)
    }

    /// Refuses an operation unless it is in the caller's reach. A folder on the way down to their
    /// reach is admitted to be listed and resolved.
    pub(super) async fn admit(&self, call: &Call, operation: Operation, uri: &Uri) -> Result<Pass> {
        self.ask(call, Question::of(operation), uri).await
    }

    /// Does what [`Self::admit`] does, for a resource that its store is not about to be asked for.
    pub(super) async fn readmit(&self, call: &Call, operation: Operation, uri: &Uri) -> Result<()> {
        self.admit(call, operation, uri).await?;
        self.ask_team(&call.caller, operation, uri).await
    }

    /// Refuses what a team does not grant in its folder. The gate knows no teams, and a Home asks
    /// the team only when it is called.
    pub(super) async fn ask_team(
        &self,
        caller: &Caller,
        operation: Operation,
        uri: &Uri,
    ) -> Result<()> {
        // The operator needs no team's grant, and may be in a Home that is named by its owner.
        if !caller.is_operator() {
            self.check_team_grant(caller, operation, uri).await?;
        }
        Ok(())
    }

    /// Refuses an operation on what an alias leads to, unless that is wholly in reach.
    pub(super) async fn admit_canonical(
        &self,
        call: &Call,
        operation: Operation,
        canonical: &Uri,
    ) -> Result<()> {
        self.ask_of_canonical(call, Question::of(operation), canonical)
            .await
    }

    /// The store judges the canonical URIs of the two ends, as it does the members of their trees.
    fn admit_transfer(
        &self,
        call: &Call,
        operation: Operation,
        source: &Uri,
        destination: &Uri,
    ) -> Result<()> {
        let scheme = source.scheme();
        let access = self.access_to(call, operation, scheme)?;
        let has_query = source.query().is_some() || destination.query().is_some();
        let may_lead_elsewhere =
            has_query && self.may_have_aliases(scheme) && access.has_path_rules(scheme);

        if may_lead_elsewhere || !access.allows_transfer(operation, source, destination) {
            return Err(access.refusal(operation, scheme));
        }
        Ok(())
    }

    async fn ask(&self, call: &Call, question: Question, uri: &Uri) -> Result<Pass> {
        let scheme = uri.scheme();
        let mut pass = self.ask_by_name(call, question, uri).await?;

        let access = pass.access(call.caller.access());
        if self.may_have_aliases(scheme)
            && access.has_path_rules(scheme)
            && !access.allows_everywhere(question.operation(), scheme)
        {
            // It is boxed, or each small read would allocate and copy room for it.
            pass.canonical = Box::pin(self.follow_alias(call, question, uri)).await?;
        }
        Ok(pass)
    }

    /// A store may open a read that no grant covers, unless a token or a policy rules it out.
    async fn ask_by_name(&self, call: &Call, question: Question, uri: &Uri) -> Result<Pass> {
        let operation = question.operation();
        let access = self.access_to(call, operation, uri.scheme())?;
        let mut pass = Pass {
            by_grants: question.reach(access, uri),
            ..Pass::GRANTED
        };

        if pass.by_grants != Reach::Allowed && operation.group() == Group::Read {
            let if_opened = question.reach(Ground::Store.access(access), uri);
            if if_opened != Reach::None
                && let Some(scheme) = self.inner.router.scheme(uri.scheme())
                && scheme.store.authorize(call, uri, operation).await
            {
                pass.by_store = if_opened;
            }
        }

        if pass.reach() == Reach::None {
            return Err(access.refusal(operation, uri.scheme()));
        }
        Ok(pass)
    }

    /// Returns the canonical URI of `uri` if it has another, and refuses one that is out of reach.
    async fn follow_alias(
        &self,
        call: &Call,
        question: Question,
        uri: &Uri,
    ) -> Result<Option<Uri>> {
        let refusal = || {
            call.caller
                .access()
                .refusal(question.operation(), uri.scheme())
        };
        self.admit_query(call, question, uri)?;
        let Some(scheme) = self.inner.router.scheme(uri.scheme()) else {
            return Ok(None);
        };

        let links = match question {
            Question::Use(_, links) => links,
            Question::Request(_) => Links::Follow,
        };
        let canonical = match scheme.store.canonical_uri(call, uri, links).await {
            Err(error) if error.is(ErrorKind::Denied) => return Err(refusal()),
            outcome => outcome?,
        };
        if let Some(canonical) = &canonical {
            self.ask_of_canonical(call, question, canonical).await?;
            if uri.query().is_some() && !call.caller.access().allows_tree(Operation::Get, canonical)
            {
                return Err(refusal());
            }
        }
        Ok(canonical)
    }

    /// Only the store knows what a query means. So one is in reach only if the store has declared
    /// that it reads nothing outside its resource, and the caller may read all of that.
    fn admit_query(&self, call: &Call, question: Question, uri: &Uri) -> Result<()> {
        if uri.query().is_none() {
            return Ok(());
        }
        let access = call.caller.access();
        let refusal = access.refusal(question.operation(), uri.scheme());
        let description = self.inner.router.description(uri.scheme());
        let is_local = description.is_some_and(|it| it.has_local_queries);

        if !is_local || question.operation().group() != Group::Read {
            return Err(refusal);
        }
        if !access.allows_tree(Operation::Get, uri) {
            return Err(refusal.context("a query needs all that could be below its resource"));
        }
        Ok(())
    }

    async fn ask_of_canonical(&self, call: &Call, question: Question, uri: &Uri) -> Result<()> {
        if self.ask_by_name(call, question, uri).await?.reach() != Reach::Allowed {
            let access = call.caller.access();
            return Err(access.refusal(question.operation(), uri.scheme()));
        }
        Ok(())
    }

    /// Returns the caller's access to `scheme`, unless its very name rules `operation` out.
    fn access_to<'a>(
        &self,
        call: &'a Call,
        operation: Operation,
        scheme: &str,
    ) -> Result<Access<'a>> {
        let access = call.caller.access().with_shape(self.shape(scheme));

        // A published URI's scheme is the caller's own choice. A grant on `session` or `metrics`
        // was given for something else, so there only a grant on every scheme counts.
        if !self.inner.router.serves(scheme)
            && has_another_meaning(scheme)
            && !call.caller.can("*", operation.as_str())
        {
            return Err(access.refusal(operation, scheme));
        }

        // Otherwise a token that was only given a time or a glob could lift what binds it.
        let has_no_roots = |token: &Arc<TokenScope>| token.narrowing.roots().is_empty();
        if operation.changes()
            && call.caller.token().is_some_and(has_no_roots)
            && self.holds_policies(scheme)
        {
            return Err(Error::denied(format!(
                "a token changes policies only if it was made with --write {scheme}:"
            )));
        }
        Ok(access)
    }

    fn holds_policies(&self, scheme: &str) -> bool {
        let provider = self.provider_of(scheme);
        provider.is_some_and(|provider| provider.source().has_privilege(Privilege::Policies))
    }

    /// Nothing is known of a scheme that a client publishes.
    fn may_have_aliases(&self, scheme: &str) -> bool {
        let description = self.inner.router.description(scheme);
        description.is_none_or(|it| it.confinement == Confinement::MayHaveAliases)
    }

    pub(super) async fn admit_to_metrics(&self, who: &Who) -> Result<()> {
        let operation = Operation::Get.as_str();
        let outcome = match self.current_caller(who).await {
            Ok(caller) if may_see_metrics(&caller) => Ok(()),
            Ok(_) => Err(Error::denied(
                "this takes the connection token, or the grant metrics:get",
            )),
            Err(error) => Err(error),
        };
        self.audited(who, operation, &"/metrics", outcome)
    }

    /// Passes on the outcome of a check that is made outside the pipeline, and audits a refusal.
    pub(super) fn audited<T>(
        &self,
        who: &Who,
        operation: &str,
        subject: &dyn Display,
        outcome: Result<T>,
    ) -> Result<T> {
        let attempt = Attempt {
            who,
            operation,
            uris: subject,
        };
        self.inner.audit.record_if_refused(attempt, &outcome);
        outcome
    }
}

/// Whether grants use this subject for something other than what a client publishes.
fn has_another_meaning(subject: &str) -> bool {
    subject == METRICS_SUBJECT || is_built_in_subject(subject) || is_bundled_scheme(subject)
}

pub(super) fn may_see_metrics(caller: &Caller) -> bool {
    caller.can(METRICS_SUBJECT, Operation::Get.as_str())
}
