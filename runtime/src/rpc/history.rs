//! The methods that list, restore and purge the old versions in a Home.

use std::sync::Arc;

use alcove_core::resource::{Call, Error, Result};
use alcove_storage::access::Who;
use alcove_storage::bridge::HistoryRequest;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::connection::{Connection, Responder};
use super::message::Message;
use super::params::require_root_channel;

pub(super) const LIST_HISTORY: &str = "alcove/listHistory";
pub(super) const RESTORE: &str = "alcove/restore";
pub(super) const PURGE_HISTORY: &str = "alcove/purgeHistory";

/// The params of all three. A misspelt one is refused, since a purge would take all without it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    channel: Option<String>,
    uri: String,
    limit: Option<usize>,
    version: Option<String>,
    at: Option<String>,
    after: Option<String>,
    _meta: Option<IgnoredAny>,
}

impl Connection {
    /// Starts one of the three methods.
    pub async fn history_call(self: &Arc<Self>, responder: Responder, message: Message) {
        let connection = self.clone();
        // It is read here, since a later message may sign the connection in as somebody else.
        let who = self.who();
        self.start(async move { responder.respond(connection.history(&who, &message).await) })
            .await;
    }

    async fn history(&self, who: &Who, message: &Message) -> Result<Value> {
        let host = self.host();
        let method = message.method();
        let caller = host.caller_for(who, "history", &method).await?;

        let params: Params = message.params()?;
        require_root_channel(params.channel.as_deref())?;
        let uri = host.parse_uri(&params.uri)?;
        let request = match (
            method,
            params.limit,
            params.version,
            params.at,
            params.after,
        ) {
            (LIST_HISTORY, limit, None, None, None) => HistoryRequest::list(uri, limit),
            (RESTORE, None, version, at, None) => {
                HistoryRequest::restore(uri, version, at.as_deref())
            }
            (PURGE_HISTORY, None, version, None, after) => {
                HistoryRequest::purge(uri, version, after.as_deref())
            }
            _ => Err(Error::invalid(format!(
                "one of the params is not for {method}"
            ))),
        };

        let call = Call::new(caller, self.budget.clone());
        host.perform_on_history(&call, request?).await
    }
}
