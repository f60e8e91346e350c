//! The trait through which a type of record gives its rules to [`Records`](super::Records).

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::claims;
use crate::{Caller, Description, Error, Result};

/// The longest id that is accepted by default. An id becomes part of a file's name.
const MAX_ID_BYTES: usize = 128;

/// One type of record.
///
/// Deserializing is a record's first validation: a write that does not deserialize fails as
/// "invalid". The `id` is kept beside the record, so the type needs no field for it.
pub trait Record: Serialize + DeserializeOwned {
    /// Whether the id of a deleted record can never be used again. By default it can be.
    const RETIRES_IDS: bool = false;

    /// Returns the scheme's title, and its manifest if it has one.
    fn describe() -> Description;

    /// Checks that `id` may name a record.
    ///
    /// By default an id is 1 to 128 bytes of letters, digits, `-`, `_` and `.`, and does not start
    /// with a dot. Any other fails as "invalid".
    fn check_id(id: &str) -> Result<()> {
        let has_valid_characters = id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        let has_valid_length = (1..=MAX_ID_BYTES).contains(&id.len());
        if !has_valid_characters || !has_valid_length || id.starts_with('.') {
            return Err(Error::invalid(format!(
                "{id:?} is not an id: use up to {MAX_ID_BYTES} letters, digits, -, _ and ."
            )));
        }
        Ok(())
    }

    /// Checks the record, and fills in what is missing, just before it is stored.
    ///
    /// An error refuses the write, and the default accepts every record. If another writer comes
    /// first, the write is tried again and this is called again.
    fn before_save(&mut self, _save: &Save<Self>) -> Result<()> {
        Ok(())
    }

    /// Checks a delete that the caller's grant allows. An error refuses it, and the default accepts
    /// every delete.
    fn before_delete(&self, _caller: &Caller) -> Result<()> {
        Ok(())
    }

    /// Returns whether `reader` may see this record without the scheme's grant. By default nobody
    /// may.
    ///
    /// Export `Authorize` for this to take effect. The root is then open to everyone, and lists
    /// only the records that the reader may see.
    fn opens_to(&self, _reader: &Caller) -> bool {
        false
    }
}

/// A write that is about to be stored.
#[non_exhaustive]
pub struct Save<'a, R> {
    /// The record's id.
    pub id: &'a str,
    /// Whoever made the write.
    pub caller: &'a Caller<'a>,
    /// The record as it is stored, or `None` if the write creates it.
    pub old: Option<R>,
}

impl<R: Record> Save<'_, R> {
    /// Reserves `value` for this record for as long as the record exists. Returns false if another
    /// record holds it. Of two records that race for a value, one wins.
    ///
    /// Call this after every other check. After a failed save the value stays reserved for a
    /// minute, and for as long as a later record with that id exists.
    pub fn claim(&self, value: &str) -> Result<bool> {
        claims::claim(value, self.id)
    }
}
