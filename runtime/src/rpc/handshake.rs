//! `initialize`, `reconnect` and `authenticate`.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tungstenite::protocol::frame::coding::CloseCode;

use super::ROOT_CHANNEL;
use super::connection::{Connection, Responder};
use super::message::{Failure, Message, NO_VERSION, TAKEN, answer, notification};
use super::params::{is_root_channel, require_root_channel};
use super::subscriptions::snapshot;
use crate::watch::Ticket;
use alcove_core::resource::{Error, Result, Uri};
use alcove_storage::access::Who;

const MAX_CLIENT_ID: usize = 256;
/// A longer replay gives way to snapshots.
const MAX_REPLAY: usize = 1 << 20;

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Authenticate {
    channel: Option<String>,
    resource: String,
    token: String,
    expires_in: Option<NonZeroU64>,
}

/// The highest of the offered versions that is 1.x, 0.10.x or 0.9.x.
fn negotiate(offered: &[String]) -> Result<Option<&String>> {
    let number = |part: &str| {
        part.parse::<u64>()
            .ok()
            .filter(|number| number.to_string() == part)
    };
    let parse = |text: &str| {
        <[u64; 3]>::try_from(text.split('.').map(number).collect::<Option<Vec<_>>>()?).ok()
    };
    let parsed = offered.iter().map(|text| {
        Ok((
            parse(text).ok_or_else(|| {
                Error::invalid(format!("{text:?} is not a version such as 1.0.0"))
            })?,
            text,
        ))
    });
    let parsed = parsed.collect::<Result<Vec<_>>>()?;
    Ok(parsed
        .into_iter()
        .filter(|(version, _)| matches!(version, [1, ..] | [0, 9 | 10, _]))
        .max()
        .map(|(_, text)| text))
}

/// The channels that a handshake asked for.
#[derive(Default)]
struct Asked {
    states: Vec<(String, Value)>,
    tickets: Vec<Ticket>,
    missing: Vec<String>,
}

fn snapshots(states: Vec<(String, Value)>, seq: u64) -> Value {
    states
        .into_iter()
        .map(|(channel, state)| snapshot(&channel, state, seq))
        .collect()
}

fn taken(id: &str) -> Failure {
    Failure::coded(
        TAKEN,
        format_args!("the client id {id:?} is another person's"),
        None,
    )
}

impl Connection {
    pub async fn initialize(
        self: &Arc<Self>,
        owed: Responder,
        message: &Message,
    ) -> Option<CloseCode> {
        let agreed = message.params().and_then(|params: Initialize| {
            Ok((negotiate(&params.protocol_versions)?.cloned(), params))
        });
        let (version, params) = match agreed {
            Ok((Some(version), params)) => (version, params),
            Ok((None, _)) => {
                let supported = json!({ "supportedVersions": ["^1.0.0", "^0.10.0", "^0.9.0"] });
                owed.settle(Err(Failure::coded(
                    NO_VERSION,
                    "no protocol version in common",
                    Some(supported),
                )));
                return Some(CloseCode::Protocol);
            }
            Err(error) => {
                owed.settle(Err(error.into()));
                return None;
            }
        };
        if let Err(failure) = self.enter(
            params.client_id.unwrap_or_else(|| "anonymous".to_owned()),
            false,
        ) {
            owed.settle(Err(failure));
            return None;
        }
        let connection = self.clone();
        self.start(async move {
            let (host, asked) = (
                connection.host(),
                connection
                    .ask_for(params.initial_subscriptions.unwrap_or_default())
                    .await,
            );
            let mut result = json!({
                "protocolVersion": version,
                "serverInfo": { "name": "alcove", "version": env!("CARGO_PKG_VERSION") },
                "_meta": host.advertisement(&connection.who()),
            });
            if let Some(directory) = host.0.paths.first() {
                (
                    result["defaultDirectory"],
                    result["completionTriggerCharacters"],
                ) = (Uri::of_file(directory).to_string().into(), json!(["@"]));
            }
            connection.join(asked.tickets, None, |joined| {
                (result["serverSeq"], result["snapshots"]) =
                    (joined.seq.into(), snapshots(asked.states, joined.seq));
                owed.settle(Ok(result));
                false
            });
        })
        .await;
        None
    }

    pub async fn reconnect(self: &Arc<Self>, owed: Responder, message: &Message) {
        let resumed = message.params().and_then(|params: Reconnect| {
            require_root_channel(params.channel.as_deref())?;
            let is_theirs = self.server.clients.knows(&params.client_id)
                && self.enter(params.client_id.clone(), true).is_ok();
            is_theirs.then_some(params).ok_or_else(|| {
                Error::not_found("this host does not know that client: send initialize")
            })
        });
        let params = match resumed {
            Ok(params) => params,
            Err(error) => return owed.settle(Err(error.into())),
        };
        let connection = self.clone();
        self.start(async move {
            let Asked {
                states,
                tickets,
                missing,
            } = connection.ask_for(params.subscriptions).await;
            connection.join(tickets, Some(params.last_seen_server_seq), |joined| {
                let missed = joined.missed.filter(|missed| {
                    missed.iter().map(|batch| batch.items.len()).sum::<usize>() <= MAX_REPLAY
                });
                let result = match &missed {
                    Some(missed) => {
                        let actions: Vec<_> = missed.iter().map(|batch| batch.envelope()).collect();
                        format!(
                            r#"{{"type":"replay","actions":[{}],"missing":{}}}"#,
                            actions.join(","),
                            json!(missing)
                        )
                    }
                    None => {
                        json!({ "type": "snapshot", "snapshots": snapshots(states, joined.seq) })
                            .to_string()
                    }
                };
                connection.outbox.send(&answer(&owed.id, result));
                missed.is_some()
            });
        })
        .await;
    }

    fn enter(self: &Arc<Self>, id: String, resumes: bool) -> Result<(), Failure> {
        if id.len() > MAX_CLIENT_ID {
            return Err(Error::invalid(format!(
                "a client id may be {MAX_CLIENT_ID} bytes long at most"
            ))
            .into());
        }
        if !self.server.clients.claim(&id, &self.who()) {
            return Err(taken(&id));
        }
        self.server
            .clients
            .join(self.client_id.get_or_init(|| id), self, resumes);
        Ok(())
    }

    async fn ask_for(&self, channels: Vec<String>) -> Asked {
        let (mut asked, mut seen) = (Asked::default(), std::collections::HashSet::new());
        for channel in channels
            .into_iter()
            .filter(|channel| seen.insert(channel.clone()))
        {
            tokio::task::consume_budget().await;
            if is_root_channel(&channel) {
                asked.states.push((channel, self.root_state()));
            } else if let Ok(ticket) = self.ticket(&channel).await {
                asked.states.push((channel, ticket.state()));
                asked.tickets.push(ticket);
            } else {
                asked.missing.push(channel);
            }
        }
        asked
    }

    pub fn resource_record(&self) -> Value {
        json!({ "resource": self.resource, "resource_name": "users", "required": true })
    }

    pub async fn authenticate(self: &Arc<Self>, message: &Message) -> Result<Value, Failure> {
        let Authenticate {
            channel,
            resource,
            token,
            expires_in,
        } = message.params()?;
        require_root_channel(channel.as_deref())?;
        if !self.host().has_users()
            || resource.trim_end_matches('/') != self.resource.trim_end_matches('/')
        {
            return Err(Error::invalid(format!(
                "this host has no protected resource {resource:?}"
            ))
            .into());
        }
        if self.who() == Who::Operator {
            return Ok(json!({}));
        }
        let who = if token.is_empty() {
            Some(Who::Nobody)
        } else {
            self.host().identify(&token).await
        };
        let unknown = Error::sign_in("that token is nobody's");
        let who = who.ok_or(unknown).inspect_err(|error| {
            self.host().audit(
                &Who::Nobody,
                "authenticate",
                false,
                &"",
                error.kind().code(),
            )
        })?;
        if let Some(id) = self
            .client_id
            .get()
            .filter(|id| !self.server.clients.claim(id, &who))
        {
            return Err(taken(id));
        }
        let connection = self.clone();
        let expiry = expires_in.filter(|_| who != Who::Nobody).map(|seconds| async move {
            tokio::time::sleep(Duration::from_secs(seconds.get())).await;
            let params =
                json!({ "channel": ROOT_CHANNEL, "resource": connection.resource_record(), "reason": "expired" });
            connection.assume(Who::Nobody, None);
            connection.outbox.send(&notification("auth/required", &params.to_string()));
        });
        self.assume(
            who,
            expiry.map(|expiry| AbortOnDropHandle::new(tokio::spawn(expiry))),
        );
        Ok(json!({}))
    }

    /// Subscriptions were admitted for whoever they were before.
    fn assume(&self, who: Who, expiry: Option<AbortOnDropHandle<()>>) {
        self.budget.set_payer(&who);
        let (before, _) = std::mem::replace(&mut *self.identity.lock(), (who.clone(), expiry));
        if before != who {
            self.subscriptions.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_highest_version_in_common_is_chosen() {
        let choose = |offered: &str| {
            super::negotiate(&offered.split(' ').map(str::to_owned).collect::<Vec<_>>())
                .map(|chosen| chosen.cloned())
        };
        assert_eq!(
            choose("0.9.3 1.2.0 2.0.0 1.10.0").unwrap().unwrap(),
            "1.10.0"
        );
        assert_eq!(choose("0.9.0 0.10.0").unwrap().unwrap(), "0.10.0");
        assert_eq!(choose("0.8.0 2.0.0").unwrap(), None);
        assert!(choose("1.0.0 01.0.0").is_err() && choose("1.0.0-rc").is_err());
    }
}
