//! One token in memory, which tells those who hold it when it has ended.

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use alcove_core::access::TokenScope;
use alcove_core::resource::{Error, Result, to_unix_millis};
use alcove_core::text::printable;
use tokio_util::sync::CancellationToken;

use super::Record;
use crate::access::Who;

/// What the secret of each token begins with. It lets the host know one that it has forgotten, and
/// lets a scanner find one that has leaked.
pub(super) const SECRET_PREFIX: &str = "alcove_";

/// The longest name, in bytes. It is in each of the token's lines of the audit log.
const MAX_NAME: usize = 128;

/// Whether `secret` has the form of a token that `token create` made. It may have ended.
pub fn is_narrowed_token(secret: &str) -> bool {
    secret.starts_with(SECRET_PREFIX)
}

/// A token that `token create` made.
pub struct Token {
    record: Record,
    maker: Who,
    scope: Arc<TokenScope>,
    /// Why it ended. It is set before `ended` is cancelled.
    cause: OnceLock<Error>,
    ended: CancellationToken,
}

impl Token {
    /// Checks a record and compiles its terms. `parent` is the token that the record names.
    pub(super) fn new(record: Record, parent: Option<&Self>) -> Result<Self> {
        check_name(&record.name)?;
        if let Some(parent) = parent {
            parent.check_child(&record)?;
        }

        let narrowing = record.terms.compile()?;
        let parent = parent.map(|parent| parent.scope.clone());
        let scope = TokenScope {
            id: record.id.clone(),
            name: record.name.clone(),
            narrowing,
            parent,
        };
        scope.check_lineage()?;

        Ok(Self {
            maker: record.maker.to_who(),
            record,
            scope: Arc::new(scope),
            cause: OnceLock::new(),
            ended: CancellationToken::new(),
        })
    }

    fn check_child(&self, child: &Record) -> Result<()> {
        if child.maker != self.record.maker {
            return Err(Error::invalid("its maker is not its parent's"));
        }
        if let Some(end) = self.record.expires_ms
            && child.expires_ms.is_none_or(|child_end| child_end > end)
        {
            let name = &self.record.name;
            let seconds = self.time_left().unwrap_or_default().as_secs();
            return Err(Error::invalid(format!(
                "a token cannot outlive the one that makes it, and {name} ends in {seconds}s: \
                 give a shorter ttl, or none"
            )));
        }
        Ok(())
    }

    pub fn record(&self) -> &Record {
        &self.record
    }

    /// Returns the operator or the person whom it acts as.
    pub fn maker(&self) -> &Who {
        &self.maker
    }

    pub fn scope(&self) -> &Arc<TokenScope> {
        &self.scope
    }

    /// Whether `who` may list and revoke it: the operator, its maker, itself or a token above it.
    pub fn is_managed_by(&self, who: &Who) -> bool {
        match who {
            Who::Operator => true,
            Who::Person { id, .. } => self.record.maker.person() == Some(id),
            Who::Token(token) => self.descends_from(&token.record.id),
            Who::Nobody => false,
        }
    }

    /// Whether it is the token `id`, or was made from that one.
    pub(super) fn descends_from(&self, id: &str) -> bool {
        self.scope.lineage().any(|token| token.id == id)
    }

    /// Returns how long it has by the wall clock, or `None` if it never expires.
    pub fn time_left(&self) -> Option<Duration> {
        let end = self.record.expires_ms?;
        let millis = end.saturating_sub(to_unix_millis(SystemTime::now()));
        Some(Duration::from_millis(millis.try_into().unwrap_or(0)))
    }

    pub(super) fn has_expired(&self) -> bool {
        self.time_left() == Some(Duration::ZERO)
    }

    /// Fails if it has expired or been revoked. Whether its maker still exists is not asked.
    pub fn check(&self) -> Result<()> {
        if self.has_expired() {
            let name = &self.record.name;
            return Err(Error::sign_in(format!("the token {name} has expired")));
        }
        match self.cause.get() {
            Some(cause) => Err(cause.clone()),
            None => Ok(()),
        }
    }

    /// Waits until the store drops it, as it does at a revocation. [`Self::check`] then fails.
    pub async fn dropped(&self) {
        self.ended.cancelled().await;
    }

    pub(super) fn end(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
        self.ended.cancel();
    }

    pub(super) fn revoke(&self) {
        let name = &self.record.name;
        self.end(Error::sign_in(format!("the token {name} was revoked")));
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Token {}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").field(&self.record.id).finish()
    }
}

fn check_name(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.len() > MAX_NAME || printable(name) != name {
        return Err(Error::invalid(format!(
            "a token's name is one line of plain text, of 1 to {MAX_NAME} bytes"
        )));
    }
    Ok(())
}
