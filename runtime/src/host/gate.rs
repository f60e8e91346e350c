//! The second half of the gate: whether a caller who has signed in may do what they ask.

use std::fmt::Display;

use alcove_core::resource::{Call, Error, Group, Operation, Result, Uri};
use alcove_sandbox::is_bundled_scheme;
use alcove_storage::access::{Who, is_built_in_subject};

use super::Host;
use super::audit::Attempt;

/// The subject of the grant that opens `/metrics`.
const METRICS_SUBJECT: &str = "metrics";

impl Host {
    /// Refuses an operation unless it is in the caller's reach. A store may open a read that no
    /// grant covers, but not one that a token or a policy rules out.
    pub(super) async fn admit(&self, call: &Call, operation: Operation, uri: &Uri) -> Result<()> {
        let access = call.caller.access().with_shape(self.shape(uri.scheme()));
        let scheme = self.inner.router.scheme(uri.scheme());

        // A published URI's scheme is the caller's own choice. A grant on `session` or `metrics`
        // was given for something else, so there only a grant on every scheme counts.
        if scheme.is_none()
            && has_another_meaning(uri.scheme())
            && !call.caller.can("*", operation.as_str())
        {
            return Err(access.refusal(operation, uri.scheme()));
        }
        if access.allows(operation, uri) {
            return Ok(());
        }

        if operation.group() == Group::Read
            && access.without_need_of_grants().allows(operation, uri)
            && let Some(scheme) = scheme
            && scheme.store.authorize(call, uri, operation).await
        {
            return Ok(());
        }
        Err(access.refusal(operation, uri.scheme()))
    }

    pub(super) async fn admit_to_metrics(&self, who: &Who) -> Result<()> {
        let operation = Operation::Get.as_str();
        let outcome = match self.current_caller(who).await {
            Ok(caller) if caller.can(METRICS_SUBJECT, operation) => Ok(()),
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
