//! Hands the current token of a [`Held`] credential to `object_store`.

use std::fmt::{self, Debug};
use std::sync::Arc;

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::azure::AzureCredential;
use object_store::gcp::GcpCredential;

use crate::bridge::Held;

/// Provides a bearer token as `C`, which is one cloud's type of credential.
pub(super) struct BearerProvider<C> {
    credential: Held,
    wrap_token: fn(String) -> C,
}

impl BearerProvider<AzureCredential> {
    pub fn azure(credential: Held) -> Self {
        Self {
            credential,
            wrap_token: AzureCredential::BearerToken,
        }
    }
}

impl BearerProvider<GcpCredential> {
    pub fn gcs(credential: Held) -> Self {
        Self {
            credential,
            wrap_token: |bearer| GcpCredential { bearer },
        }
    }
}

// It prints no field, because the credential is a secret.
impl<C> Debug for BearerProvider<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Bearer")
    }
}

#[async_trait]
impl<C> CredentialProvider for BearerProvider<C> {
    type Credential = C;

    async fn get_credential(&self) -> object_store::Result<Arc<C>> {
        match self.credential.token().await {
            Ok(token) => Ok(Arc::new((self.wrap_token)(token))),
            Err(error) => Err(object_store::Error::Generic {
                store: "credential",
                source: error.into(),
            }),
        }
    }
}
