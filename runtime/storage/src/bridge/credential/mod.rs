//! The storage credential: what proves a request to a bucket, and the headroom that is left.
//!
//! Its file holds a [`Secret`], from which a [`StoreIssuer`] gets each [`Proof`]. The file is read
//! again at each use, and a new secret in it replaces the issuer with all of its state.
//!
//! The headroom is the number of bytes that the credential's issuer still lets it store. Each write
//! takes its size from it, and a refresh may bring a new figure.

mod file;
mod issuer;
mod secret;
mod service_account;

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use alcove_core::resource::Result;
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use self::file::{CredentialFile, Parse, SaveTo};
pub(super) use self::issuer::HeadroomReservation;
use self::issuer::StoreIssuer;
pub(super) use self::secret::Proof;
pub use self::secret::StoreSecret;
use self::secret::{Renewal, Secret};
use crate::credentials::access_token::{AccessToken, Issued, unix_now};
use crate::credentials::http_client;

/// The background task sleeps at least this long, so that it cannot spin.
const MIN_SLEEP_SECS: f64 = 0.01;

/// The background task looks at the clock this often, since the machine may be suspended and its
/// clock may be set.
const MAX_SLEEP_SECS: f64 = 60.0;

/// One secret in use.
type Session = Arc<AccessToken<StoreIssuer>>;

/// A bucket's credential in use. A token is refreshed once two thirds of its life have passed.
#[derive(Clone)]
pub struct Held {
    file: Option<Arc<CredentialFile>>,
    client: reqwest::Client,
    refresh_tokens: RefreshTokens,
    /// It may be locked while the file's own lock is held.
    session: Arc<Mutex<Session>>,
}

/// Whether a refresh token is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RefreshTokens {
    Use,
    /// This is for a command that runs beside a daemon, whose refresh token it could use up.
    Spare,
}

impl Held {
    /// Holds a secret in memory, where a rotated refresh token is lost at exit.
    ///
    /// It needs a Tokio runtime.
    pub fn new(secret: StoreSecret, ca_file: Option<&Path>) -> Result<Self> {
        let secret = secret.checked()?;
        Self::start(secret, None, ca_file, RefreshTokens::Use)
    }

    /// Holds the credential for Azure or GCS that is in a JSON file. It follows the file, and saves
    /// each refresh there. `docs/buckets.md` lists what the file may hold.
    ///
    /// It needs a Tokio runtime.
    pub fn from_file(file: &Path, ca_file: Option<&Path>) -> Result<Self> {
        Self::open(file, ca_file, RefreshTokens::Use)
    }

    /// Does what [`Self::from_file`] does, with a choice about refresh tokens.
    #[doc(hidden)]
    pub fn open(file: &Path, ca_file: Option<&Path>, tokens: RefreshTokens) -> Result<Self> {
        Self::follow(file, Secret::parse, ca_file, tokens)
    }

    /// Does what [`Self::open`] does, for a file of keys for S3.
    #[doc(hidden)]
    pub fn open_s3(file: &Path, ca_file: Option<&Path>, tokens: RefreshTokens) -> Result<Self> {
        Self::follow(file, Secret::parse_s3, ca_file, tokens)
    }

    fn follow(
        path: &Path,
        parse: Parse,
        ca_file: Option<&Path>,
        refresh_tokens: RefreshTokens,
    ) -> Result<Self> {
        let (secret, save_to) = CredentialFile::open(path, parse)?;
        Self::start(secret, Some(save_to), ca_file, refresh_tokens)
    }

    fn start(
        secret: Secret,
        save_to: Option<SaveTo>,
        ca_file: Option<&Path>,
        refresh_tokens: RefreshTokens,
    ) -> Result<Self> {
        let client = http_client(ca_file)?;
        let file = save_to.as_ref().map(SaveTo::file);
        let issuer = StoreIssuer::new(secret, save_to, client.clone());
        Ok(Self {
            file,
            client,
            refresh_tokens,
            session: Arc::new(Mutex::new(start_session(issuer, refresh_tokens))),
        })
    }

    /// Returns what proves a request. It waits for a refresh only once a token is about to expire.
    pub(super) async fn proof(&self) -> Result<Arc<Proof>> {
        self.current_session().await?.get().await
    }

    /// Notes that the bucket has refused `proof`, so that the next one is new if it can be.
    pub(super) fn note_refusal(&self, proof: &Arc<Proof>) {
        let session = self.session.lock().clone();
        if session.next_refresh_at().is_some() {
            session.note_refusal(proof);
        }
    }

    /// Takes headroom for a write, or refuses the write before anything is sent.
    pub(super) async fn reserve_headroom(&self, bytes: u64) -> Result<HeadroomReservation> {
        let session = self.current_session().await?;
        // The token comes first, since a refresh may bring a new figure for the headroom.
        session.get().await?;
        session.issuer.reserve_headroom(bytes)
    }

    /// Returns the session of the secret that the file holds by now.
    async fn current_session(&self) -> Result<Session> {
        if let Some(file) = self.file.clone() {
            let held = self.clone();
            let following = blocking(move || {
                file.on_replacement(|secret, save_to| held.take_on(secret, save_to));
                Ok(())
            });
            following.await?;
        }
        Ok(self.session.lock().clone())
    }

    fn take_on(&self, secret: Secret, save_to: SaveTo) {
        let issuer = StoreIssuer::new(secret, Some(save_to), self.client.clone());
        *self.session.lock() = start_session(issuer, self.refresh_tokens);
        tracing::info!("the storage credential's file has changed, and is in use");
    }
}

/// Returns the session of a new issuer, and spawns the task that keeps its token fresh.
fn start_session(issuer: StoreIssuer, refresh_tokens: RefreshTokens) -> Session {
    let secret = issuer.secret();
    // A secret does not say when it was issued, so its life is counted from this moment.
    let now = unix_now();
    let first = secret.proof.map(|token| Issued {
        token,
        issued_at: now,
        lifetime: secret.expires.map_or(f64::INFINITY, |end| end as f64 - now),
    });
    let session = AccessToken::new(issuer, first);

    let is_renewed = match secret.renewal {
        None => false,
        // A refresh token that is never saved does not rotate, so it cannot be used up.
        Some(Renewal::Refresh { .. }) if secret.is_saved => refresh_tokens == RefreshTokens::Use,
        Some(_) => true,
    };
    if !is_renewed {
        session.never_refresh();
    } else if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(refresh_loop(Arc::downgrade(&session)));
    }
    session
}

/// Refreshes the token well before it expires, so that a call seldom has to wait. It ends once the
/// session is dropped or its refresh is refused.
async fn refresh_loop(session: Weak<AccessToken<StoreIssuer>>) {
    while let Some(due_at) = session.upgrade().and_then(|it| it.next_refresh_at()) {
        let seconds = (due_at - unix_now()).clamp(MIN_SLEEP_SECS, MAX_SLEEP_SECS);
        tokio::time::sleep(Duration::from_secs_f64(seconds)).await;

        if let Some(session) = session.upgrade() {
            session.refresh_if_due().await;
        }
    }
}
