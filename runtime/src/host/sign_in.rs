//! The first half of the gate: who is calling.
//!
//! A [`Who`] is what a connection signed in as, and it lasts. A [`Caller`] is that person with
//! the rules of this moment, and it is looked up for each call. So a change of the users file
//! reaches open connections at once.

use std::fmt::{self, Display};

use alcove_core::resource::{Caller, Error, Operation, Request, Result, Uri};
use alcove_storage::access::{TokenHash, Who};
use alcove_storage::tokens::is_narrowed_token;

use super::Host;
use super::audit::Uris;
use super::readiness::unusable_users_file;

/// What a new connection presents.
pub(crate) struct Credentials<'a> {
    pub token: Option<&'a str>,
    /// Whether a browser made the request for a page, which could be anybody's.
    pub is_from_web_page: bool,
    /// Whether the request calls this host by a name that a web page could have pointed at it, and
    /// so have made its own origin.
    pub is_to_foreign_name: bool,
}

impl Host {
    pub(crate) fn has_users(&self) -> bool {
        self.inner.services.users.is_some()
    }

    /// Signs in a new connection to `path`, at an endpoint that may have an operator's token.
    pub(crate) async fn connect(
        &self,
        credentials: Credentials<'_>,
        operator_token: Option<TokenHash>,
        path: &str,
    ) -> Result<Who> {
        let outcome = match credentials.token {
            Some(token) if operator_token == Some(TokenHash::of(token)) => Ok(Who::Operator),
            Some(token) => self.owner_of(token).await?.ok_or_else(Error::wrong_token),
            None if operator_token.is_some() => Err(Error::wrong_token()),
            // Or any page that the user opened could reach their disk.
            None if credentials.is_from_web_page => Err(Error::denied("a web page needs a token")),
            None if self.has_users() => Ok(Who::Nobody),
            None if credentials.is_to_foreign_name => Err(Error::denied(
                "with no token, this host answers only to localhost or to its address",
            )),
            None => Ok(Who::Operator),
        };
        self.complete_sign_in(outcome, "connect", path).await
    }

    /// Signs a person or a narrowed token in on a connection that is already open.
    pub(crate) async fn authenticate(&self, token: &str) -> Result<Who> {
        let owner = self.owner_of(token).await?;
        let outcome = owner.ok_or_else(|| Error::sign_in("that token is nobody's"));
        self.complete_sign_in(outcome, "authenticate", "").await
    }

    /// Refuses a narrowed token that has ended, and audits any refusal.
    async fn complete_sign_in(&self, found: Result<Who>, method: &str, path: &str) -> Result<Who> {
        let who = self.audited(&Who::Nobody, method, &path, found)?;
        if let Some(token) = who.token() {
            let lasts = self.check_token_lasts(token).await;
            self.audited(&who, method, &path, lasts)?;
        }
        Ok(who)
    }

    /// Looks up the caller of `operation` on `subject`, which name the attempt if it is refused.
    pub(crate) async fn caller_for(
        &self,
        who: &Who,
        operation: &str,
        subject: &(dyn Display + Sync),
    ) -> Result<Caller> {
        let outcome = self.current_caller(who).await;
        self.audited(who, operation, subject, outcome)
    }

    /// `destination` is the second URI of a move or a copy.
    pub(crate) async fn caller_for_uris(
        &self,
        who: &Who,
        operation: Operation,
        uri: &Uri,
        destination: Option<&Uri>,
    ) -> Result<Caller> {
        let uris = Uris::new(uri, destination);
        self.caller_for(who, operation.as_str(), &uris).await
    }

    /// Looks up the caller of a request that is still unparsed, so that a stranger costs little.
    /// `parse` is called only to name the URIs of a refusal.
    pub(crate) async fn caller_before_parsing(
        &self,
        who: &Who,
        operation: Operation,
        parse: impl Fn() -> Option<Request> + Sync,
    ) -> Result<Caller> {
        let uris = fmt::from_fn(|f| match parse() {
            Some(request) => Uris::new(&request.uri, request.verb.destination()).fmt(f),
            None => Ok(()),
        });
        self.caller_for(who, operation.as_str(), &uris).await
    }

    pub(crate) async fn is_signed_in(&self, who: &Who) -> bool {
        self.current_caller(who).await.is_ok()
    }

    /// Returns who they are at this moment. A refusal is not audited here.
    pub(super) async fn current_caller(&self, who: &Who) -> Result<Caller> {
        let caller = match who.token() {
            Some(token) => {
                self.inner.tokens.check(token).await?;
                let maker = self.current_principal(token.maker()).await?;
                maker.with_token(token.scope().clone())
            }
            None => self.current_principal(who).await?,
        };
        // This comes last, since the operator is spared and a token of theirs is not.
        self.inner.policies.bind(caller)
    }

    /// Returns a caller who has signed in, with the grants and the policies of this moment. Their
    /// token, and the provider that calls for them, stay as they were.
    pub(super) async fn renewed(&self, caller: &Caller) -> Result<Caller> {
        let who = match caller.id() {
            Some(id) => Who::Person {
                id: id.into(),
                token: None,
            },
            None => Who::Operator,
        };
        self.check_token_of(caller)?;
        let renewed = self.current_principal(&who).await?.narrowed_as(caller);

        // No policy binds the operator's own token, even through a provider.
        if caller.id().is_none() && caller.token().is_none() {
            return Ok(renewed);
        }
        self.inner.policies.bind(renewed)
    }

    /// Returns the operator or a person, with their grants of this moment.
    async fn current_principal(&self, who: &Who) -> Result<Caller> {
        let bounds = &self.inner.file_bounds;
        match (who, &self.inner.services.users) {
            (Who::Operator, _) => Ok(bounds.bind(Caller::operator())),
            (Who::Person { id, token }, Some(users)) => {
                let snapshot = users
                    .current()
                    .await
                    .map_err(|_| Error::sign_in(unusable_users_file()))?;
                let caller = snapshot.caller(id, *token).map(|it| bounds.bind(it));
                caller.ok_or_else(|| Error::sign_in(format!("{id} is no longer signed in")))
            }
            _ => Err(Error::sign_in("sign in first")),
        }
    }

    /// Fails if the users file cannot say, so that nobody is told that a good token is wrong.
    async fn owner_of(&self, token: &str) -> Result<Option<Who>> {
        if is_narrowed_token(token)
            && let Some(found) = self.inner.tokens.find(token).await?
        {
            return Ok(Some(Who::Token(found)));
        }
        let Some(users) = &self.inner.services.users else {
            return Ok(None);
        };
        let snapshot = users.current().await.map_err(|_| unusable_users_file())?;
        Ok(snapshot.sign_in(token))
    }
}
