//! Renders a watch's batches and its state as the protocol has them.

use std::fmt::{self, Display};

use ahp_types::state::ResourceWatchState;
use alcove_core::resource::Changed;
use serde_json::{Value, json};

use super::message::notification;
use crate::watch::{Batch, Changes, Target};

/// Returns the whole message that delivers a batch.
pub(super) fn action_notification(batch: &Batch) -> String {
    notification("action", action_envelope(batch))
}

/// Returns a batch as an action of its channel.
///
/// The types of `ahp-types` would need every change as a tree of JSON values, for each subscriber.
/// This only copies text that all the subscribers share.
pub(super) fn action_envelope(batch: &Batch) -> impl Display {
    // The host made the channel's name, so it needs no escaping.
    let Batch { channel, seq, .. } = batch;
    let items = items_json(&batch.changes);
    fmt::from_fn(move |f| {
        write!(f, r#"{{"channel":"{channel}","serverSeq":{seq},"action":"#)?;
        write!(f, r#"{{"type":"resourceWatch/changed","#)?;
        write!(f, r#""changes":{{"items":{items}}}}}}}"#)
    })
}

/// Returns the changes as a JSON array. The first call takes a while if they are many.
pub(super) fn items_json(changes: &Changes) -> &str {
    changes.rendered(render_items)
}

fn render_items(changes: &[Changed]) -> String {
    let items: Vec<_> = changes
        .iter()
        .map(|change| json!({ "uri": change.uri, "type": change.kind }).to_string())
        .collect();
    format!("[{}]", items.join(","))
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
