//! Turns a store's changes into what a subscriber is given.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use alcove_core::resource::{Change, ChangeKind, Changed, Uri};

use super::Target;

/// A heavier batch is replaced by one that reports the root as updated.
const MAX_WEIGHT: usize = 8 << 20;

/// What each change weighs besides its URI: about what it takes to hold or to send.
const CHANGE_WEIGHT: usize = 28;

/// Changes that are delivered together, under one sequence number.
pub(crate) struct Batch {
    pub channel: Arc<str>,
    pub seq: u64,
    pub changes: Changes,
    /// The watch's root as its maker wrote it.
    pub(super) root: Arc<str>,
}

impl Batch {
    /// Returns what stands in for this batch when it cannot be delivered.
    pub fn as_rescan(&self) -> Self {
        Self {
            channel: self.channel.clone(),
            seq: self.seq,
            changes: Changes::rescan(&self.root),
            root: self.root.clone(),
        }
    }
}

/// The changes of one batch, with their weight, which is costly to work out for many.
pub(crate) struct Changes {
    items: Vec<Changed>,
    weight: usize,
    rendered: OnceLock<String>,
}

impl Changes {
    fn new(items: Vec<Changed>) -> Self {
        let weight = items.iter().map(weight_of).sum();
        Self {
            items,
            weight,
            rendered: OnceLock::new(),
        }
    }

    /// Reports the root as updated, which tells a reader to look again.
    pub(super) fn rescan(root: &str) -> Self {
        Self::new(vec![Changed::new(root.to_owned(), ChangeKind::Updated)])
    }

    pub fn items(&self) -> &[Changed] {
        &self.items
    }

    /// Returns the text that `render` makes of them. It is made once, however many subscribers ask.
    pub fn rendered(&self, render: fn(&[Changed]) -> String) -> &str {
        self.rendered.get_or_init(|| render(&self.items))
    }

    /// Returns roughly how many bytes it takes to hold or to send them.
    pub fn weight(&self) -> usize {
        self.weight
    }
}

/// A client may spell a root with characters that a way in must escape. Each of those counts as
/// its longest escape, so that the bound on weight also bounds what is sent.
fn weight_of(change: &Changed) -> usize {
    let needs_escape = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\');
    let escapes = change.uri.bytes().filter(needs_escape).count();
    CHANGE_WEIGHT + change.uri.len() + 5 * escapes
}

/// Filters, spells and coalesces a feed's changes. It takes a while if they are many.
pub(super) fn prepare(target: &Target, changes: Vec<Change>) -> Vec<Changes> {
    let wanted = changes
        .iter()
        .filter_map(|change| as_reported(target, change));

    let mut batches = Vec::new();
    for items in coalesce(wanted) {
        let batch = Changes::new(items);
        if batch.weight <= MAX_WEIGHT {
            batches.push(batch);
        } else {
            batches.push(Changes::rescan(&target.root));
        }
    }
    batches
}

/// Returns `None` if the change is outside the watch, or its globs leave the change out.
fn as_reported(target: &Target, change: &Change) -> Option<Changed> {
    let relative_path = target.scope.relative_path(&change.uri)?;
    if relative_path.is_empty() {
        return Some(Changed::new(target.root.clone(), change.kind));
    }

    let filter = &target.scope.filter;
    let is_included = change.covers_tree || filter.includes(&relative_path);
    if !is_included || filter.excludes(&relative_path) {
        return None;
    }
    let uri = spell(target, &change.uri, &relative_path);
    Some(Changed::new(uri, change.kind))
}

/// Spells a URI below the root in the way that the client wrote the root, since a client compares
/// URIs as text.
fn spell(target: &Target, uri: &Uri, relative_path: &[u8]) -> String {
    let root = target.root.split('?').next().unwrap_or_default();
    let is_plain_path = uri.scheme() == "file" && root.starts_with('/');

    if target.scope.root.is_root() && !is_plain_path {
        // Only the store knows whether a child of the root is an authority or a segment.
        let scheme_end = uri.scheme().len();
        return format!("{}{}", &root[..scheme_end], &uri.to_string()[scheme_end..]);
    }
    let root = root.trim_end_matches('/');
    format!("{root}/{}", Uri::encode_path(relative_path))
}

/// What a batch says of one path so far.
#[derive(Clone, Copy)]
struct Entry {
    /// Its position among all the changes, by which the batch is sorted.
    position: usize,
    kind: ChangeKind,
}

/// Leaves one entry for each path, at the position of its last change.
///
/// A path that comes back after it was deleted starts a new batch, since no single entry could say
/// that what was under it is gone.
fn coalesce(changes: impl Iterator<Item = Changed>) -> Vec<Vec<Changed>> {
    let mut batches = Vec::new();
    let mut entries = HashMap::<String, Entry>::new();

    for (position, Changed { uri, kind, .. }) in changes.enumerate() {
        match (entries.get(&uri).map(|entry| entry.kind), kind) {
            // To its reader the path is still new.
            (Some(ChangeKind::Added), ChangeKind::Updated) => continue,
            (Some(ChangeKind::Deleted), ChangeKind::Added | ChangeKind::Updated) => {
                batches.push(in_order(std::mem::take(&mut entries)));
            }
            _ => {}
        }
        entries.insert(uri, Entry { position, kind });
    }

    if !entries.is_empty() {
        batches.push(in_order(entries));
    }
    batches
}

fn in_order(entries: HashMap<String, Entry>) -> Vec<Changed> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_unstable_by_key(|(_, entry)| entry.position);
    entries
        .into_iter()
        .map(|(uri, entry)| Changed::new(uri, entry.kind))
        .collect()
}

#[cfg(test)]
mod tests {
    use alcove_core::resource::ChangeKind::{Added, Deleted, Updated};

    use super::*;

    #[test]
    fn a_path_has_one_entry_in_a_batch() {
        let change = |kind| Changed::new("a".to_owned(), kind);
        for (given, wanted) in [
            (vec![Added, Updated, Updated], vec![Added]),
            (vec![Updated, Deleted], vec![Deleted]),
            (vec![Added, Deleted], vec![Deleted]),
            (vec![Deleted, Added, Updated], vec![Deleted, Added]),
            (vec![], vec![]),
        ] {
            let wanted: Vec<_> = wanted.into_iter().map(|kind| vec![change(kind)]).collect();
            assert_eq!(coalesce(given.into_iter().map(change)), wanted);
        }
    }
}
