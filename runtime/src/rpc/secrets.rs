//! The methods by which a person sets and removes their own secret for a provider.

use std::sync::Arc;

use alcove_core::resource::Result;
use alcove_storage::access::Who;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::{Connection, Responder};
use super::message::Message;
use super::params::require_root_channel;

pub(super) const SET_SECRET: &str = "alcove/setSecret";
pub(super) const REMOVE_SECRET: &str = "alcove/removeSecret";

#[derive(Deserialize)]
struct SetSecret {
    channel: Option<String>,
    scheme: String,
    secret: String,
}

#[derive(Deserialize)]
struct RemoveSecret {
    channel: Option<String>,
    scheme: String,
}

impl Connection {
    /// Starts one of the two methods.
    pub async fn secret_call(self: &Arc<Self>, responder: Responder, message: Message) {
        let connection = self.clone();
        // It is read here, since a later message may sign the connection in as somebody else.
        let who = self.who();
        self.start(async move {
            match message.method() {
                SET_SECRET => responder.respond(connection.set_secret(&who, &message).await),
                _ => responder.respond(connection.remove_secret(&who, &message).await),
            }
        })
        .await;
    }

    async fn set_secret(&self, who: &Who, message: &Message) -> Result<Value> {
        let params: SetSecret = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        let setting = self.host().set_secret(who, &params.scheme, params.secret);
        Ok(json!({ "origins": setting.await? }))
    }

    async fn remove_secret(&self, who: &Who, message: &Message) -> Result<Value> {
        let params: RemoveSecret = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        self.host().remove_secret(who, &params.scheme).await?;
        Ok(json!({}))
    }
}
