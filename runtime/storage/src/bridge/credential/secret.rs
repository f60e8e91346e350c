//! The kinds of secret that the credential's file may hold, told apart by their fields.

use std::sync::Arc;

use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use object_store::azure::AzureAccessKey;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::service_account::ServiceAccount;
use crate::credentials::{AwsKeys, is_header_safe, parse_secrets};

/// What each kind of file holds, for the error about one that does not.
const TOKEN_FIELDS: &str = "token, expires (a number), refresh_url, refresh_token and perhaps \
    client_id, client_secret, scope and headroom_bytes; or a service account's key, an \
    account_key, a sas or a tenant_id";
const S3_FIELDS: &str = "access_key_id, secret_access_key and perhaps session_token, expires (a \
    number), refresh_url, refresh_token, client_id, client_secret, scope and headroom_bytes";
const ENTRA_FIELDS: &str = "tenant_id, client_id, client_secret and perhaps token_url and scope";
const GOOGLE_USER_FIELDS: &str = "client_id, client_secret and refresh_token";

const GOOGLE_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const AZURE_STORAGE_SCOPE: &str = "https://storage.azure.com/.default";

/// The secret that a bridge is handed in place of the cloud's own sign-in.
///
/// It deserializes from `{"token", "expires", "refresh_url", "refresh_token"}`, of which the first
/// two may be left out. It may add `client_id`, `client_secret`, `scope` and `headroom_bytes`.
#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct StoreSecret {
    #[serde(default)]
    token: String,
    /// When the token expires, in seconds since the Unix epoch.
    #[serde(default)]
    expires: u64,
    refresh_url: String,
    refresh_token: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_secret: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    /// Without it, the credential puts no limit on writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    headroom_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct S3File {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expires: Option<u64>,
    refresh_url: Option<String>,
    refresh_token: Option<String>,
    client_id: Option<String>,
    client_secret: Option<String>,
    scope: Option<String>,
    headroom_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AccountKeyFile {
    account_name: String,
    account_key: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SasFile {
    sas: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EntraFile {
    tenant_id: String,
    client_id: String,
    client_secret: String,
    token_url: Option<String>,
    scope: Option<String>,
}

/// The file of `gcloud auth application-default login`, which has more fields than these.
#[derive(Deserialize)]
struct GoogleUserFile {
    client_id: String,
    client_secret: String,
    refresh_token: String,
    token_uri: Option<String>,
}

/// A secret of any kind.
#[derive(Clone, Default)]
pub(super) struct Secret {
    /// It is `None` if the first has yet to be asked for.
    pub proof: Option<Arc<Proof>>,
    /// When the proof expires, if it does, in seconds since the Unix epoch.
    pub expires: Option<u64>,
    pub renewal: Option<Renewal>,
    pub headroom_bytes: Option<u64>,
    /// Whether a refresh is saved in its file. A file that a cloud's own tool wrote is left alone.
    pub is_saved: bool,
}

/// What shows a bucket that a request is allowed.
#[derive(PartialEq)]
pub(in crate::bridge) enum Proof {
    Bearer(String),
    AwsKeys(AwsKeys),
    AzureKey {
        account: String,
        key: AzureAccessKey,
    },
    /// A shared access signature, as a query with no `?`.
    AzureSas(String),
}

/// How a new proof is asked for.
#[derive(Clone)]
pub(super) enum Renewal {
    Refresh {
        endpoint: Endpoint,
        token: String,
    },
    /// The client asks in its own right.
    Client(Endpoint),
    ServiceAccount(Arc<ServiceAccount>),
}

/// An OAuth server's token endpoint, and who asks there for what.
#[derive(Clone)]
pub(super) struct Endpoint {
    pub url: String,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scope: Option<String>,
}

impl Secret {
    /// Parses a credential for Azure or GCS.
    pub fn parse(text: &str) -> Result<Self> {
        let fields: Map<String, Value> = parse_secrets(text, TOKEN_FIELDS)?;
        match fields.get("type").and_then(Value::as_str) {
            Some("service_account") => {
                let account = Arc::new(ServiceAccount::parse(text)?);
                Ok(Self::renewed_by(Renewal::ServiceAccount(account)))
            }
            Some("authorized_user") => Self::of_google_user(text),
            _ if fields.contains_key("account_key") => Self::of_account_key(text),
            _ if fields.contains_key("sas") => Self::of_sas(text),
            _ if fields.contains_key("tenant_id") => Self::of_entra_client(text),
            _ => parse_secrets::<StoreSecret>(text, TOKEN_FIELDS)?.checked(),
        }
    }

    /// Parses a credential for S3.
    pub fn parse_s3(text: &str) -> Result<Self> {
        let file: S3File = parse_secrets(text, S3_FIELDS)?;
        let keys = AwsKeys {
            access_key_id: file.access_key_id,
            secret_access_key: file.secret_access_key,
            session_token: file.session_token,
        };
        let has_client = file.client_id.is_some() || file.client_secret.is_some();

        let renewal = match (file.refresh_url, file.refresh_token, file.expires) {
            (Some(url), Some(token), Some(_)) => {
                let endpoint = Endpoint {
                    url,
                    client_id: file.client_id,
                    client_secret: file.client_secret,
                    scope: file.scope,
                };
                let endpoint = endpoint.checked("refresh_url")?;
                Some(Renewal::Refresh { endpoint, token })
            }
            (None, None, _) if !has_client && file.scope.is_none() => None,
            _ => {
                return Err(Error::invalid(
                    "a refresh needs all of expires, refresh_url and refresh_token",
                ));
            }
        };
        Ok(Self {
            proof: Some(Arc::new(Proof::AwsKeys(keys.checked()?))),
            expires: file.expires,
            renewal,
            headroom_bytes: file.headroom_bytes,
            is_saved: true,
        })
    }

    fn of_account_key(text: &str) -> Result<Self> {
        let file: AccountKeyFile = parse_secrets(text, "account_name and account_key")?;
        let is_name = file
            .account_name
            .bytes()
            .all(|it| it.is_ascii_alphanumeric());
        match AzureAccessKey::try_new(&file.account_key) {
            Ok(key) if is_name => {
                let account = file.account_name;
                Ok(Self::fixed(Proof::AzureKey { account, key }))
            }
            _ => Err(Error::invalid(
                "the account_name must be letters and digits, and the account_key base64",
            )),
        }
    }

    fn of_sas(text: &str) -> Result<Self> {
        let file: SasFile = parse_secrets(text, "sas alone")?;
        // Azure's portal gives it bare, after a `?`, or as the query of a URL.
        let query = file.sas.rsplit('?').next().unwrap_or_default().trim();
        let is_signed = query.split('&').any(|pair| pair.starts_with("sig="));
        if !is_signed || !is_header_safe(query) || query.contains('#') {
            return Err(Error::invalid(
                "the sas must be a query as Azure gives it, with its sig",
            ));
        }
        Ok(Self::fixed(Proof::AzureSas(query.to_owned())))
    }

    fn of_entra_client(text: &str) -> Result<Self> {
        let file: EntraFile = parse_secrets(text, ENTRA_FIELDS)?;
        let tenant = &file.tenant_id;
        let public_url = format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0/token");
        let endpoint = Endpoint {
            url: file.token_url.unwrap_or(public_url),
            client_id: Some(file.client_id),
            client_secret: Some(file.client_secret),
            scope: file.scope.or(Some(AZURE_STORAGE_SCOPE.to_owned())),
        };
        let endpoint = endpoint.checked("token_url")?;
        Ok(Self::renewed_by(Renewal::Client(endpoint)))
    }

    fn of_google_user(text: &str) -> Result<Self> {
        let file: GoogleUserFile = parse_secrets(text, GOOGLE_USER_FIELDS)?;
        let endpoint = Endpoint {
            url: file.token_uri.unwrap_or(GOOGLE_TOKEN_URL.to_owned()),
            client_id: Some(file.client_id),
            client_secret: Some(file.client_secret),
            scope: None,
        };
        Ok(Self::renewed_by(Renewal::Refresh {
            endpoint: endpoint.checked("token_uri")?,
            token: file.refresh_token,
        }))
    }

    fn fixed(proof: Proof) -> Self {
        Self {
            proof: Some(Arc::new(proof)),
            ..Self::default()
        }
    }

    fn renewed_by(renewal: Renewal) -> Self {
        Self {
            renewal: Some(renewal),
            ..Self::default()
        }
    }
}

impl StoreSecret {
    pub(super) fn checked(self) -> Result<Secret> {
        let endpoint = Endpoint {
            url: self.refresh_url,
            client_id: self.client_id,
            client_secret: self.client_secret,
            scope: self.scope,
        };
        let renewal = Renewal::Refresh {
            endpoint: endpoint.checked("refresh_url")?,
            token: self.refresh_token,
        };
        if !is_header_safe(&self.token) {
            return Err(Error::invalid("the credential's token must be plain ASCII"));
        }

        let token = Some(self.token).filter(|token| !token.is_empty());
        Ok(Secret {
            proof: token.map(|token| Arc::new(Proof::Bearer(token))),
            expires: Some(self.expires),
            renewal: Some(renewal),
            headroom_bytes: self.headroom_bytes,
            is_saved: true,
        })
    }
}

impl Endpoint {
    /// `url_field` is what the file calls the URL.
    fn checked(self, url_field: &str) -> Result<Self> {
        secure_url(&format!("the credential's {url_field}"), &self.url)?;
        if self.client_secret.is_some() && self.client_id.is_none() {
            return Err(Error::invalid("a client_secret needs its client_id"));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = include_str!("../../../../../tests/samples/credentials-1/token.json");
    const S3_KEYS: &str = include_str!("../../../../../tests/samples/credentials-1/s3.json");

    #[test]
    fn the_frozen_samples_are_read_whole() {
        let token = Secret::parse(TOKEN).unwrap();
        let keys = Secret::parse_s3(S3_KEYS).unwrap();
        for secret in [&token, &keys] {
            assert_eq!(secret.expires, Some(4_922_899_200));
            assert_eq!(secret.headroom_bytes, Some(1000));
            assert!(secret.proof.is_some() && secret.renewal.is_some());
        }

        let Some(Renewal::Refresh { endpoint, .. }) = token.renewal else {
            panic!("the token has no refresh");
        };
        assert_eq!(endpoint.client_id.unwrap(), "dummy-client");
        assert_eq!(endpoint.client_secret.unwrap(), "dummy-client-secret");
        assert_eq!(endpoint.scope.unwrap(), "storage");
    }
}
