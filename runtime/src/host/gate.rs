//! The one gate: who is calling, and whether they may.

use std::fmt::Display;

use super::Host;
use alcove_core::resource::{Call, Caller, Error, Group, Operation, Result, Uri};
use alcove_sandbox::is_bundled_scheme;
use alcove_storage::access::{Who, is_built_in_subject};

/// Whether grants name this subject for something other than what a client publishes.
fn has_another_meaning(subject: &str) -> bool {
    subject == "metrics" || is_built_in_subject(subject) || is_bundled_scheme(subject)
}

impl Host {
    pub(crate) fn has_users(&self) -> bool {
        self.0.services.users.is_some()
    }

    /// The person whose token this is.
    pub(crate) async fn identify(&self, token: &str) -> Option<Who> {
        self.0
            .services
            .users
            .as_ref()?
            .current()
            .await
            .ok()?
            .sign_in(token)
    }

    /// Who they are at this moment.
    pub(crate) async fn caller(&self, who: &Who) -> Result<Caller> {
        match (who, &self.0.services.users) {
            (Who::Operator, _) => Ok(Caller::Operator),
            (Who::Person { id, token }, Some(users)) => {
                let roster = users.current().await.map_err(|_| {
                    Error::sign_in("the users file cannot be used; the daemon's log says why")
                })?;
                roster
                    .caller(id, *token)
                    .ok_or_else(|| Error::sign_in(format!("{id} is no longer signed in")))
            }
            _ => Err(Error::sign_in("sign in first")),
        }
    }

    /// The same, with a refusal audited.
    pub(crate) async fn caller_for(
        &self,
        who: &Who,
        operation: &str,
        uri: &(dyn Display + Sync),
    ) -> Result<Caller> {
        self.caller(who)
            .await
            .inspect_err(|error| self.audit(who, operation, false, uri, error.kind().code()))
    }

    /// Every call passes here before it reaches `file:`, a provider or a client.
    pub(crate) async fn admit(&self, call: &Call, operation: Operation, uri: &Uri) -> Result<()> {
        let Some(person) = call.caller.person() else {
            return Ok(());
        };
        let is_own_record = || {
            operation == Operation::Get
                && uri.scheme() == "user"
                && uri.names().eq([person.id().as_bytes()])
        };
        // A published URI's scheme is the caller's own choice. A grant on `session` or `metrics` was
        // given for something else, so there only a grant on every scheme counts.
        let is_borrowed = self.scheme(uri).is_none() && has_another_meaning(uri.scheme());
        let subject = if is_borrowed { "*" } else { uri.scheme() };
        if person.can(subject, operation.as_str()) || is_own_record() {
            return Ok(());
        }
        if operation.group() == Group::Read
            && let Some(scheme) = self.scheme(uri)
            && scheme.store.authorize(call, uri, operation).await
        {
            return Ok(());
        }
        Err(Error::denied(format!(
            "{} may not {}:{} here",
            person.id(),
            uri.scheme(),
            operation.as_str()
        )))
    }

    /// One line for each write and each refusal. `code` is 0 for success.
    pub(crate) fn audit(
        &self,
        who: &dyn Display,
        operation: &str,
        is_write: bool,
        uri: &dyn Display,
        code: i32,
    ) {
        let is_refusal = [crate::ErrorKind::Denied, crate::ErrorKind::SignIn]
            .iter()
            .any(|kind| kind.code() == code);
        if self.0.audits && (is_write || is_refusal) {
            let (who, uri) = (who.to_string(), uri.to_string());
            tracing::info!(target: "alcove::audit", who, operation, uri, code, "{}", if is_refusal { "refused" } else { "write" });
        }
    }
}
