//! The storage credential: a short-lived access token, and the headroom that is left for writes.
//!
//! The headroom is the number of bytes that the credential's issuer still lets it store. Each write
//! takes its size from it, and a refresh may bring a new figure.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::fs::{real_path, replace_file};
use alcove_core::resource::{Error, Reason, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

use crate::credentials::access_token::{AccessToken, Failure, Issued, Issuer, unix_now};
use crate::credentials::token_endpoint::{TokenError, request_token};
use crate::credentials::{http_client, is_header_safe, read_secrets};

/// The longest that a refresh may take. Calls wait for it when the token is about to expire.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(8);

/// The background task sleeps at least this long, so that it cannot spin.
const MIN_SLEEP_SECS: f64 = 0.01;

/// The background task looks at the clock this often, since the machine may be suspended and its
/// clock may be set.
const MAX_SLEEP_SECS: f64 = 60.0;

/// What the file of a [`StoreSecret`] holds, for the error about one that does not.
const SECRET_FIELDS: &str =
    "token, expires (a number), refresh_url, refresh_token and perhaps headroom_bytes";

/// The secret that a bridge is handed in place of the cloud's own sign-in.
///
/// It deserializes from `{"token", "expires", "refresh_url", "refresh_token", "headroom_bytes"?}`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct StoreSecret {
    token: String,
    /// When the token expires, in seconds since the Unix epoch.
    expires: u64,
    refresh_url: String,
    refresh_token: String,
    /// Without it, the credential puts no limit on writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    headroom_bytes: Option<u64>,
}

/// A [`StoreSecret`] in use. It is refreshed once two thirds of its life have passed.
#[derive(Clone)]
pub struct Held {
    token: Arc<AccessToken<StoreIssuer>>,
}

/// Exchanges the refresh token for a new secret, as in RFC 6749, section 6.
struct StoreIssuer {
    /// The file that each refreshed secret is saved to.
    file: Option<PathBuf>,
    client: reqwest::Client,
    state: Mutex<State>,
}

struct State {
    secret: StoreSecret,
    /// The number of refreshes that have brought a new figure for the headroom.
    headroom_generation: u64,
}

/// Headroom that was taken for one write.
pub(super) struct HeadroomReservation {
    bytes: u64,
    /// The `headroom_generation` that the bytes were taken from.
    generation: u64,
}

impl Held {
    /// Holds a secret in memory, where a rotated refresh token is lost at exit.
    ///
    /// It needs a Tokio runtime.
    pub fn new(secret: StoreSecret, ca_file: Option<&Path>) -> Result<Self> {
        Self::start(secret, None, ca_file)
    }

    /// Holds the secret in a JSON file, and saves each refresh there.
    ///
    /// It needs a Tokio runtime.
    pub fn from_file(file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let secret = read_secrets(file, SECRET_FIELDS)?;
        Self::start(secret, Some(real_path(file)), ca_file)
    }

    /// Holds the secret in a JSON file only until its token expires.
    ///
    /// It is for a command that runs beside a daemon, whose refresh token a refresh could use up.
    #[doc(hidden)]
    pub fn without_refresh(file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let held = Self::checked(read_secrets(file, SECRET_FIELDS)?, None, ca_file)?;
        held.token.never_refresh();
        Ok(held)
    }

    /// Checks the secret, and spawns the task that keeps it fresh.
    fn start(secret: StoreSecret, file: Option<PathBuf>, ca_file: Option<&Path>) -> Result<Self> {
        let held = Self::checked(secret, file, ca_file)?;
        let runtime =
            Handle::try_current().map_err(|error| Error::invalid(&error).with_source(error))?;
        runtime.spawn(refresh_loop(Arc::downgrade(&held.token)));
        Ok(held)
    }

    fn checked(secret: StoreSecret, file: Option<PathBuf>, ca_file: Option<&Path>) -> Result<Self> {
        secure_url("the credential's refresh_url", &secret.refresh_url)?;
        if !is_header_safe(&secret.token) {
            return Err(Error::invalid("the credential's token must be plain ASCII"));
        }

        // A secret does not say when it was issued, so its life is counted from this moment.
        let now = unix_now();
        let first = Issued {
            token: secret.token.clone(),
            issued_at: now,
            lifetime: secret.expires as f64 - now,
        };
        let state = State {
            secret,
            headroom_generation: 0,
        };
        let issuer = StoreIssuer {
            file,
            client: http_client(ca_file)?,
            state: Mutex::new(state),
        };
        Ok(Self {
            token: AccessToken::new(issuer, Some(first)),
        })
    }

    /// Returns the access token. It waits for a refresh only once the old one is about to expire.
    pub(super) async fn token(&self) -> Result<String> {
        self.token.get().await
    }

    /// Takes headroom for a write, or refuses the write before anything is sent.
    pub(super) fn reserve_headroom(&self, bytes: u64) -> Result<HeadroomReservation> {
        let mut state = self.token.issuer.state.lock();
        if let Some(headroom) = &mut state.secret.headroom_bytes {
            if bytes > *headroom {
                let message = format!(
                    "the bucket is full: the write needs {bytes} bytes, \
                     and its credential has room for {headroom}"
                );
                return Err(Error::failed(message).with_reason(Reason::Full));
            }
            *headroom -= bytes;
        }

        Ok(HeadroomReservation {
            bytes,
            generation: state.headroom_generation,
        })
    }

    /// Gives back the headroom of a write that certainly stored nothing.
    pub(super) fn refund_headroom(&self, reservation: &HeadroomReservation) {
        let mut state = self.token.issuer.state.lock();
        // The bytes were never taken from a figure that has arrived since.
        if state.headroom_generation != reservation.generation {
            return;
        }
        if let Some(headroom) = &mut state.secret.headroom_bytes {
            *headroom = headroom.saturating_add(reservation.bytes);
        }
    }
}

/// Refreshes the credential well before it expires, so that a call seldom has to wait. It ends once
/// the credential is dropped or revoked.
async fn refresh_loop(token: Weak<AccessToken<StoreIssuer>>) {
    while let Some(due_at) = token.upgrade().and_then(|token| token.next_refresh_at()) {
        let seconds = (due_at - unix_now()).clamp(MIN_SLEEP_SECS, MAX_SLEEP_SECS);
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;

        if let Some(token) = token.upgrade() {
            token.refresh_if_due().await;
        }
    }
}

impl Issuer for StoreIssuer {
    async fn issue(&self) -> Result<Issued, Failure> {
        let old = self.state.lock().secret.clone();
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &old.refresh_token),
        ];
        // The token's life is counted from now, since it cannot have been issued earlier.
        let issued_at = unix_now();
        let request = self.client.post(&old.refresh_url).form(&form);
        let requested = request_token(request.timeout(REFRESH_TIMEOUT)).await;
        let response = requested.map_err(failure_of)?;
        let Some(seconds) = response.expires_in.filter(|_| response.has_usable_token()) else {
            let cause = Error::failed("its answer has no usable access_token and expires_in");
            return Err(failure_of(TokenError::Failed(cause)));
        };
        let lifetime = seconds as f64;

        let refreshed = {
            let mut state = self.state.lock();
            state.secret.token.clone_from(&response.access_token);
            state.secret.expires = (issued_at + lifetime).ceil() as u64;
            state.secret.refresh_token = response.refresh_token.unwrap_or(old.refresh_token);
            if let Some(headroom) = response.headroom_bytes {
                state.secret.headroom_bytes = Some(headroom);
                state.headroom_generation += 1;
            }
            state.secret.clone()
        };
        self.save(refreshed).await;

        Ok(Issued {
            token: response.access_token,
            issued_at,
            lifetime,
        })
    }
}

impl StoreIssuer {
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

/// An issuer that rejects the refresh token has ended the credential for good.
fn failure_of(error: TokenError) -> Failure {
    match error {
        TokenError::Rejected { status, .. } => Failure {
            error: Error::failed(format!(
                "the storage credential has ended (its refresh got {status}): \
                 restart with a new one"
            )),
            is_final: true,
        },
        TokenError::Failed(error) => error
            .context("cannot refresh the storage credential")
            .into(),
    }
}
