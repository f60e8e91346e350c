//! `initialize` and `reconnect`, one of which is a connection's first request.

use std::collections::HashSet;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use ahp_types::errors::ahp_error_codes::{SESSION_ALREADY_EXISTS, UNSUPPORTED_PROTOCOL_VERSION};
use alcove_core::resource::{Error, Result};
use semver::Version;
use serde::Deserialize;
use serde_json::{Value, json};
use tungstenite::protocol::frame::coding::CloseCode;

use super::actions::{action_envelope, snapshot, watch_state};
use super::clients::Arrival;
use super::connection::{Connection, Responder};
use super::dispatch::Flow;
use super::message::{Failure, Message};
use super::params::{is_root_channel, require_root_channel};
use crate::watch::{Batch, Replay, Ticket};

/// The versions of the protocol that this host speaks, as Cargo would write them.
const SUPPORTED_VERSIONS: [&str; 3] = ["^1.0.0", "^0.10.0", "^0.9.0"];

/// An id is remembered after its client has gone, so it must be short.
const MAX_CLIENT_ID: usize = 256;

/// A replay has no reservation, so a heavier one gives way to snapshots.
const MAX_REPLAY_WEIGHT: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Initialize {
    protocol_versions: Vec<String>,
    client_id: Option<String>,
    initial_subscriptions: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reconnect {
    channel: Option<String>,
    client_id: String,
    last_seen_server_seq: u64,
    subscriptions: Vec<String>,
}

/// The channels that a handshake asked for.
#[derive(Default)]
struct RequestedChannels {
    /// The name and the state of each one that it may have.
    states: Vec<(String, Value)>,
    /// The tickets of those that are watches.
    tickets: Vec<Ticket>,
    missing: Vec<String>,
}

impl Connection {
    pub async fn initialize(self: &Arc<Self>, responder: Responder, message: &Message) -> Flow {
        let params = message.params().and_then(|params: Initialize| {
            let version = negotiate(&params.protocol_versions)?;
            Ok((version, params))
        });
        let (version, params) = match params {
            Ok((Some(version), params)) => (version, params),
            Ok((None, _)) => {
                responder.fail(no_common_version());
                return Break(CloseCode::Protocol);
            }
            Err(error) => {
                responder.fail(error);
                return Continue(());
            }
        };

        let client_id = params.client_id.unwrap_or_else(|| "anonymous".to_owned());
        if let Err(failure) = self.take_client_id(client_id, Arrival::Initialize) {
            responder.fail(failure);
            return Continue(());
        }

        let channels = params.initial_subscriptions.unwrap_or_default();
        let connection = self.clone();
        self.start(async move {
            let requested = connection.request_channels(channels).await;
            let mut result = connection.initialize_result(&version).await;
            connection.join(requested.tickets, None, |joined| {
                result["serverSeq"] = joined.seq.into();
                result["snapshots"] = snapshots(requested.states, joined.seq);
                responder.succeed(result);
                Replay::NotSent
            });
        })
        .await;
        Continue(())
    }

    async fn initialize_result(&self, version: &Version) -> Value {
        let host = self.host();
        let who = self.who();
        let call = host.call_if_signed_in(&who, &self.budget).await;
        let mut result = json!({
            "protocolVersion": version.to_string(),
            "serverInfo": { "name": "alcove", "version": env!("CARGO_PKG_VERSION") },
            "_meta": host.advertisement(&who, call.as_ref()).await,
        });
        if let Some(call) = &call
            && let Some(directory) = host.start_directory_for(call).await
        {
            result["defaultDirectory"] = directory.to_string().into();
        }
        if host.start_directory().is_some() {
            result["completionTriggerCharacters"] = json!(["@"]);
        }
        result
    }

    pub async fn reconnect(self: &Arc<Self>, responder: Responder, message: &Message) {
        let params = match self.resume_client_id(message) {
            Ok(params) => params,
            Err(error) => return responder.fail(error),
        };

        let connection = self.clone();
        self.start(async move {
            let requested = connection.request_channels(params.subscriptions).await;
            let last_seen = Some(params.last_seen_server_seq);
            connection.join(requested.tickets, last_seen, |joined| match joined.missed {
                Some(missed) if weight_of(&missed) <= MAX_REPLAY_WEIGHT => {
                    responder.succeed(replay_result(&missed, &requested.missing));
                    Replay::Sent
                }
                _ => {
                    let snapshots = snapshots(requested.states, joined.seq);
                    responder.succeed(json!({ "type": "snapshot", "snapshots": snapshots }));
                    Replay::NotSent
                }
            });
        })
        .await;
    }

    /// Another person's id gets the same answer as an unknown one.
    fn resume_client_id(self: &Arc<Self>, message: &Message) -> Result<Reconnect> {
        let params: Reconnect = message.params()?;
        require_root_channel(params.channel.as_deref())?;

        let id = params.client_id.clone();
        if !self.server.clients.knows(&id) || self.take_client_id(id, Arrival::Reconnect).is_err() {
            return Err(Error::not_found(
                "this host does not know that client: send initialize",
            ));
        }
        Ok(params)
    }

    fn take_client_id(self: &Arc<Self>, id: String, arrival: Arrival) -> Result<(), Failure> {
        if id.len() > MAX_CLIENT_ID {
            let message = format!("a client id may be {MAX_CLIENT_ID} bytes long at most");
            return Err(Error::invalid(message).into());
        }
        if !self.server.clients.claim(&id, &self.who()) {
            return Err(id_taken(&id));
        }
        let id = self.client_id.get_or_init(|| id);
        self.server.clients.join(id, self, arrival);
        Ok(())
    }

    async fn request_channels(&self, channels: Vec<String>) -> RequestedChannels {
        let mut requested = RequestedChannels::default();
        let mut seen = HashSet::new();
        for channel in channels {
            if !seen.insert(channel.clone()) {
                continue;
            }
            // The list can be long, and most of its channels need no waiting.
            tokio::task::consume_budget().await;

            if is_root_channel(&channel) {
                requested.states.push((channel, self.root_state().await));
            } else if let Ok(ticket) = self.ticket(&channel).await {
                requested
                    .states
                    .push((channel, watch_state(ticket.target())));
                requested.tickets.push(ticket);
            } else {
                requested.missing.push(channel);
            }
        }
        requested
    }
}

/// Returns the highest of the offered versions that this host speaks, if there is one.
fn negotiate(offered: &[String]) -> Result<Option<Version>> {
    let supported: Vec<semver::VersionReq> = SUPPORTED_VERSIONS
        .iter()
        .flat_map(|range| range.parse())
        .collect();

    let mut highest = None;
    for text in offered {
        let version = match Version::parse(text) {
            Ok(version) if version.pre.is_empty() && version.build.is_empty() => version,
            _ => {
                return Err(Error::invalid(format!(
                    "{text:?} is not a version such as 1.0.0"
                )));
            }
        };
        if supported.iter().any(|range| range.matches(&version)) {
            highest = highest.max(Some(version));
        }
    }
    Ok(highest)
}

fn no_common_version() -> Failure {
    Failure::protocol(
        UNSUPPORTED_PROTOCOL_VERSION,
        "no protocol version in common",
        Some(json!({ "supportedVersions": SUPPORTED_VERSIONS })),
    )
}

pub(super) fn id_taken(id: &str) -> Failure {
    let message = format!("the client id {id:?} is another person's");
    Failure::protocol(SESSION_ALREADY_EXISTS, message, None)
}

fn snapshots(states: Vec<(String, Value)>, seq: u64) -> Value {
    states
        .into_iter()
        .map(|(channel, state)| snapshot(&channel, state, seq))
        .collect()
}

fn weight_of(batches: &[Arc<Batch>]) -> usize {
    batches.iter().map(|batch| batch.changes.weight()).sum()
}

fn replay_result(missed: &[Arc<Batch>], missing: &[String]) -> String {
    let actions: Vec<_> = missed
        .iter()
        .map(|batch| action_envelope(batch).to_string())
        .collect();
    let actions = actions.join(",");
    let missing = json!(missing);
    format!(r#"{{"type":"replay","actions":[{actions}],"missing":{missing}}}"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(offered: &str) -> Result<Option<String>> {
        let offered: Vec<_> = offered.split(' ').map(str::to_owned).collect();
        Ok(negotiate(&offered)?.map(|version| version.to_string()))
    }

    #[test]
    fn the_highest_version_in_common_is_chosen() {
        assert_eq!(
            choose("0.9.3 1.2.0 2.0.0 1.10.0").unwrap().unwrap(),
            "1.10.0"
        );
        assert_eq!(choose("0.9.0 0.10.0").unwrap().unwrap(), "0.10.0");
        assert_eq!(choose("0.9.3").unwrap().unwrap(), "0.9.3");
        assert_eq!(choose("0.8.0 2.0.0").unwrap(), None);
    }

    #[test]
    fn only_three_plain_numbers_make_a_version() {
        for offered in ["1.0.0 01.0.0", "1.0.0-rc", "1.0.0+build", "1.0"] {
            assert!(choose(offered).is_err(), "{offered}");
        }
    }
}
