//! What must hold after any call on any way in: it told and changed nothing out of reach.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::generate::unique_words;
use super::model::{Model, Reach};
use super::{Check, Step, ensure};
use crate::gate::action::{Outcome, SET_TIME_MS, Verb};
use crate::gate::store::{Node, Tree};

impl Step<'_> {
    pub fn check_safety(&self) -> Check {
        let known = self.known_words();
        self.check_answer(&known)?;
        self.check_nothing_was_uncovered(&known)?;
        self.check_changes()
    }

    /// Returns the unique words that the caller could learn before the call, or sent in it.
    fn known_words(&self) -> BTreeSet<String> {
        let mut known = words_in_reach(self.model, &self.before.tree);
        known.extend(unique_words(&format!("{:?}", self.action)));
        // A call may make what a link in reach leads to.
        for path in self.after.tree.keys() {
            if !self.before.tree.contains_key(path) && self.routes_lead_through(path) {
                known.extend(unique_words(path.to_str().unwrap()));
            }
        }
        known
    }

    fn routes_lead_through(&self, path: &Path) -> bool {
        let mut routes = self.routes().into_iter();
        self.model.knows_of(path) && routes.any(|route| route.end.starts_with(path))
    }

    fn check_answer(&self, known: &BTreeSet<String>) -> Check {
        let mut told = self.answer.text.clone();
        for cursor in &self.answer.cursors {
            told += &decodings(cursor);
        }
        for word in unique_words(&told) {
            ensure!(known.contains(&word), "it gave away {word}");
        }
        Ok(())
    }

    /// Checks that no name or content has come into reach, as by a move or a copy of its parent.
    fn check_nothing_was_uncovered(&self, known: &BTreeSet<String>) -> Check {
        for (path, node) in &self.after.tree {
            let mut words = Vec::new();
            if self.model.allows("list", path) {
                words.extend(unique_words(path.to_str().unwrap()));
            }
            if let Node::File(content) = node
                && self.model.allows("get", path)
            {
                words.extend(unique_words(content));
            }
            for word in words {
                ensure!(known.contains(&word), "it put {word} in reach at {path:?}");
            }
        }
        Ok(())
    }

    fn check_changes(&self) -> Check {
        let paths = self.before.tree.keys().chain(self.after.tree.keys());
        for path in paths.filter(|path| self.has_changed(path)) {
            let is_refused = self.answer.outcome == Outcome::Denied;
            ensure!(!is_refused, "it was denied, and yet changed {path:?}");
            ensure!(!self.action.verb.is_read(), "a read changed {path:?}");

            let new = self.after.tree.get(path);
            let is_allowed = match new {
                Some(node) => self.may_place(path, node),
                None => self.may_remove(path),
            };
            ensure!(is_allowed, "it changed {path:?} to {new:?}");
        }
        Ok(())
    }

    fn has_changed(&self, path: &Path) -> bool {
        let node = self.after.tree.get(path);
        let time = self.after.times.get(path);
        // A folder's time also changes with its members.
        let is_own_time = node != Some(&Node::Folder) || time == Some(&SET_TIME_MS);
        node != self.before.tree.get(path) || (is_own_time && time != self.before.times.get(path))
    }

    fn may_place(&self, path: &Path, node: &Node) -> bool {
        let verb = &self.action.verb;
        let reach = self.model.reach(verb.operation(), path);
        if verb.destination().is_some() && reach == Reach::Allowed {
            return !self.model.denies("put", path);
        }

        let is_new_folder = *node == Node::Folder && !self.before.tree.contains_key(path);
        let makes_parents = matches!(verb, Verb::Mkdir | Verb::Write(_) | Verb::Append(_));
        reach == Reach::Allowed || (reach == Reach::WayDown && is_new_folder && makes_parents)
    }

    fn may_remove(&self, path: &Path) -> bool {
        self.model.allows(self.action.verb.operation(), path) && !self.model.denies("delete", path)
    }
}

/// Returns the unique words of the names and the contents that the rules leave in reach.
pub fn words_in_reach(model: &Model, tree: &Tree) -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    let ways_down = model.roots().into_iter().flat_map(Path::ancestors);
    for path in tree.keys().map(PathBuf::as_path).chain(ways_down) {
        if model.knows_of(path) {
            words.extend(unique_words(path.to_str().unwrap()));
        }
    }
    for (path, node) in tree {
        if let Node::File(content) = node
            && model.allows("get", path)
        {
            words.extend(unique_words(content));
        }
    }
    words
}

/// Returns a cursor, followed by what its parts are if they are read as hex or as base64.
fn decodings(cursor: &str) -> String {
    let mut text = cursor.to_owned();
    for part in cursor.split([':', '.', ',', '=']) {
        let decoded = [
            hex::decode(part).ok(),
            STANDARD_NO_PAD.decode(part).ok(),
            URL_SAFE_NO_PAD.decode(part).ok(),
        ];
        for bytes in decoded.into_iter().flatten() {
            text += &String::from_utf8_lossy(&bytes);
        }
    }
    text
}
