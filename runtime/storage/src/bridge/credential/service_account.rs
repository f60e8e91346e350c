//! A Google service account, which signs its own requests for a token, as in RFC 7523.

use alcove_core::resource::{Error, Result};
use alcove_core::secure_url::secure_url;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use crate::credentials::parse_secrets;

/// The `grant_type` of a request that carries an assertion.
pub(super) const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

/// The narrowest scope that lets objects be written.
const SCOPE: &str = "https://www.googleapis.com/auth/devstorage.read_write";

/// How long an assertion is good for. Google takes none that lasts over an hour.
const ASSERTION_LIFETIME_SECS: u64 = 600;

/// The key as Google's console gives it, which has more fields than these.
#[derive(Deserialize)]
struct KeyFile {
    client_email: String,
    private_key: String,
    private_key_id: Option<String>,
    token_uri: String,
}

pub(super) struct ServiceAccount {
    pub token_uri: String,
    email: String,
    key: RsaKeyPair,
    key_id: Option<String>,
}

impl ServiceAccount {
    pub fn parse(text: &str) -> Result<Self> {
        let file: KeyFile = parse_secrets(text, "client_email, private_key and token_uri")?;
        secure_url("the credential's token_uri", &file.token_uri)?;

        let not_a_key = || Error::invalid("the private_key must be an RSA key in PKCS #8 PEM");
        let der = PrivatePkcs8KeyDer::from_pem_slice(file.private_key.as_bytes());
        let der = der.map_err(|_| not_a_key())?;
        Ok(Self {
            token_uri: file.token_uri,
            email: file.client_email,
            key: RsaKeyPair::from_pkcs8(der.secret_pkcs8_der()).map_err(|_| not_a_key())?,
            key_id: file.private_key_id,
        })
    }

    /// Returns the signed JWT that asks for a token. `now` is in seconds since the Unix epoch.
    pub fn assertion(&self, now: u64) -> Result<String> {
        let mut header = json!({ "alg": "RS256", "typ": "JWT" });
        if let Some(id) = &self.key_id {
            header["kid"] = id.as_str().into();
        }
        let claims = json!({
            "iss": self.email,
            "scope": SCOPE,
            "aud": self.token_uri,
            "iat": now,
            "exp": now + ASSERTION_LIFETIME_SECS,
        });
        let parts = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");

        let mut signature = vec![0; self.key.public_modulus_len()];
        let random = SystemRandom::new();
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| Error::failed("the service account's key cannot sign"))?;
        let signature = BASE64_URL_SAFE_NO_PAD.encode(signature);
        Ok(format!("{signed}.{signature}"))
    }
}
