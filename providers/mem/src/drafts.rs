//! The content of uploads that are under way.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use alcove_guest::{Caller, Error, Result};

use crate::blob::Blob;

/// The drafts of all people. Each can be reached only by whoever began it.
pub struct Drafts {
    by_key: BTreeMap<Key, Blob>,
    last_id: u64,
}

impl Default for Drafts {
    fn default() -> Self {
        // An upload can outlast the instance that began it, and must not find another's draft.
        Self {
            by_key: BTreeMap::new(),
            last_id: RandomState::new().hash_one(()),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// The person who began the draft, or `None` for the operator.
    owner: Option<String>,
    id: String,
}

impl Key {
    fn new(caller: &Caller, id: &str) -> Self {
        Self {
            owner: caller.person(),
            id: id.to_owned(),
        }
    }
}

impl Drafts {
    /// Begins an empty draft, and returns its id.
    pub fn begin(&mut self, caller: &Caller) -> String {
        self.last_id = self.last_id.wrapping_add(1);
        let id = self.last_id.to_string();
        self.by_key.insert(Key::new(caller, &id), Blob::default());
        id
    }

    pub fn find(&mut self, caller: &Caller, id: &str) -> Result<&mut Blob> {
        let draft = self.by_key.get_mut(&Key::new(caller, id));
        draft.ok_or_else(no_such_draft)
    }

    /// Removes a draft, and returns its content.
    pub fn take(&mut self, caller: &Caller, id: &str) -> Result<Blob> {
        let draft = self.by_key.remove(&Key::new(caller, id));
        draft.ok_or_else(no_such_draft)
    }
}

fn no_such_draft() -> Error {
    Error::other("the upload is not under way: it has ended, or the scratch tree was restarted")
}
