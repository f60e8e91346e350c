//! An Alcove's methods for narrowed tokens.

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{Error, Result};
use serde::Serialize;
use serde_json::{Value, json};

use super::Remote;

/// What a new token is asked to be.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenTerms {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Vec<String>,
    pub ttl_ms: Option<u64>,
    pub name: Option<String>,
}

impl Remote {
    /// Fails unless the host says that it has tokens.
    pub fn require_tokens(&self) -> Result<()> {
        if self.advertised["alcove.tokens"].is_null() {
            return Err(Error::unsupported(
                "this host has no narrowed tokens: it is not an Alcove, or is an older one",
            ));
        }
        Ok(())
    }

    /// Makes a token, and returns its description with the secret in `token`.
    pub async fn create_token(&self, terms: TokenTerms) -> Result<Value> {
        self.root_request("alcove/createToken", json!(terms)).await
    }

    /// Returns the description of each token that the caller may revoke.
    pub async fn list_tokens(&self) -> Result<Vec<Value>> {
        let mut response = self.root_request("alcove/listTokens", json!({})).await?;
        match response["tokens"].take() {
            Value::Array(tokens) => Ok(tokens),
            _ => Err(Error::failed("the host's answer has no list of tokens")),
        }
    }

    pub async fn revoke_token(&self, id: &str) -> Result<()> {
        let params = json!({ "id": id });
        self.root_request("alcove/revokeToken", params).await?;
        Ok(())
    }

    /// Sends one of our own methods, on the root channel.
    pub(super) async fn root_request(&self, method: &str, mut params: Value) -> Result<Value> {
        params["channel"] = ROOT_RESOURCE_URI.into();
        self.request_object(method, params).await
    }
}
