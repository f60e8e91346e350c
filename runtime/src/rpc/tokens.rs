//! The methods that make, list and revoke narrowed tokens.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::resource::Result;
use alcove_storage::access::Who;
use alcove_storage::tokens::Token;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::inline_if_small;
use super::message::Message;
use super::params::require_root_channel;
use crate::host::TokenRequest;

pub(super) const CREATE_TOKEN: &str = "alcove/createToken";
pub(super) const LIST_TOKENS: &str = "alcove/listTokens";
pub(super) const REVOKE_TOKEN: &str = "alcove/revokeToken";

/// A misspelt field is refused, since the token would be wider than its maker meant.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct CreateToken {
    channel: Option<String>,
    #[serde(rename = "_meta")]
    _meta: Option<IgnoredAny>,
    read: Option<Vec<String>>,
    write: Option<Vec<String>>,
    hide: Option<Vec<String>>,
    ttl_ms: Option<u64>,
    name: Option<String>,
}

#[derive(Deserialize)]
struct RevokeToken {
    channel: Option<String>,
    id: String,
}

impl Connection {
    /// Starts one of the three methods.
    pub async fn token_call(self: &Arc<Self>, responder: Responder, message: Message) {
        let connection = self.clone();
        // It is read here, since a later message may sign the connection in as somebody else.
        let who = self.who();
        self.start(async move {
            match message.method() {
                CREATE_TOKEN => responder.respond(connection.create_token(&who, &message).await),
                REVOKE_TOKEN => responder.respond(connection.revoke_token(&who, &message).await),
                _ => match connection.list_tokens(&who).await {
                    Ok(listing) => responder.succeed(listing),
                    Err(error) => responder.fail(error),
                },
            }
        })
        .await;
    }

    async fn create_token(&self, who: &Who, message: &Message) -> Result<Value> {
        let params: CreateToken = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        let request = TokenRequest {
            read: params.read.unwrap_or_default(),
            write: params.write.unwrap_or_default(),
            hide: params.hide.unwrap_or_default(),
            ttl: params.ttl_ms.map(Duration::from_millis),
            name: params.name,
        };

        let issued = self.host().create_token(who, request).await?;
        let mut result = describe(&issued.token);
        result["token"] = issued.secret.into();
        Ok(result)
    }

    async fn revoke_token(&self, who: &Who, message: &Message) -> Result<Value> {
        let params: RevokeToken = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        self.host().revoke_token(who, params.id).await?;
        Ok(json!({}))
    }

    /// Returns the result as JSON text.
    async fn list_tokens(&self, who: &Who) -> Result<String> {
        let tokens = self.host().list_tokens(who).await?;
        let weights = tokens.iter().map(|token| token.scope().narrowing.weight());
        let weight = weights.sum();
        // It bounds how many listings are being made at once.
        let _reservation = self.budget.reserve(weight / 16).await?;

        inline_if_small(weight, move || {
            let tokens: Vec<_> = tokens.iter().map(|token| describe(token)).collect();
            Ok(json!({ "tokens": tokens }).to_string())
        })
        .await
    }
}

/// Returns all that may be shown of a token.
fn describe(token: &Token) -> Value {
    let record = token.record();
    json!({
        "id": record.id,
        "name": record.name,
        "maker": token.maker().to_string(),
        "parent": record.parent,
        "read": record.terms.read,
        "write": record.terms.write,
        "hide": record.terms.hide,
        "createdMs": record.created_ms,
        "expiresMs": record.expires_ms,
    })
}
