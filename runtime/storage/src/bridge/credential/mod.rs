//! The storage credential: a short-lived access token, and the headroom that is left for writes.
//!
//! The headroom is the number of bytes that the credential's issuer still lets it store. Each write
//! takes its size from it, and a refresh may bring a new figure.
//!
//! # Locks
//!
//! `refresh_lock` is held for the whole of a refresh, so that only one request at a time uses the
//! refresh token. `state` is taken briefly, alone or inside `refresh_lock`, and never across an
//! await.

mod http;
mod refresh;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::{read_text, real_path};
use alcove_core::resource::{Error, Reason, Result};
use alcove_core::secure_url::secure_url;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;

pub(super) use self::http::{http_client, is_header_safe};
use self::refresh::{Schedule, refresh_loop, unix_now};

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
    shared: Arc<Shared>,
}

/// What the clones of a [`Held`] and its background task have in common.
struct Shared {
    /// The file that each refreshed secret is saved to.
    file: Option<PathBuf>,
    client: reqwest::Client,
    state: Mutex<State>,
    refresh_lock: Arc<tokio::sync::Mutex<()>>,
}

/// The current secret, and how its refreshes have gone.
struct State {
    secret: StoreSecret,
    schedule: Schedule,
    /// Why the latest refresh failed, if it did.
    last_failure: Option<Error>,
    /// Whether the issuer has rejected the refresh token, which ends the credential for good.
    revoked: bool,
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
        held.shared.state.lock().schedule = Schedule::new(unix_now(), f64::INFINITY);
        Ok(held)
    }

    /// Checks the secret, and spawns the task that keeps it fresh.
    fn start(secret: StoreSecret, file: Option<PathBuf>, ca_file: Option<&Path>) -> Result<Self> {
        let held = Self::checked(secret, file, ca_file)?;
        let runtime =
            Handle::try_current().map_err(|error| Error::invalid(&error).with_source(error))?;
        runtime.spawn(refresh_loop(Arc::downgrade(&held.shared)));
        Ok(held)
    }

    fn checked(secret: StoreSecret, file: Option<PathBuf>, ca_file: Option<&Path>) -> Result<Self> {
        secure_url("the credential's refresh_url", &secret.refresh_url)?;
        if !is_header_safe(&secret.token) {
            return Err(Error::invalid("the credential's token must be plain ASCII"));
        }

        // A secret does not say when it was issued, so its life is counted from this moment.
        let now = unix_now();
        let lifetime = secret.expires as f64 - now;
        let state = State {
            secret,
            schedule: Schedule::new(now, lifetime),
            last_failure: None,
            revoked: false,
            headroom_generation: 0,
        };
        let shared = Arc::new(Shared {
            file,
            client: http_client(ca_file)?,
            state: Mutex::new(state),
            refresh_lock: Arc::default(),
        });
        Ok(Self { shared })
    }

    /// Returns the access token. It waits for a refresh only once the old one is about to expire.
    pub(super) async fn token(&self) -> Result<String> {
        let expiring_at = self.shared.state.lock().schedule.expiring_at;
        if unix_now() >= expiring_at {
            self.shared.clone().refresh_if_due().await;
        }

        let state = self.shared.state.lock();
        if state.has_valid_token() {
            return Ok(state.secret.token.clone());
        }
        match &state.last_failure {
            Some(failure) => Err(failure.clone()),
            None => Err(Error::failed("the storage credential has expired")),
        }
    }

    /// Takes headroom for a write, or refuses the write before anything is sent.
    pub(super) fn reserve_headroom(&self, bytes: u64) -> Result<HeadroomReservation> {
        let mut state = self.shared.state.lock();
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
        let mut state = self.shared.state.lock();
        // The bytes were never taken from a figure that has arrived since.
        if state.headroom_generation != reservation.generation {
            return;
        }
        if let Some(headroom) = &mut state.secret.headroom_bytes {
            *headroom = headroom.saturating_add(reservation.bytes);
        }
    }
}

impl State {
    fn has_valid_token(&self) -> bool {
        !self.revoked && unix_now() < self.secret.expires as f64
    }
}

/// Reads a JSON file of secrets. `fields` says in the error what the file should hold.
///
/// The parser's own error may quote a value, so only its line number is kept.
pub(super) fn read_secrets<T: DeserializeOwned>(file: &Path, fields: &str) -> Result<T> {
    let text = read_text(file)?;
    serde_json::from_str(&text).map_err(|error| {
        Error::invalid(format!(
            "{}, line {}: expected JSON with {fields}",
            file.display(),
            error.line()
        ))
    })
}
