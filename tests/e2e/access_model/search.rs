//! What must hold of a search: it shows all that listings and reads would, and nothing else.

use std::path::Path;

use super::generate::unique_words;
use super::model::{LastLink, Reach, Route};
use super::safety::words_in_reach;
use super::{Check, Run, ensure};
use crate::gate::store::{Node, members};
use crate::support::*;

impl Run<'_> {
    /// Searches below `root`, which the caller has just listed, for every name and every line.
    pub async fn check_search(&mut self, root: &Path) -> Check {
        let uri = self.store.uri(root);
        let mut told = String::new();
        for query in [name_query(&uri), text_query("", &uri)] {
            told += &format!("{:?}", self.client.search(query).await);
        }
        self.story.push(format!("a search of {root:?}: {told}"));

        let tree = &self.snapshot.tree;
        let mut known = words_in_reach(&self.model, tree);
        known.extend(unique_words(&uri));
        for word in unique_words(&told) {
            ensure!(known.contains(&word), "a search gave away {word}");
        }

        if Route::of(root, tree, LastLink::Follow).end != root {
            return Ok(());
        }
        for (path, node) in members(tree, root) {
            let mut folders = path.ancestors().take_while(|it| it.starts_with(root));
            if let Node::File(content) = node
                && self.model.allows("get", path)
                && self.model.allows("list", path)
                && folders.all(|it| self.model.reach("list", it) != Reach::None)
            {
                let mut words = unique_words(content).into_iter();
                let is_found = words.all(|word| told.contains(&word));
                ensure!(is_found, "a search missed {path:?}");
            }
        }
        Ok(())
    }
}
