//! A short-lived access token, which is refreshed once however many calls wait for it.
//!
//! Every time here is in seconds on the wall clock, which is what a stored token's expiry is given
//! in.
//!
//! # Locks
//!
//! `refresh_lock` is held for the whole of a refresh, so that only one request at a time uses the
//! refresh token. `state` is taken briefly, alone or inside `refresh_lock`, and never across an
//! await.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::resource::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::RwLock;
use tokio::time::timeout;

/// The delay after a first failed refresh. It doubles with each further failure.
const FIRST_RETRY_SECS: f64 = 0.25;

/// The delay stops doubling here, so that the end of an outage is soon noticed.
const MAX_RETRY_SECS: f64 = 8.0;

/// A token is about to expire in the last sixth of its life, but for no longer than this.
const MAX_EXPIRY_MARGIN_SECS: f64 = 30.0;

/// A server's refusal brings a refresh forward at most this often. Whoever can provoke a refusal
/// could otherwise have the issuer asked without end.
const MIN_SECS_BETWEEN_REFUSALS: f64 = 5.0;

/// The longest that a call waits for a refresh, which goes on without it.
const MAX_WAIT: Duration = Duration::from_secs(9);

/// Each refresh of this process holds it for reading.
static REFRESHES: RwLock<()> = RwLock::const_new(());

/// Waits for the refreshes under way. One that was cut off could lose a rotated token.
pub async fn finish_refreshes() {
    drop(REFRESHES.write().await);
}

/// Where new tokens come from.
pub(crate) trait Issuer: Send + Sync + 'static {
    /// What a request is authorised with.
    type Token: Clone + PartialEq + Send + Sync;

    /// Makes one attempt to get a token, and saves whatever the next attempt will need.
    fn issue(&self) -> impl Future<Output = Result<Issued<Self::Token>, Failure>> + Send;
}

/// A token, and its life.
pub(crate) struct Issued<T> {
    pub token: T,
    pub issued_at: f64,
    pub lifetime: f64,
}

/// Why an issuer gave no token.
pub(crate) struct Failure {
    pub error: Error,
    /// Whether the issuer is never to be asked again. The token serves until it expires.
    pub is_final: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            is_final: false,
        }
    }
}

/// The current token of an [`Issuer`].
pub(crate) struct AccessToken<I: Issuer> {
    pub issuer: I,
    state: Mutex<State<I::Token>>,
    refresh_lock: Arc<tokio::sync::Mutex<()>>,
}

struct State<T> {
    token: Option<T>,
    expires_at: f64,
    /// From this time the token could expire on its way to the server, so calls wait for a refresh.
    expiring_at: f64,
    /// When the next attempt is due.
    refresh_at: f64,
    /// How long was waited after the latest attempt, if it failed.
    retry_delay: f64,
    /// Why the latest attempt failed, if it did.
    last_failure: Option<Error>,
    /// When a server's refusal last brought a refresh forward.
    refused_at: f64,
}

impl<I: Issuer> AccessToken<I> {
    /// Without a `first` token, the first use asks the issuer.
    pub fn new(issuer: I, first: Option<Issued<I::Token>>) -> Arc<Self> {
        let mut state = State::new();
        if let Some(first) = first {
            state.take_on(first);
        }
        Arc::new(Self {
            issuer,
            state: Mutex::new(state),
            refresh_lock: Arc::default(),
        })
    }

    /// Returns the token. It waits for a refresh only once the old one is about to expire.
    pub async fn get(self: &Arc<Self>) -> Result<I::Token> {
        let expiring_at = self.state.lock().expiring_at;
        let mut is_overdue = false;
        if unix_now() >= expiring_at {
            is_overdue = timeout(MAX_WAIT, self.refresh_if_due()).await.is_err();
        }

        let state = self.state.lock();
        if let Some(token) = &state.token
            && unix_now() < state.expires_at
        {
            return Ok(token.clone());
        }
        match &state.last_failure {
            _ if is_overdue => Err(Error::timed_out("the credential's issuer has not answered")),
            Some(failure) => Err(failure.clone()),
            None => Err(Error::failed("the credential has expired")),
        }
    }

    /// Has the next use ask the issuer, even after a failure. The token serves until it answers.
    pub fn refresh_at_next_use(&self) {
        self.state.lock().bring_refresh_forward();
    }

    /// Notes that a server has refused `token`, and returns whether the next use may get another.
    pub fn note_refusal(&self, token: &I::Token) -> bool {
        let mut state = self.state.lock();
        let now = unix_now();
        let is_current = state.token.as_ref() == Some(token);
        if is_current && now - state.refused_at >= MIN_SECS_BETWEEN_REFUSALS {
            state.refused_at = now;
            state.bring_refresh_forward();
        }
        !is_current || now >= state.expiring_at
    }

    /// Returns when the next refresh is due, or `None` if there will be none.
    #[cfg(feature = "files-bridge")]
    pub fn next_refresh_at(&self) -> Option<f64> {
        Some(self.state.lock().refresh_at).filter(|time| time.is_finite())
    }

    /// Keeps the token that it has until that expires.
    #[cfg(feature = "files-bridge")]
    pub fn never_refresh(&self) {
        self.state.lock().refresh_at = f64::INFINITY;
    }

    /// Waits for any refresh that is under way, and then makes one if it is still due.
    pub async fn refresh_if_due(self: &Arc<Self>) {
        let guard = self.refresh_lock.clone().lock_owned().await;
        if unix_now() < self.state.lock().refresh_at {
            return;
        }

        // It runs in a task of its own, so that a caller who gives up cannot lose a rotated token.
        let this = self.clone();
        let under_way = REFRESHES.read().await;
        let task = tokio::spawn(async move {
            let _guards = (guard, under_way);
            match this.issuer.issue().await {
                Ok(issued) => this.state.lock().take_on(issued),
                Err(failure) => {
                    tracing::warn!("{}", failure.error);
                    this.state.lock().record(failure);
                }
            }
        });
        let _ = task.await;
    }
}

impl<T> State<T> {
    /// Returns a state that has no token, and is due for a refresh.
    fn new() -> Self {
        Self {
            token: None,
            expires_at: 0.0,
            expiring_at: 0.0,
            refresh_at: 0.0,
            retry_delay: 0.0,
            last_failure: None,
            refused_at: 0.0,
        }
    }

    /// A refresh is due once two thirds of the token's life have passed.
    fn take_on(&mut self, issued: Issued<T>) {
        let margin = (issued.lifetime / 6.0).min(MAX_EXPIRY_MARGIN_SECS);
        let expires_at = issued.issued_at + issued.lifetime;
        *self = Self {
            token: Some(issued.token),
            // An expiry is stored in whole seconds.
            expires_at: expires_at.ceil(),
            expiring_at: expires_at - margin,
            refresh_at: issued.issued_at + issued.lifetime * 2.0 / 3.0,
            refused_at: self.refused_at,
            ..Self::new()
        };
    }

    fn record(&mut self, failure: Failure) {
        self.retry_delay = (self.retry_delay * 2.0).clamp(FIRST_RETRY_SECS, MAX_RETRY_SECS);
        self.refresh_at = unix_now() + self.retry_delay;
        self.last_failure = Some(failure.error);
        if failure.is_final {
            self.refresh_at = f64::INFINITY;
        }
    }

    fn bring_refresh_forward(&mut self) {
        self.expiring_at = 0.0;
        self.refresh_at = 0.0;
    }
}

/// Returns the seconds since the Unix epoch.
pub(crate) fn unix_now() -> f64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs_f64()
}
