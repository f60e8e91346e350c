//! A plugin's OAuth credential: a refresh token that may rotate, or a client's own secret.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use alcove_core::fs::read_secret;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use parking_lot::Mutex;
use reqwest::Client;
use serde::{Deserialize, Serialize};
use url::Url;

use super::SecretFile;
use super::access_token::{AccessToken, Failure, Issued, Issuer, unix_now};
use super::http::http_client_for;
use super::refresh_token_file::{RefreshToken, RefreshTokenFile};
use super::token_endpoint::{TokenError, TokenRequest, TokenResponse};

/// How long a token is used whose issuer does not say when it ends.
const ASSUMED_LIFETIME_SECS: u64 = 3600;

/// The longest that a request for a token may take. It is far longer than any call waits, since a
/// late answer may still hold the only refresh token that is good.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// The `auth.oauth` of a granted origin.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct OAuthConfig {
    pub token_url: Url,
    client_id: String,
    pub client_secret_file: Option<PathBuf>,
    /// Without it, the client asks for a token in its own right.
    pub refresh_token_file: Option<PathBuf>,
    scope: Option<String>,
}

impl OAuthConfig {
    /// Returns the file that holds a rotated refresh token for a moment.
    pub fn draft_file(&self) -> Option<PathBuf> {
        let file = self.refresh_token_file.as_deref();
        file.map(RefreshTokenFile::draft_of)
    }
}

/// An OAuth credential in use. It asks for nothing until a token is needed.
pub struct OAuth {
    token: Arc<AccessToken<OAuthClient>>,
    /// The secrets as they were at the last use.
    last_seen: Mutex<FileContents>,
}

/// Asks the server for tokens.
struct OAuthClient {
    config: OAuthConfig,
    http: Client,
    files: Arc<Files>,
}

struct Files {
    client_secret: Option<Arc<SecretFile<String>>>,
    refresh_token: Option<Arc<RefreshTokenFile>>,
}

/// What the files hold at one moment.
struct FileContents {
    client_secret: Option<Arc<String>>,
    refresh_token: Option<RefreshToken>,
}

impl OAuth {
    /// Reads the secrets for the first time. This blocks.
    pub fn open(config: &OAuthConfig, ca_file: Option<&Path>) -> Result<Self> {
        let open_secret = |path| SecretFile::open(path, read_secret);
        let client_secret = config.client_secret_file.as_deref().map(open_secret);
        let refresh_token = config.refresh_token_file.as_deref();
        let files = Files {
            client_secret: client_secret.transpose()?,
            refresh_token: refresh_token.map(RefreshTokenFile::open).transpose()?,
        };
        if files.client_secret.is_none() && files.refresh_token.is_none() {
            return Err(Error::invalid(
                "auth.oauth needs a refresh_token_file, a client_secret_file or both",
            ));
        }

        let last_seen = Mutex::new(files.read());
        let client = OAuthClient {
            config: config.clone(),
            http: http_client_for(&config.token_url, ca_file)?,
            files: Arc::new(files),
        };
        Ok(Self {
            token: AccessToken::new(client, None),
            last_seen,
        })
    }

    /// Returns an access token, which is a new one if the operator has changed a secret.
    pub async fn token(&self) -> Result<String> {
        let secrets = self.token.issuer.read_secrets().await?;
        {
            let mut last_seen = self.last_seen.lock();
            if secrets.differ_from(&last_seen) {
                self.token.refresh_at_next_use();
            }
            *last_seen = secrets;
        }
        self.token.get().await
    }

    /// Notes that a server has refused `token`, and returns whether there may be another to try.
    pub fn note_refusal(&self, token: &str) -> bool {
        self.token.note_refusal(&token.to_owned())
    }
}

impl Files {
    /// This blocks.
    fn read(&self) -> FileContents {
        FileContents {
            client_secret: self.client_secret.as_ref().map(|file| file.reread()),
            refresh_token: self.refresh_token.as_ref().map(|file| file.read()),
        }
    }
}

impl FileContents {
    /// A rotation is no difference, since the access token that came with it is good.
    fn differ_from(&self, other: &Self) -> bool {
        let replacements = |it: &Self| it.refresh_token.as_ref().map(|token| token.replacements);
        self.client_secret != other.client_secret || replacements(self) != replacements(other)
    }
}

impl Issuer for OAuthClient {
    type Token = String;

    /// No failure is final, since the operator can put a new secret in the file.
    async fn issue(&self) -> Result<Issued<String>, Failure> {
        let refresh_file = self.files.refresh_token.as_ref();
        let _turn = match refresh_file {
            Some(file) => Some(file.turn.lock().await),
            None => None,
        };

        let secrets = self.read_secrets().await?;
        let issued_at = unix_now();
        let requested = self.request(&secrets).await;
        let response = requested.map_err(|error| self.describe(error))?;

        if let Some(file) = refresh_file.cloned()
            && let Some(used) = secrets.refresh_token
            && let Some(next) = response.refresh_token.clone()
        {
            let saving = blocking(move || {
                file.rotate(&used, next);
                Ok(())
            });
            saving.await?;
        }
        // GitHub refuses a credential in this way.
        if !response.has_usable_token() {
            let cause = "its answer has no usable access_token, so the credential may have ended";
            return Err(self
                .describe(TokenError::Failed(Error::failed(cause)))
                .into());
        }
        Ok(Issued {
            token: response.access_token,
            issued_at,
            lifetime: response.expires_in.unwrap_or(ASSUMED_LIFETIME_SECS) as f64,
        })
    }
}

impl OAuthClient {
    async fn read_secrets(&self) -> Result<FileContents> {
        let files = self.files.clone();
        blocking(move || Ok(files.read())).await
    }

    async fn request(&self, secrets: &FileContents) -> Result<TokenResponse, TokenError> {
        let request = TokenRequest {
            url: self.config.token_url.as_str(),
            timeout: REQUEST_TIMEOUT,
            refresh_token: secrets.refresh_token.as_ref().map(|it| it.text.as_str()),
            client_id: Some(&self.config.client_id),
            client_secret: secrets.client_secret.as_ref().map(|secret| secret.trim()),
            scope: self.config.scope.as_deref(),
        };
        request.send(&self.http).await
    }

    fn describe(&self, error: TokenError) -> Error {
        let cause = match error {
            TokenError::Rejected { status, code } => Error::failed(format!(
                "it refused the credential ({}), so its files need a new one",
                code.unwrap_or(status.as_str())
            )),
            TokenError::Failed(error) => error,
        };
        let origin = self.config.token_url.origin().ascii_serialization();
        cause.context(format_args!("cannot get an OAuth token from {origin}"))
    }
}
