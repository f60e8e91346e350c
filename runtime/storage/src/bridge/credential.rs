//! The storage credential: a short-lived token, its refresh, and the room that it has left.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use alcove_core::fs::{read_text, replace_file};
use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_core::sync::blocking;

const REFRESH_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ANSWER: usize = 64 * 1024;
/// In seconds, as all times here are.
const FIRST_RETRY: f64 = 0.25;
const LONGEST_RETRY: f64 = 8.0;
const LONGEST_MARGIN: f64 = 30.0;

/// What a bridge is handed in place of the cloud's own sign-in. It deserializes from
/// `{"token", "expires", "refresh_url", "refresh_token", "headroom_bytes"?}`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct StoreSecret {
    token: String,
    /// Unix seconds.
    expires: u64,
    refresh_url: String,
    refresh_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    headroom_bytes: Option<u64>,
}

/// A [`StoreSecret`] in use. It is refreshed once two thirds of its life have passed.
#[derive(Clone)]
pub struct Held(Arc<Holder>);

struct Holder {
    file: Option<PathBuf>,
    client: reqwest::Client,
    state: Mutex<State>,
    refreshing: Arc<tokio::sync::Mutex<()>>,
}

struct State {
    secret: StoreSecret,
    refresh_at: f64,
    /// From then on, the token could expire on its way to the bucket.
    doubtful_at: f64,
    retry_wait: f64,
    last_failure: Option<Error>,
    ended: bool,
    /// Counts the answers that gave a new figure for the room.
    figures: u64,
}

#[derive(Deserialize)]
struct Answer {
    access_token: String,
    expires_in: u64,
    refresh_token: Option<String>,
    headroom_bytes: Option<u64>,
}

/// Room that was taken for a write.
pub(super) struct Reserved {
    bytes: u64,
    figure: u64,
}

fn now() -> f64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// When a token is due for its refresh, and when calls begin to wait for that.
fn milestones(issued: f64, life: f64) -> (f64, f64) {
    (
        issued + life * 2.0 / 3.0,
        issued + life - (life / 6.0).min(LONGEST_MARGIN),
    )
}

/// `object_store` panics on a secret that does not.
pub(super) fn fits_a_header(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A client that follows no redirect and no proxy. With `ca_file` it trusts those certificates too.
pub(super) fn client(ca_file: Option<&Path>) -> Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none());
    if let Some(file) = ca_file {
        let certificates = reqwest::Certificate::from_pem_bundle(read_text(file)?.as_bytes())
            .ok()
            .filter(|found| !found.is_empty());
        builder = builder.tls_certs_merge(certificates.ok_or_else(|| {
            Error::invalid(format!("{} holds no PEM certificate", file.display()))
        })?);
    }
    builder
        .connect_timeout(Duration::from_secs(5))
        .timeout(Duration::from_secs(120))
        .build()
        .map_err(|error| Error::caused_by(&error))
}

/// Reads a JSON file of secrets. Its error never quotes a value.
pub(super) fn read_secrets<T: serde::de::DeserializeOwned>(file: &Path, shape: &str) -> Result<T> {
    serde_json::from_str(&read_text(file)?).map_err(|error| {
        Error::invalid(format!(
            "{}, line {}: expected JSON with {shape}",
            file.display(),
            error.line()
        ))
    })
}

impl Held {
    /// Holds a secret in memory, where a rotated refresh token is lost at exit. Needs a Tokio runtime.
    pub fn new(secret: StoreSecret, ca_file: Option<&Path>) -> Result<Self> {
        Self::hold(secret, None, ca_file)
    }

    /// Holds the secret in a JSON file, and saves each refresh there. Needs a Tokio runtime.
    pub fn from_file(file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        let shape =
            "token, expires (a number), refresh_url, refresh_token and perhaps headroom_bytes";
        Self::hold(
            read_secrets(file, shape)?,
            Some(alcove_core::fs::real_path(file)),
            ca_file,
        )
    }

    fn hold(secret: StoreSecret, file: Option<PathBuf>, ca_file: Option<&Path>) -> Result<Self> {
        secure_url("the credential's refresh_url", &secret.refresh_url)?;
        if !fits_a_header(&secret.token) {
            return Err(Error::invalid("the credential's token must be plain ASCII"));
        }
        let (refresh_at, doubtful_at) = milestones(now(), secret.expires as f64 - now());
        let (retry_wait, last_failure) = (FIRST_RETRY, None);
        let state = State {
            secret,
            refresh_at,
            doubtful_at,
            retry_wait,
            last_failure,
            ended: false,
            figures: 0,
        };
        let holder = Arc::new(Holder {
            file,
            client: client(ca_file)?,
            state: Mutex::new(state),
            refreshing: Arc::default(),
        });
        tokio::runtime::Handle::try_current()
            .map_err(Error::invalid)?
            .spawn(keep_fresh(Arc::downgrade(&holder)));
        Ok(Self(holder))
    }

    /// The access token. It waits for a refresh only once the old one is about to expire.
    pub(super) async fn token(&self) -> Result<String> {
        if now() >= self.0.state.lock().doubtful_at {
            self.0.clone().refresh().await;
        }
        let state = self.0.state.lock();
        if state.is_valid() {
            return Ok(state.secret.token.clone());
        }
        Err(state
            .last_failure
            .clone()
            .unwrap_or_else(|| Error::failed("the storage credential has expired")))
    }

    /// Takes room for a write, or refuses it before anything is sent.
    pub(super) fn reserve(&self, bytes: u64) -> Result<Reserved> {
        let mut state = self.0.state.lock();
        if let Some(room) = &mut state.secret.headroom_bytes {
            let left = room.checked_sub(bytes);
            *room = left.ok_or_else(|| {
                Error::failed(format!(
                    "the bucket is full: the write needs {bytes} bytes, and its credential has room for {room}"
                ))
            })?;
        }
        Ok(Reserved {
            bytes,
            figure: state.figures,
        })
    }

    /// For a write that certainly stored nothing.
    pub(super) fn refund(&self, reserved: &Reserved) {
        let mut state = self.0.state.lock();
        if state.figures == reserved.figure {
            state.secret.headroom_bytes = state
                .secret
                .headroom_bytes
                .map(|room| room.saturating_add(reserved.bytes));
        }
    }
}

impl State {
    fn is_valid(&self) -> bool {
        !self.ended && now() < self.secret.expires as f64
    }
}

async fn keep_fresh(holder: Weak<Holder>) {
    loop {
        let due = holder.upgrade().and_then(|holder| {
            Some(holder.state.lock())
                .filter(|state| !state.ended)
                .map(|state| state.refresh_at)
        });
        let Some(due) = due else { return };
        // Not for too long, since the machine may sleep and its clock be set.
        tokio::time::sleep(Duration::from_secs_f64((due - now()).clamp(0.01, 60.0))).await;
        if let Some(holder) = holder.upgrade() {
            holder.refresh().await;
        }
    }
}

impl Holder {
    /// Refreshes if that is due.
    async fn refresh(self: Arc<Self>) {
        let turn = self.refreshing.clone().lock_owned().await;
        let secret = match &*self.state.lock() {
            state if state.ended || now() < state.refresh_at => return,
            state => state.secret.clone(),
        };
        // In a task of its own: a caller that gives up must not lose a rotated token.
        let _ = tokio::spawn(async move {
            let (_turn, asked) = (turn, now());
            match self.ask(&secret).await {
                Ok(answer) => self.save(self.adopt(answer, asked)).await,
                Err(error) => {
                    tracing::warn!("{error}");
                    let mut state = self.state.lock();
                    (state.refresh_at, state.retry_wait) = (
                        now() + state.retry_wait,
                        (state.retry_wait * 2.0).min(LONGEST_RETRY),
                    );
                    state.last_failure = Some(error);
                }
            }
        })
        .await;
    }

    /// RFC 6749, section 6.
    async fn ask(&self, secret: &StoreSecret) -> Result<Answer> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::failed(format!("cannot refresh the storage credential: {cause}"))
        };
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &secret.refresh_token),
        ];
        let sending = self
            .client
            .post(&secret.refresh_url)
            .form(&form)
            .timeout(REFRESH_TIMEOUT)
            .send();
        let response = sending
            .await
            .map_err(|error| failed(&Error::caused_by(&error.without_url())))?;
        match response.status() {
            StatusCode::OK => {}
            status @ (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED) => {
                self.state.lock().ended = true;
                return Err(Error::failed(format!(
                    "the storage credential has ended (its refresh got {status}): restart with a new one"
                )));
            }
            status => return Err(failed(&status)),
        }
        let body = Limited::new(hyper::Response::from(response).into_body(), MAX_ANSWER)
            .collect()
            .await;
        let answer = body
            .ok()
            .and_then(|body| serde_json::from_slice::<Answer>(&body.to_bytes()).ok());
        let usable = |answer: &Answer| answer.expires_in > 0 && fits_a_header(&answer.access_token);
        answer
            .filter(usable)
            .ok_or_else(|| failed(&"its answer has no usable access_token and expires_in"))
    }

    fn adopt(&self, answer: Answer, asked: f64) -> StoreSecret {
        let (state, life) = (&mut *self.state.lock(), answer.expires_in as f64);
        (state.secret.token, state.secret.expires) =
            (answer.access_token, (asked + life).ceil() as u64);
        state.secret.refresh_token = answer
            .refresh_token
            .unwrap_or_else(|| state.secret.refresh_token.clone());
        state.secret.headroom_bytes = answer.headroom_bytes.or(state.secret.headroom_bytes);
        state.figures += u64::from(answer.headroom_bytes.is_some());
        (state.refresh_at, state.doubtful_at) = milestones(asked, life);
        (state.retry_wait, state.last_failure) = (FIRST_RETRY, None);
        state.secret.clone()
    }

    async fn save(&self, secret: StoreSecret) {
        let Some(file) = self.file.clone() else {
            return;
        };
        let text = serde_json::json!(secret).to_string();
        if let Err(error) = blocking(move || {
            replace_file(&file, &file.with_added_extension("draft"), text.as_bytes())
        })
        .await
        {
            tracing::error!(
                "cannot save the refreshed storage credential, so a restart may need a new one: {error}"
            );
        }
    }
}
