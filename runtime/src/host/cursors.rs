//! The cursors of listings that are filtered.
//!
//! A store's own cursor may be a hidden name, and even encrypted it would tell that name's length.
//! So the host keeps it, and the client gets a random id.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use alcove_core::resource::{Caller, Error, Result, Uri};
use parking_lot::Mutex;
use uuid::Uuid;

use super::gate::Ground;

/// What each of these cursors begins with. No name has a slash, so no name is taken for one.
const PREFIX: &str = "alcove/";

/// The most bytes of cursors that are kept for one person and their tokens, which is room for
/// some thousands. Past it the oldest are forgotten.
const MAX_BYTES: usize = 512 << 10;

/// The bytes that a cursor is taken to cost besides the store's own.
const OVERHEAD: usize = 128;

/// Where a filtered listing goes on.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    /// Which of the store's listings is under way.
    pub ground: Ground,
    pub store_cursor: Option<String>,
}

/// The positions that a host has given out.
#[derive(Default)]
pub(super) struct Cursors {
    hasher: RandomState,
    by_person: Mutex<HashMap<String, OfPerson>>,
}

#[derive(Default)]
struct OfPerson {
    /// The cursors of each token, oldest first. The person's own are under the empty id.
    by_token: HashMap<String, VecDeque<Cursor>>,
    bytes: usize,
}

struct Cursor {
    id: Uuid,
    folder_digest: u64,
    position: Position,
}

impl Cursors {
    /// Whether `cursor` has the form of one that [`Self::keep`] returns.
    pub fn recognizes(cursor: &str) -> bool {
        id_in(cursor).is_some()
    }

    /// Returns a cursor that stands for `position`, for this caller and folder alone.
    pub fn keep(&self, caller: &Caller, folder: &Uri, position: Position) -> String {
        let id = Uuid::new_v4();
        let cursor = Cursor {
            id,
            folder_digest: self.hasher.hash_one(folder),
            position,
        };

        let mut by_person = self.by_person.lock();
        let of_person = by_person.entry(caller.fairness_key().to_owned());
        of_person.or_default().add(token_id(caller), cursor);
        format!("{PREFIX}{id}")
    }

    /// Returns the position that `cursor` stands for. It can be asked for again.
    pub fn find(&self, caller: &Caller, folder: &Uri, cursor: &str) -> Result<Position> {
        let id = id_in(cursor).ok_or_else(unknown_cursor)?;
        let folder_digest = self.hasher.hash_one(folder);

        let by_person = self.by_person.lock();
        let of_person = by_person.get(caller.fairness_key());
        let of_token = of_person.and_then(|it| it.by_token.get(token_id(caller)));
        let mut newest_first = of_token.into_iter().flatten().rev();
        match newest_first.find(|it| it.id == id && it.folder_digest == folder_digest) {
            Some(cursor) => Ok(cursor.position.clone()),
            None => Err(unknown_cursor()),
        }
    }
}

impl OfPerson {
    fn add(&mut self, token_id: &str, cursor: Cursor) {
        self.bytes += cursor.weight();
        let of_token = self.by_token.entry(token_id.to_owned()).or_default();
        of_token.push_back(cursor);

        // The token with the most gives way, so that an agent cannot end its maker's listings.
        while self.bytes > MAX_BYTES
            && let Some(fullest) = self.by_token.values_mut().max_by_key(|it| it.len())
            && let Some(oldest) = fullest.pop_front()
        {
            self.bytes -= oldest.weight();
            self.by_token.retain(|_, cursors| !cursors.is_empty());
        }
    }
}

impl Cursor {
    fn weight(&self) -> usize {
        OVERHEAD + self.position.store_cursor.as_ref().map_or(0, String::len)
    }
}

pub(super) fn unknown_cursor() -> Error {
    Error::invalid("that cursor is not one that this listing gave, or is too old: list it afresh")
}

fn id_in(cursor: &str) -> Option<Uuid> {
    cursor.strip_prefix(PREFIX)?.parse().ok()
}

fn token_id(caller: &Caller) -> &str {
    caller.token().map_or("", |token| &token.id)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use alcove_core::access::{Narrowing, TokenScope};

    use super::*;

    fn agent() -> Caller {
        Caller::operator().with_token(Arc::new(TokenScope {
            id: "1".into(),
            name: "agent".into(),
            narrowing: Narrowing::default(),
            parent: None,
        }))
    }

    fn folder() -> Uri {
        Uri::parse("mem:///a").unwrap()
    }

    fn position() -> Position {
        Position {
            ground: Ground::Grants,
            store_cursor: Some("x".repeat(1024)),
        }
    }

    #[test]
    fn a_cursor_works_only_for_its_own_caller_and_folder() {
        let cursors = Cursors::default();
        let cursor = cursors.keep(&agent(), &folder(), position());
        let other_folder = Uri::parse("mem:///b").unwrap();

        let found = cursors.find(&agent(), &folder(), &cursor);
        assert_eq!(found.unwrap(), position());
        assert!(cursors.find(&agent(), &other_folder, &cursor).is_err());
        let by_maker = cursors.find(&Caller::operator(), &folder(), &cursor);
        assert!(by_maker.is_err());
    }

    #[test]
    fn a_busy_token_loses_its_own_oldest_cursors_and_not_its_makers() {
        let cursors = Cursors::default();
        let maker = Caller::operator();
        let makers = cursors.keep(&maker, &folder(), position());
        let first = cursors.keep(&agent(), &folder(), position());
        for _ in 0..MAX_BYTES / 1024 {
            cursors.keep(&agent(), &folder(), position());
        }

        assert!(cursors.find(&agent(), &folder(), &first).is_err());
        assert!(cursors.find(&maker, &folder(), &makers).is_ok());
    }
}
