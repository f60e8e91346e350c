//! Exchanges the refresh token for a new access token, as in RFC 6749, section 6.
//!
//! A background task refreshes well before the token expires, so a call seldom has to wait. Every
//! time here is in seconds on the wall clock, which is what a secret's expiry is given in.

use std::fmt::Display;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_core::fs::replace_file;
use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use http_body_util::{BodyExt, Limited};
use reqwest::{Response, StatusCode};
use serde::Deserialize;

use super::{Shared, State, StoreSecret, is_header_safe};

/// The longest that a refresh may take. Calls wait for it when the token is about to expire.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(8);

/// The largest response that is read from the issuer. It holds only two tokens and two numbers.
const MAX_RESPONSE_BYTES: usize = 64 * 1024;

/// The delay after a first failed refresh. It doubles with each further failure.
const FIRST_RETRY_SECS: f64 = 0.25;

/// The delay stops doubling here, so that the end of an outage is soon noticed.
const MAX_RETRY_SECS: f64 = 8.0;

/// A token is about to expire in the last sixth of its life, but for no longer than this.
const MAX_EXPIRY_MARGIN_SECS: f64 = 30.0;

/// The background task sleeps at least this long, so that it cannot spin.
const MIN_SLEEP_SECS: f64 = 0.01;

/// The background task looks at the clock this often, since the machine may be suspended and its
/// clock may be set.
const MAX_SLEEP_SECS: f64 = 60.0;

/// When a token is to be refreshed.
pub(super) struct Schedule {
    /// When the next attempt is due.
    refresh_at: f64,
    /// From this time the token could expire on its way to the bucket, so calls wait for a refresh.
    pub expiring_at: f64,
    /// How long to wait if the next attempt fails.
    retry_delay: f64,
}

impl Schedule {
    pub fn new(issued_at: f64, lifetime: f64) -> Self {
        let margin = (lifetime / 6.0).min(MAX_EXPIRY_MARGIN_SECS);
        Self {
            refresh_at: issued_at + lifetime * 2.0 / 3.0,
            expiring_at: issued_at + lifetime - margin,
            retry_delay: FIRST_RETRY_SECS,
        }
    }

    /// Puts off the next attempt after one that failed.
    fn back_off(&mut self) {
        self.refresh_at = unix_now() + self.retry_delay;
        self.retry_delay = (self.retry_delay * 2.0).min(MAX_RETRY_SECS);
    }
}

/// The issuer's response to a refresh.
#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: u64,
    /// It is present if the issuer has rotated the refresh token.
    refresh_token: Option<String>,
    headroom_bytes: Option<u64>,
}

/// Returns the seconds since the Unix epoch.
pub(super) fn unix_now() -> f64 {
    let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
    since_epoch.unwrap_or_default().as_secs_f64()
}

/// Refreshes the credential whenever that is due, until it is dropped or revoked.
pub(super) async fn refresh_loop(credential: Weak<Shared>) {
    while let Some(due_at) = next_refresh_at(&credential) {
        let seconds = (due_at - unix_now()).clamp(MIN_SLEEP_SECS, MAX_SLEEP_SECS);
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;

        if let Some(shared) = credential.upgrade() {
            shared.refresh_if_due().await;
        }
    }
}

/// Returns `None` if the credential is dropped or revoked.
fn next_refresh_at(credential: &Weak<Shared>) -> Option<f64> {
    let shared = credential.upgrade()?;
    let state = shared.state.lock();
    if state.revoked {
        return None;
    }
    Some(state.schedule.refresh_at)
}

impl Shared {
    /// Waits for any refresh that is under way, and then makes one if it is still due.
    pub(super) async fn refresh_if_due(self: Arc<Self>) {
        let guard = self.refresh_lock.clone().lock_owned().await;
        let Some(secret) = self.secret_if_due() else {
            return;
        };

        // It runs in a task of its own, so that a caller who gives up cannot lose a rotated token.
        let task = tokio::spawn(async move {
            let _guard = guard;
            self.refresh(&secret).await;
        });
        let _ = task.await;
    }

    fn secret_if_due(&self) -> Option<StoreSecret> {
        let state = self.state.lock();
        if state.revoked || unix_now() < state.schedule.refresh_at {
            return None;
        }
        Some(state.secret.clone())
    }

    /// Makes one attempt, and records how it went. The caller holds `refresh_lock`.
    async fn refresh(&self, secret: &StoreSecret) {
        let requested_at = unix_now();
        match self.request_token(secret).await {
            Ok(response) => {
                let refreshed = self.state.lock().apply(response, requested_at);
                self.save(refreshed).await;
            }
            Err(error) => {
                tracing::warn!("{error}");
                let mut state = self.state.lock();
                state.schedule.back_off();
                state.last_failure = Some(error);
            }
        }
    }

    /// Asks the issuer for a token, and marks the credential as revoked if the issuer rejects it.
    async fn request_token(&self, secret: &StoreSecret) -> Result<TokenResponse> {
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &secret.refresh_token),
        ];
        let request = self
            .client
            .post(&secret.refresh_url)
            .form(&form)
            .timeout(REFRESH_TIMEOUT);
        let response = request.send().await.map_err(send_failed)?;

        match response.status() {
            StatusCode::OK => {}
            status @ (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) => {
                self.state.lock().revoked = true;
                return Err(Error::failed(format!(
                    "the storage credential has ended (its refresh got {status}): \
                     restart with a new one"
                )));
            }
            status => return Err(refresh_failed(status)),
        }

        read_token_response(response)
            .await
            .ok_or_else(|| refresh_failed("its answer has no usable access_token and expires_in"))
    }

    /// Writes the secret to the credential's file, if it has one.
    ///
    /// A failure is only logged, since the secret in memory still works.
    async fn save(&self, secret: StoreSecret) {
        let Some(file) = self.file.clone() else {
            return;
        };
        let draft = file.with_added_extension("draft");
        let text = serde_json::json!(secret).to_string();

        let saved = blocking(move || replace_file(&file, &draft, text.as_bytes())).await;
        if let Err(error) = saved {
            tracing::error!(
                "cannot save the refreshed storage credential, \
                 so a restart may need a new one: {error}"
            );
        }
    }
}

impl State {
    /// Takes on the new token, and returns the secret to save.
    ///
    /// The token's life is counted from `requested_at`, since it cannot have been issued earlier.
    fn apply(&mut self, response: TokenResponse, requested_at: f64) -> StoreSecret {
        let lifetime = response.expires_in as f64;
        self.secret.token = response.access_token;
        self.secret.expires = (requested_at + lifetime).ceil() as u64;

        if let Some(refresh_token) = response.refresh_token {
            self.secret.refresh_token = refresh_token;
        }
        if let Some(headroom) = response.headroom_bytes {
            self.secret.headroom_bytes = Some(headroom);
            self.headroom_generation += 1;
        }

        self.schedule = Schedule::new(requested_at, lifetime);
        self.last_failure = None;
        self.secret.clone()
    }
}

/// Returns `None` unless the body holds a token that can be used.
async fn read_token_response(response: Response) -> Option<TokenResponse> {
    let body = hyper::Response::from(response).into_body();
    let body = Limited::new(body, MAX_RESPONSE_BYTES)
        .collect()
        .await
        .ok()?;

    let parsed: TokenResponse = serde_json::from_slice(&body.to_bytes()).ok()?;
    if parsed.expires_in == 0 || !is_header_safe(&parsed.access_token) {
        return None;
    }
    Some(parsed)
}

fn refresh_failed(cause: impl Display) -> Error {
    Error::failed(format!("cannot refresh the storage credential: {cause}"))
}

/// Returns the error for a request that got no response. It omits the URL, which may be secret.
fn send_failed(error: reqwest::Error) -> Error {
    let error = error.without_url();
    let mut failure = refresh_failed(Error::caused_by(&error));
    if error.is_timeout() {
        failure = failure.with_reason(Reason::TimedOut);
    }
    failure.with_source(error)
}
