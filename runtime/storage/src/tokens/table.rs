//! All the tokens at one moment, arranged for the look-ups that calls make.

use std::collections::HashMap;
use std::sync::Arc;

use alcove_core::resource::{Error, Result};

use super::{Record, Token};
use crate::access::TokenHash;

/// What one maker's tokens may take, with all that those have made. Each is held in memory, and
/// each change rewrites the whole file.
const PER_MAKER: Share = Share {
    tokens: 2048,
    bytes: 16 << 20,
};

/// The part of that which tokens may fill, so that an agent cannot keep its maker from making one.
const MADE_BY_TOKENS: Share = Share {
    tokens: PER_MAKER.tokens / 2,
    bytes: PER_MAKER.bytes / 2,
};

/// A number of tokens, and the memory that their roots and globs take.
#[derive(Clone, Copy, Default)]
struct Share {
    tokens: usize,
    bytes: usize,
}

#[derive(Clone, Default)]
pub(super) struct Table {
    /// They are in the order of their making, so each comes after its parent.
    tokens: Vec<Arc<Token>>,
    by_id: HashMap<String, Arc<Token>>,
    by_hash: HashMap<TokenHash, Arc<Token>>,
}

impl Table {
    /// Returns the table of a file's records. A token that `known` has is shared and not compiled
    /// again, so that its holders keep it.
    pub fn of_records(records: Vec<Record>, known: &Self) -> Result<Self> {
        let mut table = Self::default();
        for record in records {
            let id = record.id.clone();
            let added = table.add_record(record, known);
            added.map_err(|error| error.context(format_args!("the token {id:?}")))?;
        }
        Ok(table)
    }

    fn add_record(&mut self, record: Record, known: &Self) -> Result<()> {
        let parent = match &record.parent {
            Some(id) => match self.by_id(id) {
                Some(parent) => Some(parent),
                // To take a token out of the file by hand revokes it, with all that it made.
                None => return Ok(()),
            },
            None => None,
        };

        let is_parent_known = parent.is_none_or(|parent| known.holds(parent));
        let token = match known.by_id(&record.id) {
            Some(token) if is_parent_known && *token.record() == record => token.clone(),
            _ => Arc::new(Token::new(record, parent.map(Arc::as_ref))?),
        };
        self.insert(token)
    }

    /// Adds a token whose parent, if it has one, is in the table.
    pub fn insert(&mut self, token: Arc<Token>) -> Result<()> {
        let Record { id, hash, .. } = token.record();
        if self.by_id.contains_key(id) || self.by_hash.contains_key(hash) {
            return Err(Error::invalid("another token has its id or its hash"));
        }
        self.by_id.insert(id.clone(), token.clone());
        self.by_hash.insert(*hash, token.clone());
        self.tokens.push(token);
        Ok(())
    }

    /// Removes the tokens that `is_removed` picks. With a token, it must pick all that it made.
    pub fn remove_where(&mut self, is_removed: impl Fn(&Token) -> bool) {
        for token in self.tokens.extract_if(.., |token| is_removed(token)) {
            self.by_id.remove(&token.record().id);
            self.by_hash.remove(&token.record().hash);
        }
    }

    pub fn tokens(&self) -> &[Arc<Token>] {
        &self.tokens
    }

    pub fn by_id(&self, id: &str) -> Option<&Arc<Token>> {
        self.by_id.get(id)
    }

    pub fn by_hash(&self, hash: TokenHash) -> Option<&Arc<Token>> {
        self.by_hash.get(&hash)
    }

    pub fn holds(&self, token: &Arc<Token>) -> bool {
        self.by_id(&token.record().id) == Some(token)
    }

    /// Fails if the maker of `new` has no room for it.
    pub fn check_room(&self, new: &Token) -> Result<()> {
        let maker = new.record().maker.person();
        let tokens = self.tokens.iter().map(Arc::as_ref).chain([new]);
        let of_maker = tokens.filter(|token| token.record().maker.person() == maker);

        let is_child = |token: &&Token| token.record().parent.is_some();
        if is_child(&new) {
            let children = of_maker.clone().filter(is_child);
            MADE_BY_TOKENS.check("the tokens of one maker may make", children)?;
        }
        PER_MAKER.check("one maker may have", of_maker)
    }
}

impl Share {
    /// Fails if `tokens` take more than this share. `rule` begins the error's sentence.
    fn check<'a>(self, rule: &str, tokens: impl Iterator<Item = &'a Token>) -> Result<()> {
        let mut taken = Self::default();
        for token in tokens {
            taken.tokens += 1;
            taken.bytes += token.scope().narrowing.weight();
        }

        let limit = if taken.tokens > self.tokens {
            format!("{} tokens", self.tokens)
        } else if taken.bytes > self.bytes {
            format!("{} MiB of compiled roots and globs", self.bytes >> 20)
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!(
            "{rule} {limit} at most: revoke some, or let them expire"
        )))
    }
}
