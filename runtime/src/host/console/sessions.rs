//! The sign-ins of browsers, and the links that begin one.
//!
//! A browser never keeps a token. It trades a token or a link for a secret of its own, which works
//! only under `/console` and stands for whoever signed in. So it ends with that token, and can also
//! be ended alone. Sessions and links are kept in memory, and a restart ends them all.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use alcove_core::resource::{Error, Result};
use alcove_storage::access::{TokenHash, Who, new_token};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::host::Host;
use crate::host::audit::Attempt;

/// How long a link can be used. It may have to be carried to another machine.
pub(crate) const LINK_LIFETIME: Duration = Duration::from_secs(5 * 60);

/// How long a browser stays signed in, which is a working day.
const SESSION_LIFETIME: Duration = Duration::from_secs(12 * 60 * 60);

/// The most sessions, and the most links, of one [`Holder`]. One more ends their oldest.
const MAX_PER_HOLDER: usize = 64;

/// A signed-in browser, or a link that is yet to be used.
#[derive(Clone)]
pub(crate) struct BrowserSession {
    pub who: Who,
    hash: TokenHash,
    expires: Instant,
    removed: CancellationToken,
}

impl BrowserSession {
    /// Waits until it has expired or has been signed out. The end of its token is the gate's to
    /// notice, as for any other way in.
    pub async fn ended(self) {
        let _ = timeout_at(self.expires, self.removed.cancelled()).await;
    }
}

/// Whose sessions count together. A person's narrowed tokens are counted apart from the person, so
/// that an agent cannot sign its maker out.
#[derive(PartialEq, Eq, Hash)]
struct Holder {
    principal: String,
    is_narrowed: bool,
}

impl Holder {
    fn of(who: &Who) -> Self {
        Self {
            principal: who.to_string(),
            is_narrowed: who.token().is_some(),
        }
    }
}

#[derive(Default)]
struct Table {
    by_hash: HashMap<TokenHash, BrowserSession>,
    /// The hashes of each holder, with the oldest first.
    by_holder: HashMap<Holder, VecDeque<TokenHash>>,
}

impl Table {
    /// Adds an entry for `who`, and returns its secret.
    fn add(&mut self, who: &Who, lifetime: Duration) -> Result<String> {
        let secret = new_token()?;
        let hash = TokenHash::of(&secret);
        let session = BrowserSession {
            who: who.clone(),
            hash,
            expires: Instant::now() + lifetime,
            removed: CancellationToken::new(),
        };
        self.by_hash.insert(hash, session);

        let held = self.by_holder.entry(Holder::of(who)).or_default();
        held.push_back(hash);
        if held.len() > MAX_PER_HOLDER {
            let oldest = held[0];
            self.remove(oldest);
        }
        Ok(secret)
    }

    fn find(&self, secret: &str) -> Option<BrowserSession> {
        let session = self.by_hash.get(&TokenHash::of(secret))?;
        (Instant::now() < session.expires).then(|| session.clone())
    }

    /// Finds an entry, and removes it so that it is never found again.
    fn take(&mut self, secret: &str) -> Option<BrowserSession> {
        let session = self.find(secret)?;
        self.remove(session.hash);
        Some(session)
    }

    fn remove(&mut self, hash: TokenHash) {
        let Some(session) = self.by_hash.remove(&hash) else {
            return;
        };
        session.removed.cancel();
        if let Some(held) = self.by_holder.get_mut(&Holder::of(&session.who)) {
            held.retain(|other| *other != hash);
        }
    }
}

#[derive(Default)]
pub(in crate::host) struct BrowserSessions {
    links: Mutex<Table>,
    sessions: Mutex<Table>,
}

impl Host {
    /// Returns the secret of a link that signs one browser in as `who`.
    pub(crate) async fn create_console_link(&self, who: &Who) -> Result<String> {
        let links = &self.inner.browsers.links;
        self.admit_browser(who, "createConsoleLink", links, LINK_LIFETIME)
            .await
    }

    /// Uses a link up, and returns who made it.
    pub(crate) fn use_console_link(&self, secret: &str) -> Result<Who> {
        let link = self.inner.browsers.links.lock().take(secret);
        let maker = link.map(|link| link.who).ok_or_else(|| {
            Error::sign_in("that link was used or has expired: `alcovectl console` prints another")
        });
        self.audited(&Who::Nobody, "consoleSignIn", &"", maker)
    }

    /// Signs a browser in as `who`, and returns the secret of its session.
    pub(crate) async fn begin_browser_session(&self, who: &Who) -> Result<String> {
        let sessions = &self.inner.browsers.sessions;
        self.admit_browser(who, "consoleSignIn", sessions, SESSION_LIFETIME)
            .await
    }

    /// Returns the session of a browser that asks for `path`.
    pub(crate) fn browser_session(&self, secret: &str, path: &str) -> Result<BrowserSession> {
        let found = self.inner.browsers.sessions.lock().find(secret);
        let session = found.ok_or_else(|| Error::sign_in("this browser is not signed in"));
        self.audited(&Who::Nobody, "connect", &path, session)
    }

    pub(crate) fn end_browser_session(&self, session: &BrowserSession) {
        self.inner.browsers.sessions.lock().remove(session.hash);
        self.audit_browser(&session.who, "consoleSignOut", &Ok(()));
    }

    async fn admit_browser(
        &self,
        who: &Who,
        operation: &str,
        table: &Mutex<Table>,
        lifetime: Duration,
    ) -> Result<String> {
        let caller = self.current_caller(who).await;
        let outcome = caller.and_then(|_| table.lock().add(who, lifetime));
        self.audit_browser(who, operation, &outcome);
        outcome
    }

    fn audit_browser<T>(&self, who: &Who, operation: &str, outcome: &Result<T>) {
        let attempt = Attempt {
            who,
            operation,
            uris: &"",
        };
        self.inner.audit.record_change(attempt, outcome);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_session_ends_when_its_time_is_up() {
        let mut table = Table::default();
        let secret = table.add(&Who::Operator, SESSION_LIFETIME).unwrap();
        let session = table.find(&secret).unwrap();

        advance(SESSION_LIFETIME - Duration::from_secs(1)).await;
        assert!(session.clone().ended().now_or_never().is_none());
        advance(Duration::from_secs(2)).await;
        assert!(session.ended().now_or_never().is_some());
        assert!(table.find(&secret).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn one_session_too_many_ends_its_holders_oldest_and_nobody_elses() {
        let ana = Who::Person {
            id: "ana".into(),
            token: None,
        };
        let mut table = Table::default();
        let of_operator = table.add(&Who::Operator, SESSION_LIFETIME).unwrap();
        let first = table.add(&ana, SESSION_LIFETIME).unwrap();
        let oldest = table.find(&first).unwrap();

        for _ in 0..MAX_PER_HOLDER {
            table.add(&ana, SESSION_LIFETIME).unwrap();
        }

        assert!(oldest.ended().now_or_never().is_some());
        assert!(table.find(&of_operator).is_some());
        assert_eq!(table.by_hash.len(), MAX_PER_HOLDER + 1);
    }
}
