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
use super::message::{Message, answer_head};
use super::outbox::PayloadMessage;
use super::params::require_root_channel;
use super::payload::Payload;
use crate::host::TokenRequest;

pub(super) const CREATE_TOKEN: &str = "alcove/createToken";
pub(super) const LIST_TOKENS: &str = "alcove/listTokens";
pub(super) const REVOKE_TOKEN: &str = "alcove/revokeToken";

/// About the most bytes in a token's description, apart from its roots and globs.
const DESCRIPTION_BYTES: usize = 400;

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
                _ => match connection.list_tokens(&who, &responder.id).await {
                    Ok(listing) => connection.outbox.send_answer(listing),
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

    /// A listing can be large, so it is reserved until it has been sent.
    async fn list_tokens(&self, who: &Who, request_id: &str) -> Result<PayloadMessage> {
        let tokens = self.host().list_tokens(who).await?;
        let size = tokens.iter().map(|token| described_size(token)).sum();
        let reservation = self.budget.reserve(size).await?;

        let encoding = inline_if_small(size, move || {
            let tokens: Vec<_> = tokens.iter().map(|token| describe(token)).collect();
            Ok(json!({ "tokens": tokens }).to_string())
        });
        Ok(PayloadMessage {
            head: answer_head(request_id),
            payload: Payload::verbatim(encoding.await?),
            tail: "}",
            reservation,
        })
    }
}

/// Returns about how many bytes [`describe`] gives.
fn described_size(token: &Token) -> usize {
    let terms = &token.record().terms;
    let texts = terms.read.iter().chain(&terms.write).chain(&terms.hide);
    DESCRIPTION_BYTES + texts.map(String::len).sum::<usize>()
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
