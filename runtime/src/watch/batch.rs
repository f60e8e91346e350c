//! From a store's changes to what a subscriber is sent.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Target;
use alcove_core::resource::{Change, ChangeKind, Uri};

/// A larger batch is sent as its root, updated.
const MAX_ITEMS_BYTES: usize = 8 << 20;

pub(crate) struct Batch {
    pub channel: Arc<str>,
    pub seq: u64,
    /// A JSON array of `{uri, type}`.
    pub items: String,
    /// The same for the root alone.
    pub(super) rescan: Arc<str>,
}

impl Batch {
    pub fn envelope(&self) -> String {
        let Self {
            channel,
            seq,
            items,
            ..
        } = self;
        format!(
            r#"{{"channel":"{channel}","serverSeq":{seq},"action":{{"type":"resourceWatch/changed","changes":{{"items":{items}}}}}}}"#
        )
    }

    /// What stands in for this batch when it cannot be delivered.
    pub fn as_rescan(&self) -> Self {
        Self {
            channel: self.channel.clone(),
            seq: self.seq,
            items: self.rescan.to_string(),
            rescan: self.rescan.clone(),
        }
    }
}

pub(super) fn rescan_items(target: &Target) -> String {
    json!([{ "uri": target.root, "type": ChangeKind::Updated }]).to_string()
}

/// The items of each batch that these changes make. Blocks if they are many.
pub(super) fn render(target: &Target, changes: Vec<Change>) -> Vec<String> {
    let filter = &target.scope.filter;
    let kept = changes.into_iter().filter_map(|change| {
        let way = target.scope.relative_path(&change.uri)?;
        let wanted = way.is_empty()
            || (!filter.excludes(&way) && (change.covers_tree || filter.includes(&way)));
        wanted.then(|| (spell(target, &change.uri, &way), change.kind))
    });
    let items = |batch: Vec<(String, ChangeKind)>| {
        let items: Vec<_> = batch
            .into_iter()
            .map(|(uri, kind)| format!(r#"{{"uri":{},"type":{}}}"#, Value::from(uri), json!(kind)))
            .collect();
        Some(format!("[{}]", items.join(",")))
            .filter(|items| items.len() <= MAX_ITEMS_BYTES)
            .unwrap_or_else(|| rescan_items(target))
    };
    coalesce(kept).into_iter().map(items).collect()
}

/// Under the root as the client wrote it.
fn spell(target: &Target, uri: &Uri, way: &[u8]) -> String {
    let root = target.root.split('?').next().unwrap_or_default();
    if way.is_empty() {
        target.root.clone()
    } else if target.scope.root.is_root() && (uri.scheme() != "file" || !root.starts_with('/')) {
        // Only the store knows whether a child of the root is an authority or a segment.
        format!(
            "{}{}",
            &root[..uri.scheme().len()],
            &uri.to_string()[uri.scheme().len()..]
        )
    } else {
        format!("{}/{}", root.trim_end_matches('/'), Uri::encode_path(way))
    }
}

/// One entry a path, at the place of its last change. A path that comes back after it was deleted
/// starts a new batch, since no one entry says that what was under it is gone.
fn coalesce(changes: impl Iterator<Item = (String, ChangeKind)>) -> Vec<Vec<(String, ChangeKind)>> {
    let mut batches = vec![HashMap::<String, (usize, ChangeKind)>::new()];
    for (place, (uri, kind)) in changes.enumerate() {
        let entry = match (batches.last().and_then(|batch| batch.get(&uri)), kind) {
            (Some((_, ChangeKind::Deleted)), ChangeKind::Added | ChangeKind::Updated) => {
                batches.push(HashMap::new());
                (place, kind)
            }
            (Some(&(first, ChangeKind::Added)), ChangeKind::Updated) => (first, ChangeKind::Added),
            _ => (place, kind),
        };
        batches.last_mut().map(|batch| batch.insert(uri, entry));
    }
    let in_order = |batch: HashMap<_, (usize, _)>| {
        let mut entries: Vec<_> = batch.into_iter().collect();
        entries.sort_unstable_by_key(|(_, (place, _))| *place);
        entries
            .into_iter()
            .map(|(uri, (_, kind))| (uri, kind))
            .collect()
    };
    batches
        .into_iter()
        .filter(|batch| !batch.is_empty())
        .map(in_order)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::ChangeKind::{Added, Deleted, Updated};
    use super::*;

    #[test]
    fn a_path_has_one_entry_in_a_batch() {
        for (given, wanted) in [
            (vec![Added, Updated, Updated], vec![Added]),
            (vec![Updated, Deleted], vec![Deleted]),
            (vec![Added, Deleted], vec![Deleted]),
            (vec![Deleted, Added, Updated], vec![Deleted, Added]),
            (vec![], vec![]),
        ] {
            let batches = coalesce(given.into_iter().map(|kind| ("a".to_owned(), kind)));
            assert_eq!(
                batches,
                wanted
                    .into_iter()
                    .map(|kind| vec![("a".to_owned(), kind)])
                    .collect::<Vec<_>>()
            );
        }
    }
}
