//! The credential of a granted origin, which the host adds to a request after the guest has made
//! it.

use std::sync::Arc;

use alcove_core::fs::read_secret;
use alcove_core::resource::{Caller, Error, Result};
use alcove_core::secure_url::secure_url;
use alcove_storage::credentials::{OAuth, OAuthConfig, PersonalSecrets, SecretFile};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use wasmtime_wasi_http::DEFAULT_FORBIDDEN_HEADERS;

use super::echo::Secrets;
use super::entry::{CredentialKind, HttpEntry};
use super::outgoing::Outgoing;
use super::sigv4::Signer;
use crate::guest::grants::PluginGrants;
use crate::services::Services;

/// A credential that is ready for use.
pub(super) enum Credential {
    Header {
        header: SecretHeader,
        file: Arc<SecretFile<String>>,
    },
    Basic {
        user: String,
        password: Arc<SecretFile<String>>,
    },
    OAuth(Arc<OAuth>),
    SigV4(Signer),
    Person {
        header: SecretHeader,
        store: Arc<PersonalSecrets>,
    },
}

/// The header that a secret goes in, and what is put before it there.
pub(super) struct SecretHeader {
    name: HeaderName,
    prefix: String,
}

/// What was added to one request.
#[derive(Default)]
pub(super) struct Added {
    pub secrets: Secrets,
    /// The OAuth token, if that is what it was.
    token: Option<String>,
}

/// The OAuth credentials of one plugin. Entries that have the same one share its token.
#[derive(Default)]
pub(super) struct OpenOAuth(Vec<(OAuthConfig, Arc<OAuth>)>);

impl Credential {
    /// Checks the credential of `entry`, if it has one, and reads its files. This blocks.
    pub fn open(
        entry: &HttpEntry,
        services: &Services,
        oauth: &mut OpenOAuth,
    ) -> Result<Option<Self>> {
        let credential = match (&entry.bearer_file, &entry.auth) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(Error::invalid("give `bearer_file` or `auth`, and not both"));
            }
            (Some(file), None) => Self::Header {
                header: SecretHeader::authorization("Bearer "),
                file: SecretFile::open(file, read_secret)?,
            },
            (None, Some(auth)) => Self::of_auth(auth, entry, services, oauth)?,
        };
        if !entry.private {
            let subject = "without `private = true`, an origin that gets a credential";
            secure_url(subject, &entry.origin)?;
        }
        Ok(Some(credential))
    }

    fn of_auth(
        auth: &CredentialKind,
        entry: &HttpEntry,
        services: &Services,
        oauth: &mut OpenOAuth,
    ) -> Result<Self> {
        Ok(match auth {
            CredentialKind::Header { name, file, prefix } => Self::Header {
                header: SecretHeader::new(name, prefix)?,
                file: SecretFile::open(file, read_secret)?,
            },
            CredentialKind::Basic { user, .. } if user.contains(':') => {
                return Err(Error::invalid("the user of auth.basic cannot hold a colon"));
            }
            CredentialKind::Basic {
                user,
                password_file,
            } => Self::Basic {
                user: user.clone(),
                password: SecretFile::open(password_file, read_secret)?,
            },
            CredentialKind::OAuth(config) => Self::OAuth(oauth.open(config, entry)?),
            CredentialKind::SigV4 {
                region,
                service,
                credential,
            } => Self::SigV4(Signer::open(region, service, credential)?),
            CredentialKind::Person { header, prefix } => Self::Person {
                header: SecretHeader::new(header, prefix)?,
                store: services.secrets.clone().ok_or_else(|| {
                    Error::invalid("auth.person needs a data directory to keep the secrets in")
                })?,
            },
        })
    }

    /// Adds the credential to `request`, in place of any that the guest put there. There is no
    /// `caller` unless an operation is being served.
    pub async fn add_to(
        &self,
        request: &mut Outgoing,
        grants: &PluginGrants,
        caller: Option<&Caller>,
    ) -> Result<Added> {
        let mut added = Added::default();
        let secrets = &mut added.secrets;
        match self {
            Self::Header { header, file } => {
                header.set(request, file.current().await?.trim(), secrets)?;
            }
            Self::Basic { user, password } => {
                let password = password.current().await?;
                let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
                SecretHeader::authorization("Basic ").set(request, &encoded, secrets)?;
                secrets.add_unsent(&password);
            }
            Self::OAuth(oauth) => {
                let token = oauth.token().await?;
                SecretHeader::authorization("Bearer ").set(request, &token, secrets)?;
                added.token = Some(token);
            }
            Self::SigV4(signer) => signer.sign(request, secrets).await?,
            Self::Person { header, store } => {
                let secret = secret_of(caller, store, &grants.name, &request.origin()).await?;
                header.set(request, &secret, secrets)?;
            }
        }
        Ok(added)
    }

    /// Notes that the server has refused what was `added`, and returns whether a second attempt
    /// could have something better.
    pub fn note_refusal(&self, added: &Added) -> bool {
        match (self, &added.token) {
            (Self::OAuth(oauth), Some(token)) => oauth.note_refusal(token),
            _ => false,
        }
    }
}

/// Returns the secret that `caller` has set for `provider` to send to `origin`.
async fn secret_of(
    caller: Option<&Caller>,
    store: &PersonalSecrets,
    provider: &str,
    origin: &str,
) -> Result<String> {
    let Some(caller) = caller else {
        return Err(Error::denied(
            "a person's secret is sent only while an operation is served",
        ));
    };
    let stored = store.get(caller.id(), provider).await.map_err(|error| {
        tracing::error!(
            scheme = provider,
            "the secret of {caller} is unusable: {error}"
        );
        Error::failed(format!(
            "your secret cannot be read: set it again with `alcovectl secret set {provider}`"
        ))
    })?;

    match stored {
        Some(stored) if stored.origins.iter().any(|it| it == origin) => Ok(stored.secret),
        _ => Err(Error::denied(format!(
            "{origin} takes a secret of your own: set it with `alcovectl secret set {provider}`"
        ))),
    }
}

impl SecretHeader {
    fn new(name: &str, prefix: &str) -> Result<Self> {
        let parsed = HeaderName::try_from(name).ok();
        let Some(name) = parsed.filter(|it| !DEFAULT_FORBIDDEN_HEADERS.contains(it)) else {
            return Err(Error::invalid(format!(
                "{name:?} is no header that a secret can be sent in"
            )));
        };
        if HeaderValue::try_from(prefix).is_err() {
            return Err(Error::invalid("the `prefix` has a control character"));
        }
        Ok(Self {
            name,
            prefix: prefix.to_owned(),
        })
    }

    fn authorization(prefix: &str) -> Self {
        Self {
            name: AUTHORIZATION,
            prefix: prefix.to_owned(),
        }
    }

    fn set(&self, request: &mut Outgoing, secret: &str, secrets: &mut Secrets) -> Result<()> {
        let text = format!("{}{secret}", self.prefix);
        secrets.add_sent(secret, &text);

        let mut value = HeaderValue::try_from(text).map_err(Error::invalid)?;
        value.set_sensitive(true);
        request.headers.insert(self.name.clone(), value);
        Ok(())
    }
}

impl OpenOAuth {
    fn open(&mut self, config: &OAuthConfig, entry: &HttpEntry) -> Result<Arc<OAuth>> {
        let token_url = &config.token_url;
        if !(entry.private && token_url.scheme() == "http") {
            secure_url(
                "without `private = true`, the token_url",
                token_url.as_str(),
            )?;
        }
        if let Some((_, oauth)) = self.0.iter().find(|(opened, _)| opened == config) {
            return Ok(oauth.clone());
        }

        let oauth = Arc::new(OAuth::open(config, entry.ca_file.as_deref())?);
        self.0.push((config.clone(), oauth.clone()));
        Ok(oauth)
    }
}
