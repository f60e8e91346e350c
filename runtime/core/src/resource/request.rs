//! What a caller can ask of a resource, and what comes back.
//!
//! [`Verb`] is the one list of verbs. [`Operation`], which grants, metrics and the audit log use,
//! is derived from it.

use std::sync::Arc;

use strum::{EnumDiscriminants, EnumString, IntoStaticStr, VariantArray};

use super::{Content, Entry, Error, Feed, Metadata, Result, Scope, Uri, Write};
use crate::sync::Reserved;

/// A verb and the resource that it is aimed at.
pub struct Request {
    /// The URI that the request is routed by. For a move or a copy, this is the source.
    pub uri: Uri,
    pub verb: Verb,
}

/// What to do, with its options. A handshake advertises the verbs in this order.
#[derive(EnumDiscriminants)]
#[strum_discriminants(
    name(Operation),
    doc = "A [`Verb`] without its options, as a grant names it.",
    derive(Hash, EnumString, IntoStaticStr, VariantArray),
    strum(serialize_all = "lowercase")
)]
pub enum Verb {
    /// Reads a whole resource.
    Get,
    /// Lists a directory.
    List,
    /// Finds out what a resource is.
    Resolve { follow_links: bool },
    /// Opens a feed of changes. The root of the scope is the request's URI.
    Watch(Arc<Scope>),
    /// Writes, splices or creates a resource.
    Put(Write),
    /// Removes a resource.
    Delete { recursive: bool },
    /// Makes a directory and the parents that it needs.
    Mkdir,
    /// Moves a resource within its scheme.
    Move(Transfer),
    /// Copies a resource within its scheme.
    Copy(Transfer),
    /// Asks whether the caller may use a resource, and changes nothing.
    #[strum_discriminants(strum(serialize = "request"))]
    Access { write: bool },
}

/// The options of a move or a copy.
pub struct Transfer {
    pub destination: Uri,
    pub fail_if_exists: bool,
}

/// A store's answer to a [`Request`].
pub enum Reply {
    Content(Reserved<Content>),
    /// The entries are sorted as [`sort_entries`](super::sort_entries) sorts them.
    Entries(Reserved<Vec<Entry>>),
    Metadata(Metadata),
    Feed(Box<dyn Feed>),
    Done,
    /// The JSON that a publishing client answered with, which is passed on untouched.
    Relayed(Reserved<Vec<u8>>),
}

impl Request {
    pub fn new(uri: Uri, verb: Verb) -> Self {
        Self { uri, verb }
    }

    pub fn watch(scope: Arc<Scope>) -> Self {
        Self::new(scope.root.clone(), Verb::Watch(scope))
    }

    pub fn operation(&self) -> Operation {
        Operation::from(&self.verb)
    }

    /// Returns the one or two URIs that the request names.
    pub fn uris(&self) -> impl Iterator<Item = &Uri> {
        std::iter::once(&self.uri).chain(self.verb.destination())
    }
}

impl Verb {
    /// Returns the second URI of a move or a copy.
    pub fn destination(&self) -> Option<&Uri> {
        match self {
            Self::Move(transfer) | Self::Copy(transfer) => Some(&transfer.destination),
            _ => None,
        }
    }
}

impl Reply {
    pub fn into_content(self) -> Result<Reserved<Content>> {
        match self {
            Self::Content(content) => Ok(content),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_entries(self) -> Result<Reserved<Vec<Entry>>> {
        match self {
            Self::Entries(entries) => Ok(entries),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_metadata(self) -> Result<Metadata> {
        match self {
            Self::Metadata(metadata) => Ok(metadata),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_feed(self) -> Result<Box<dyn Feed>> {
        match self {
            Self::Feed(feed) => Ok(feed),
            _ => Err(wrong_reply()),
        }
    }
}

fn wrong_reply() -> Error {
    Error::failed("the reply is not of the request's kind")
}

/// The two groups that a grant can name instead of one operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Group {
    Read,
    Write,
}

impl Group {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Operation {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// Returns the name that a grant uses.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        name.parse().ok()
    }

    /// A new verb is in the write group until it is named here, which is the safe mistake.
    pub fn group(self) -> Group {
        match self {
            Self::Get | Self::List | Self::Resolve | Self::Watch => Group::Read,
            _ => Group::Write,
        }
    }

    /// Whether it can change a resource. Such a call is ordered, audited and never cancelled.
    pub fn changes(self) -> bool {
        self.group() == Group::Write && self != Self::Access
    }

    fn bit(self) -> u32 {
        1 << self as u32
    }
}

/// A set of operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Operations(u32);

impl Operations {
    pub fn all() -> Self {
        Operation::all().collect()
    }

    pub fn contains(self, operation: Operation) -> bool {
        self.0 & operation.bit() != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Operation> {
        Operation::all().filter(move |&operation| self.contains(operation))
    }

    /// Returns those of the set that are in `group`.
    pub fn in_group(self, group: Group) -> Self {
        self.iter()
            .filter(|operation| operation.group() == group)
            .collect()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn names(self) -> Vec<&'static str> {
        self.iter().map(Operation::as_str).collect()
    }
}

impl FromIterator<Operation> for Operations {
    fn from_iter<I: IntoIterator<Item = Operation>>(operations: I) -> Self {
        let mut bits = 0;
        for operation in operations {
            bits |= operation.bit();
        }
        Self(bits)
    }
}
