//! The format of the tokens file.
//!
//! A field that this version does not know is an error. It might narrow a token, so to ignore it
//! would be to widen that token.

use std::path::Path;

use alcove_core::access::Narrowing;
use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Reason, Result, Uri};
use serde::{Deserialize, Serialize};

use crate::access::{TokenHash, Who};

/// The version of the format that is read and written.
const VERSION: u64 = 1;

/// The largest file that is saved, in bytes. It is well under what [`read_text`] reads back.
const MAX_FILE: usize = 32 << 20;

/// The part of the file that every version has.
#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct TokensFile<T> {
    version: u64,
    /// They are in the order of their making, so each comes after its parent.
    tokens: Vec<T>,
}

/// One token, as the file has it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Record {
    pub id: String,
    pub name: String,
    pub(super) hash: TokenHash,
    pub maker: Maker,
    /// The id of the token that made this one, if one did.
    pub parent: Option<String>,
    /// When it was made, in milliseconds since the Unix epoch.
    pub created_ms: i64,
    /// When it ends. That is never later than its parent's end.
    pub expires_ms: Option<i64>,
    pub terms: Terms,
}

/// Whose access a token has. A token that another token made has the same maker as that one.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Maker {
    Operator,
    Person {
        id: String,
        /// The person's own token at the time. Once that is replaced, this is nobody.
        token: TokenHash,
    },
}

impl Maker {
    /// Returns the id of the person, or `None` for the operator.
    pub fn person(&self) -> Option<&str> {
        match self {
            Self::Operator => None,
            Self::Person { id, .. } => Some(id),
        }
    }

    /// Returns the maker as if they had signed in themselves.
    pub(super) fn to_who(&self) -> Who {
        match self {
            Self::Operator => Who::Operator,
            Self::Person { id, token } => Who::Person {
                id: id.as_str().into(),
                token: Some(*token),
            },
        }
    }
}

/// A token's `--read`, `--write` and `--hide`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Terms {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Vec<String>,
    /// Where the links in the `file:` roots of `read` led when the token was made.
    pub real_read: Vec<String>,
    /// The same for `write`.
    pub real_write: Vec<String>,
}

impl Terms {
    /// Returns these terms with the roots of `parent`, unless they have their own. A hidden glob
    /// then matches below the roots that the token really has.
    pub(super) fn inheriting(self, parent: &Self) -> Self {
        if !self.read.is_empty() || !self.write.is_empty() {
            return self;
        }
        Self {
            hide: self.hide,
            ..parent.clone()
        }
    }

    pub(super) fn compile(&self) -> Result<Narrowing> {
        let parse = |given: &[String], real: &[String]| -> Result<Vec<Uri>> {
            let roots = given.iter().chain(real);
            roots.map(|root| Uri::parse(root)).collect()
        };
        let read = parse(&self.read, &self.real_read)?;
        let write = parse(&self.write, &self.real_write)?;
        Narrowing::new(&read, &write, &self.hide)
    }
}

/// Reads the file. One that does not exist has no tokens.
pub(super) fn read_records(path: &Path) -> Result<Vec<Record>> {
    let Some(text) = Error::optional(read_text(path))? else {
        return Ok(Vec::new());
    };
    decode(&text)
}

/// Returns the records in the content of a file.
pub(super) fn decode(text: &str) -> Result<Vec<Record>> {
    let malformed = |error: serde_json::Error| Error::invalid(&error).with_source(error);

    let Header { version } = serde_json::from_str(text).map_err(malformed)?;
    if version != VERSION {
        return Err(Error::invalid(format!(
            "it is of version {version}, and this Alcove reads version {VERSION}"
        )));
    }
    let file: TokensFile<Record> = serde_json::from_str(text).map_err(malformed)?;
    Ok(file.tokens)
}

/// Returns the content of a file that holds `records`.
pub(super) fn encode<'a>(records: impl Iterator<Item = &'a Record>) -> Result<Vec<u8>> {
    let file = TokensFile {
        version: VERSION,
        tokens: records.collect(),
    };
    let mut bytes = serde_json::to_vec(&file).map_err(Error::from_source)?;
    bytes.push(b'\n');
    if bytes.len() > MAX_FILE {
        let error = Error::invalid("the tokens file would be larger than 32 MiB: revoke some");
        return Err(error.with_reason(Reason::TooLarge));
    }
    Ok(bytes)
}
