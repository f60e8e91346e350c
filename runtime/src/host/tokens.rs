//! Makes, lists and revokes narrowed tokens, and ends what they hold when they end.

use std::future::pending;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::Narrowing;
use alcove_core::resource::{
    Call, Caller, Error, ErrorKind, Group, Operation, Operations, Request, Result, Uri, Verb,
};
use alcove_storage::access::Who;
use alcove_storage::tokens::{Issued, Terms, Token, Tokens};

use super::Host;

/// The most folders that may be missing at the end of a `file:` root whose real path is sought.
/// Each costs a call.
const MAX_MISSING_FOLDERS: usize = 32;

/// What the maker of a token asks for.
pub(crate) struct TokenRequest {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Vec<String>,
    pub ttl: Option<Duration>,
    pub name: Option<String>,
}

/// The roots of one use, which is reading or writing.
#[derive(Default)]
struct CheckedRoots {
    given: Vec<String>,
    /// The real paths of those that have a link in them.
    real: Vec<String>,
}

impl Host {
    /// Makes a token. Like any change, it must not be cancelled, or it could go unaudited.
    pub(crate) async fn create_token(&self, who: &Who, request: TokenRequest) -> Result<Issued> {
        let outcome = self.issue_token(who, request).await;
        let made = outcome.as_ref().ok().map(|issued| issued.token.as_ref());
        let audit = &self.inner.audit;
        audit.record_token_change(who, "createToken", made, &outcome);
        outcome
    }

    /// Returns the live tokens that `who` may see and revoke.
    pub(crate) async fn list_tokens(&self, who: &Who) -> Result<Vec<Arc<Token>>> {
        self.caller_for(who, "listTokens", &"").await?;
        self.inner.tokens.list(who).await
    }

    /// Revokes a token and all that it made. It must not be cancelled either.
    pub(crate) async fn revoke_token(&self, who: &Who, id: String) -> Result<()> {
        let outcome = match self.current_caller(who).await {
            Ok(_) => self.inner.tokens.revoke(who, id).await,
            Err(error) => Err(error),
        };
        let audit = &self.inner.audit;
        audit.record_token_change(who, "revokeToken", outcome.as_deref().ok(), &outcome);
        outcome.map(|_| ())
    }

    /// Reads the tokens file, and logs and returns what is wrong with it.
    #[cfg(feature = "cli")]
    pub(crate) async fn check_tokens_file(&self) -> Result<()> {
        self.inner.tokens.refresh().await
    }

    /// Fails if the caller's token has ended since they were looked up. A call may have waited for
    /// long, behind others or for its own body.
    pub(super) fn check_token_of(&self, caller: &Caller) -> Result<()> {
        match caller.token() {
            Some(token) => self.inner.tokens.check_id(&token.id),
            None => Ok(()),
        }
    }

    /// Waits until the token that `who` signed in with has ended, and returns why. If that was no
    /// narrowed token, it waits for ever.
    pub(crate) async fn token_ended(&self, who: &Who) -> Error {
        let Some(token) = who.token() else {
            return pending().await;
        };
        loop {
            if let Err(error) = self.check_token_lasts(token).await {
                return error;
            }
            // The wall clock can jump, and other processes can change the files.
            let time_left = token.time_left().unwrap_or(Duration::MAX);
            let pause = time_left.min(Tokens::REFRESH_EVERY);
            let _ = tokio::time::timeout(pause, token.dropped()).await;
        }
    }

    /// Fails if a token has ended. A users file that cannot be read only suspends it.
    pub(super) async fn check_token_lasts(&self, token: &Token) -> Result<()> {
        self.inner.tokens.check(token).await?;
        let Who::Person { id, token: own } = token.maker() else {
            return Ok(());
        };
        let has_left = match &self.inner.services.users {
            Some(users) => {
                let people = users.current().await;
                people.is_ok_and(|people| people.caller(id, *own).is_none())
            }
            None => true,
        };
        if has_left {
            let name = &token.record().name;
            return Err(Error::sign_in(format!(
                "the token {name} was revoked, since {id} is no longer signed in"
            )));
        }
        Ok(())
    }

    async fn issue_token(&self, who: &Who, request: TokenRequest) -> Result<Issued> {
        let caller = self.current_caller(who).await?;
        let call = Call::new(caller, self.budget_for(who));
        Narrowing::check_given_roots(request.read.iter().chain(&request.write))?;

        let read = self.check_roots(&call, Group::Read, &request.read).await?;
        let write = self.check_roots(&call, Group::Write, &request.write);
        let write = write.await?;
        let terms = Terms {
            read: read.given,
            write: write.given,
            hide: request.hide,
            real_read: read.real,
            real_write: write.real,
        };
        let tokens = &self.inner.tokens;
        tokens.create(who, request.name, request.ttl, terms).await
    }

    async fn check_roots(
        &self,
        call: &Call,
        usage: Group,
        roots: &[String],
    ) -> Result<CheckedRoots> {
        let mut checked = CheckedRoots::default();
        for text in roots {
            let root = self.parse_uri(text)?;
            let refused = |error: Error| error.context(format_args!("{root} cannot be a root"));
            self.check_root(call, usage, &root).await.map_err(refused)?;

            if let Some(real) = self.real_root(call, &root).await.map_err(refused)? {
                self.check_root(call, usage, &real).await.map_err(refused)?;
                checked.real.push(real.to_string());
            }
            checked.given.push(root.to_string());
        }
        Ok(checked)
    }

    /// Fails unless the caller has some operation of `usage` on `root` itself.
    async fn check_root(&self, call: &Call, usage: Group, root: &Uri) -> Result<()> {
        let access = call.caller.access().with_shape(self.shape(root.scheme()));
        let usual = match usage {
            Group::Read => Operation::Get,
            Group::Write => Operation::Put,
        };
        let mut operations = Operations::all().in_group(usage).iter();
        let held = operations.find(|&it| it != Operation::Access && access.allows(it, root));

        let operation = held.unwrap_or(usual);
        self.admit(call, operation, root).await?;
        self.check_team_grant(&call.caller, operation, root).await?;

        let could_be_published =
            !root.authority().is_empty() && !Uri::is_reserved_scheme(root.scheme());
        if !self.serves(root) && !could_be_published {
            return Err(Error::invalid(Error::no_such_scheme(root.scheme())));
        }
        Ok(())
    }

    /// Returns where a `file:` root leads for the caller, if that is somewhere else. The root need
    /// not exist.
    async fn real_root(&self, call: &Call, root: &Uri) -> Result<Option<Uri>> {
        if root.scheme() != "file" {
            return Ok(None);
        }
        let path = root.as_path();
        for existing in path.ancestors().take(MAX_MISSING_FOLDERS + 1) {
            let uri = Uri::of_file(existing);
            // A link that lies above the caller's reach is not theirs to follow.
            if !call.caller.access().allows(Operation::Resolve, &uri) {
                break;
            }

            let request = Request::new(uri, Verb::Resolve { follow_links: true });
            let metadata = match self.perform(call, request, None).await {
                Ok(reply) => reply.into_metadata()?,
                Err(error) if error.is(ErrorKind::NotFound) => continue,
                Err(error) => return Err(error),
            };
            let missing = path.strip_prefix(existing).unwrap_or(Path::new(""));
            let real = Uri::parse(&metadata.uri)?.join(missing);
            return Ok((real.as_path() != path).then_some(real));
        }
        Ok(None)
    }
}
