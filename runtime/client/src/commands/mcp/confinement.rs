//! The narrowed token with which `alcovectl mcp` confines itself.
//!
//! It is revoked when the server ends. In case the server is killed it also expires, and so is
//! replaced while the server runs. One that somebody else has revoked is never replaced.

use std::time::{Duration, SystemTime};

use alcove_core::resource::{Error, ErrorKind, Result};
use alcove_mcp::Access;

use crate::commands::resource_arg::{Intent, ResourceArg};
use crate::commands::token::uris_on_host;
use crate::endpoint::{Endpoint, Target};
use crate::remote::{Remote, TokenTerms};

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// A token is replaced at this age. The calls that it has begun have the rest in which to end.
const RENEWAL_AGE: Duration = Duration::from_secs(23 * 60 * 60);

pub(super) struct Confinement {
    roots: Vec<ResourceArg>,
    hide: Vec<String>,
    access: Access,
    token: Option<Token>,
}

struct Token {
    id: String,
    secret: String,
    /// It is by the wall clock, which goes on while the machine sleeps, as the token's life does.
    made: SystemTime,
    is_revoked: bool,
}

impl Token {
    fn age(&self) -> Duration {
        self.made.elapsed().unwrap_or_default()
    }

    async fn connect(&mut self, endpoint: &Endpoint) -> Result<Remote> {
        let target = Target {
            token: Some(self.secret.clone()),
            ..endpoint.locate()?
        };
        let connected = target.connect().await;
        let is_refused = connected.as_ref().is_err_and(|it| it.is(ErrorKind::SignIn));
        self.is_revoked |= is_refused && self.age() < LIFETIME;
        if self.is_revoked {
            return Err(Error::sign_in(
                "the token of this `alcovectl mcp` has ended; a restart of it makes another",
            ));
        }
        connected
    }
}

impl Confinement {
    pub fn new(roots: Vec<ResourceArg>, hide: Vec<String>, access: Access) -> Self {
        Self {
            roots,
            hide,
            access,
            token: None,
        }
    }

    pub fn has_roots(&self) -> bool {
        !self.roots.is_empty()
    }

    /// Whether the next connection needs a new token.
    pub fn is_due(&self) -> bool {
        let is_due = |token: &Token| !token.is_revoked && token.age() >= RENEWAL_AGE;
        self.token.as_ref().is_none_or(is_due)
    }

    /// Makes a token with the rights of `maker`, unless the last one turns out to have been revoked.
    pub async fn renew(&mut self, endpoint: &Endpoint, maker: &Remote) -> Result<()> {
        if let Some(old) = self.token.as_mut().filter(|old| old.age() < LIFETIME) {
            old.connect(endpoint).await?;
        }

        maker.require_tokens()?;
        let mut terms = self.terms(maker).await?;
        let made = match maker.create_token(terms.clone()).await {
            // The maker's own token ends sooner, and this one can end with it.
            Err(error) if error.is(ErrorKind::Invalid) => {
                terms.ttl_ms = None;
                maker.create_token(terms).await?
            }
            outcome => outcome?,
        };

        let (Some(id), Some(secret)) = (made["id"].as_str(), made["token"].as_str()) else {
            return Err(Error::failed("the host's answer has no token"));
        };
        self.token = Some(Token {
            id: id.to_owned(),
            secret: secret.to_owned(),
            made: SystemTime::now(),
            is_revoked: false,
        });
        Ok(())
    }

    pub async fn connect(&mut self, endpoint: &Endpoint) -> Result<Remote> {
        match &mut self.token {
            Some(token) => token.connect(endpoint).await,
            None => Err(Error::failed("there is no token yet")),
        }
    }

    pub async fn revoke(&mut self, endpoint: &Endpoint) -> Result<()> {
        match self.token.take() {
            Some(token) => endpoint.connect().await?.revoke_token(&token.id).await,
            None => Ok(()),
        }
    }

    async fn terms(&self, maker: &Remote) -> Result<TokenTerms> {
        let mut terms = TokenTerms {
            read: Vec::new(),
            write: Vec::new(),
            hide: self.hide.clone(),
            ttl_ms: Some(LIFETIME.as_millis() as u64),
            name: Some(format!("mcp-{}", std::process::id())),
        };
        match self.access {
            Access::ReadOnly => terms.read = uris_on_host(maker, &self.roots, Intent::Read).await?,
            Access::ReadWrite => {
                terms.write = uris_on_host(maker, &self.roots, Intent::Write).await?;
            }
        }
        Ok(terms)
    }
}
