//! Asks for the new proofs of one secret, and keeps count of its headroom.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::file::SaveTo;
use super::secret::{Proof, Renewal, Secret};
use super::service_account::GRANT_TYPE;
use crate::credentials::AwsKeys;
use crate::credentials::access_token::{Failure, Issued, Issuer, unix_now};
use crate::credentials::token_endpoint::{TokenError, TokenRequest, TokenResponse, request_token};

/// The longest that a refresh may take. Calls wait for it when the token is about to expire.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(8);

pub(super) struct StoreIssuer {
    save_to: Option<SaveTo>,
    client: reqwest::Client,
    state: Arc<Mutex<State>>,
}

struct State {
    secret: Secret,
    /// The number of refreshes that have brought a new figure for the headroom.
    headroom_generation: u64,
}

/// Headroom that was taken for one write.
pub(in crate::bridge) struct HeadroomReservation {
    state: Arc<Mutex<State>>,
    bytes: u64,
    /// The `headroom_generation` that the bytes were taken from.
    generation: u64,
}

impl StoreIssuer {
    pub fn new(secret: Secret, save_to: Option<SaveTo>, client: reqwest::Client) -> Self {
        Self {
            save_to: save_to.filter(|_| secret.is_saved),
            client,
            state: Arc::new(Mutex::new(State {
                secret,
                headroom_generation: 0,
            })),
        }
    }

    pub fn secret(&self) -> Secret {
        self.state.lock().secret.clone()
    }

    pub fn reserve_headroom(&self, bytes: u64) -> Result<HeadroomReservation> {
        let mut state = self.state.lock();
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
            state: self.state.clone(),
            bytes,
            generation: state.headroom_generation,
        })
    }

    async fn request(&self, renewal: &Renewal, now: f64) -> Result<TokenResponse, TokenError> {
        let (endpoint, refresh_token) = match renewal {
            Renewal::Refresh { endpoint, token } => (endpoint, Some(token.as_str())),
            Renewal::Client(endpoint) => (endpoint, None),
            Renewal::ServiceAccount(account) => {
                let assertion = account.assertion(now as u64).map_err(TokenError::Failed)?;
                let form = [("grant_type", GRANT_TYPE), ("assertion", &assertion)];
                let request = self.client.post(&account.token_uri).form(&form);
                return request_token(request.timeout(REFRESH_TIMEOUT)).await;
            }
        };
        let request = TokenRequest {
            url: &endpoint.url,
            timeout: REFRESH_TIMEOUT,
            refresh_token,
            client_id: endpoint.client_id.as_deref(),
            client_secret: endpoint.client_secret.as_deref(),
            scope: endpoint.scope.as_deref(),
        };
        request.send(&self.client).await
    }

    /// Writes the secret to the credential's file, if it has one.
    ///
    /// A failure is only logged, since the secret in memory still works.
    async fn save(&self) {
        let Some(save_to) = self.save_to.clone() else {
            return;
        };
        let fields = refreshed_fields(&self.secret());
        if let Err(error) = blocking(move || save_to.save(fields)).await {
            tracing::error!(
                "cannot save the refreshed storage credential, \
                 so a restart may need a new one: {error}"
            );
        }
    }
}

impl Issuer for StoreIssuer {
    type Token = Arc<Proof>;

    async fn issue(&self) -> Result<Issued<Arc<Proof>>, Failure> {
        let Some(renewal) = self.secret().renewal else {
            return Err(Error::failed("the storage credential cannot be refreshed").into());
        };
        // The token's life is counted from now, since it cannot have been issued earlier.
        let issued_at = unix_now();
        let requested = self.request(&renewal, issued_at).await;
        let response = requested.map_err(|error| failure_of(error, &renewal))?;

        let is_rotated = response.refresh_token.is_some();
        let issued = self.state.lock().take_on(response, issued_at);
        if issued.is_some() || is_rotated {
            self.save().await;
        }
        issued.ok_or_else(|| {
            let cause = Error::failed("its answer has no usable access_token and expires_in");
            failure_of(TokenError::Failed(cause), &renewal)
        })
    }
}

impl State {
    /// Returns the proof that an answer has. A new refresh token is kept even if it has none.
    fn take_on(&mut self, mut answer: TokenResponse, issued_at: f64) -> Option<Issued<Arc<Proof>>> {
        if let Some(Renewal::Refresh { token, .. }) = &mut self.secret.renewal
            && let Some(next) = answer.refresh_token.take()
        {
            *token = next;
        }

        let lifetime = answer.expires_in.filter(|&seconds| seconds > 0)? as f64;
        let headroom = answer.headroom_bytes;
        let proof = Arc::new(proof_in(answer, self.secret.proof.as_deref())?);
        self.secret.proof = Some(proof.clone());
        self.secret.expires = Some((issued_at + lifetime).ceil() as u64);
        if headroom.is_some() {
            self.secret.headroom_bytes = headroom;
            self.headroom_generation += 1;
        }
        Some(Issued {
            token: proof,
            issued_at,
            lifetime,
        })
    }
}

impl HeadroomReservation {
    /// Gives back the headroom of a write that certainly stored nothing.
    pub fn refund(self) {
        let mut state = self.state.lock();
        // The bytes were never taken from a figure that has arrived since.
        if state.headroom_generation != self.generation {
            return;
        }
        if let Some(headroom) = &mut state.secret.headroom_bytes {
            *headroom = headroom.saturating_add(self.bytes);
        }
    }
}

/// Returns the successor of `old`. For S3, that is new keys, or a new session token for the same.
fn proof_in(answer: TokenResponse, old: Option<&Proof>) -> Option<Proof> {
    let token = answer.has_usable_token().then_some(answer.access_token);
    let Some(Proof::AwsKeys(old_keys)) = old else {
        return token.map(Proof::Bearer);
    };

    let keys = match answer.keys {
        Some(keys) => AwsKeys {
            access_key_id: keys.access_key_id,
            secret_access_key: keys.secret_access_key,
            session_token: keys.session_token.or(token),
        },
        None => AwsKeys {
            session_token: Some(token?),
            ..old_keys.clone()
        },
    };
    keys.checked().ok().map(Proof::AwsKeys)
}

/// Returns the fields of the file that a refresh changes. One that is null is removed.
fn refreshed_fields(secret: &Secret) -> Map<String, Value> {
    let mut fields = Map::new();
    let mut set = |name: &str, value: Value| fields.insert(name.to_owned(), value);

    set("expires", secret.expires.into());
    set("headroom_bytes", secret.headroom_bytes.into());
    if let Some(Renewal::Refresh { token, .. }) = &secret.renewal {
        set("refresh_token", token.as_str().into());
    }
    match secret.proof.as_deref() {
        Some(Proof::Bearer(token)) => {
            set("token", token.as_str().into());
        }
        Some(Proof::AwsKeys(keys)) => {
            set("access_key_id", keys.access_key_id.as_str().into());
            set("secret_access_key", keys.secret_access_key.as_str().into());
            set("session_token", keys.session_token.clone().into());
        }
        _ => {}
    }
    fields
}

/// A refresh token that was refused is never sent again. Any other secret may be taken later, as
/// once the clock has been set.
fn failure_of(error: TokenError, renewal: &Renewal) -> Failure {
    let (status, code) = match error {
        TokenError::Rejected { status, code } => (status, code),
        TokenError::Failed(error) => {
            let error = error.context("cannot refresh the storage credential");
            return error.into();
        }
    };

    let code = code.map(|code| format!(", {code}")).unwrap_or_default();
    Failure {
        error: Error::failed(format!(
            "the storage credential has ended (its refresh got {status}{code}): \
             put a new one in its file"
        )),
        is_final: matches!(renewal, Renewal::Refresh { .. }),
    }
}
