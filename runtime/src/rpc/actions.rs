//! Renders a watch's batches and its state as the protocol has them.

use ahp_types::state::ResourceWatchState;
use alcove_core::resource::ChangeKind;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::watch::{Batch, Target};

/// Room for all of a notification but its changes.
const ENVELOPE_BYTES: usize = 256;

// The types of `ahp-types` would need an owned copy of every change, as a tree of JSON values.
// These borrow instead, since a batch can hold a hundred thousand.

#[derive(Serialize)]
struct Notification<'a> {
    jsonrpc: &'static str,
    method: &'static str,
    params: ActionEnvelope<'a>,
}

/// A batch as an action of its channel.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ActionEnvelope<'a> {
    channel: &'a str,
    server_seq: u64,
    action: Action<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "resourceWatch/changed")]
struct Action<'a> {
    changes: ChangeList<'a>,
}

#[derive(Serialize)]
struct ChangeList<'a> {
    #[serde(serialize_with = "serialize_items")]
    items: &'a Batch,
}

#[derive(Serialize)]
struct Item<'a> {
    uri: &'a str,
    r#type: ChangeKind,
}

fn serialize_items<S: Serializer>(batch: &&Batch, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(batch.changes.items().iter().map(|change| Item {
        uri: &change.uri,
        r#type: change.kind,
    }))
}

impl<'a> From<&'a Batch> for ActionEnvelope<'a> {
    fn from(batch: &'a Batch) -> Self {
        Self {
            channel: &batch.channel,
            server_seq: batch.seq,
            action: Action {
                changes: ChangeList { items: batch },
            },
        }
    }
}

/// Returns the whole message that delivers a batch.
pub(super) fn action_notification(batch: &Batch) -> Vec<u8> {
    let notification = Notification {
        jsonrpc: "2.0",
        method: "action",
        params: batch.into(),
    };
    let mut json = Vec::with_capacity(ENVELOPE_BYTES + batch.changes.weight());
    // Writing strings and numbers to a vector cannot fail.
    let _ = serde_json::to_writer(&mut json, &notification);
    json
}

/// Returns the state of a watch's channel.
pub(super) fn watch_state(target: &Target) -> Value {
    let list = |globs: &[String]| (!globs.is_empty()).then(|| json!({ "items": globs }));
    json!(ResourceWatchState {
        root: target.root.clone(),
        recursive: target.scope.recursive,
        includes: list(&target.globs.includes),
        excludes: list(&target.globs.excludes),
    })
}

/// Returns a channel's `state` as it stood at the sequence number `seq`.
pub(super) fn snapshot(channel: &str, state: Value, seq: u64) -> Value {
    json!({ "resource": channel, "state": state, "fromSeq": seq })
}
