//! What a caller can ask of a resource, and what comes back.
//!
//! [`Verb`] is the one list of verbs. Each belongs to an [`Operation`], which is what grants,
//! metrics and the audit log know it by.

use std::ops::BitOrAssign;
use std::sync::Arc;

use strum::{EnumString, IntoStaticStr, VariantArray};

use super::{
    Attributes, ByteRange, Content, Download, Entry, Error, Feed, Metadata, Page, PageRequest,
    Result, Scan, Scope, SearchRequest, Space, Upload, Uri, Write,
};
use crate::sync::Reserved;

/// A verb and the resource that it is aimed at.
pub struct Request {
    /// The URI that the request is routed by. For a move or a copy, this is the source.
    pub uri: Uri,
    pub verb: Verb,
}

/// What to do, with its options.
pub enum Verb {
    /// Reads a whole resource into memory.
    Get,
    /// Opens a range of a resource as a stream, and is answered with [`Reply::Download`].
    Download(ByteRange),
    /// Lends a directory on the daemon's disk to a search, and is answered with [`Reply::Scanned`].
    Scan(Scan),
    /// Lists the names in a directory.
    List,
    /// Lists part of a directory with details, and is answered with [`Reply::Page`].
    ListPage(PageRequest),
    /// Asks a provider's own search for the files below a directory that may hold a text. It is
    /// answered with a [`Reply::Page`] whose names are paths from that directory.
    Search(Box<SearchRequest>),
    /// Finds out what a resource is.
    Resolve { follow_links: bool },
    /// Finds out how much room there is, and is answered with [`Reply::Space`].
    Space,
    /// Opens a feed of changes. The root of the scope is the request's URI.
    Watch(Arc<Scope>),
    /// Writes, splices or creates a resource.
    Put(Write),
    /// Writes a resource from a stream, and is answered with [`Reply::Written`].
    Upload(Box<Upload>),
    /// Sets attributes of a file that exists.
    ///
    /// Empty attributes change nothing and need no file. They ask only whether the caller may
    /// write there, which a store with rules of its own checks as it would for a write.
    SetAttributes(Attributes),
    /// Removes a resource.
    Delete { recursive: bool },
    /// Makes a directory and the parents that it needs.
    Mkdir,
    /// Moves a resource within its scheme.
    Move(Transfer),
    /// Copies a resource within its scheme.
    Copy(Transfer),
    /// Asks whether the caller may use a resource, and changes nothing.
    Access { write: bool },
}

/// What a grant names. One operation covers all the [verbs](Verb::operation) that are forms of it.
///
/// A handshake advertises the operations in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Get,
    List,
    Resolve,
    Watch,
    Put,
    Delete,
    Mkdir,
    Move,
    Copy,
    #[strum(serialize = "request")]
    Access,
}

/// The options of a move or a copy.
pub struct Transfer {
    pub destination: Uri,
    pub fail_if_exists: bool,
}

/// Whether a transfer removes its source or leaves it.
#[derive(Clone, Copy, PartialEq)]
pub enum TransferKind {
    Move,
    Copy,
}

/// A store's answer to a [`Request`].
pub enum Reply {
    Content(Reserved<Content>),
    Scanned {
        bytes_read: usize,
    },
    /// The entries are sorted as [`sort_entries`](super::sort_entries) sorts them.
    Entries(Reserved<Vec<Entry>>),
    Download(Box<Download>),
    Page(Reserved<Page>),
    Metadata(Metadata),
    /// It is `None` where the store cannot tell.
    Space(Option<Space>),
    /// The etag of what was written, where the store gives one.
    Written {
        etag: Option<String>,
    },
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
        self.verb.operation()
    }

    /// Returns the one or two URIs that the request names.
    pub fn uris(&self) -> impl Iterator<Item = &Uri> {
        std::iter::once(&self.uri).chain(self.verb.destination())
    }
}

impl Verb {
    pub fn operation(&self) -> Operation {
        match self {
            Self::Get | Self::Download(_) | Self::Scan(_) => Operation::Get,
            Self::List | Self::ListPage(_) | Self::Search(_) => Operation::List,
            Self::Resolve { .. } | Self::Space => Operation::Resolve,
            Self::Watch(_) => Operation::Watch,
            Self::Put(_) | Self::Upload(_) | Self::SetAttributes(_) => Operation::Put,
            Self::Delete { .. } => Operation::Delete,
            Self::Mkdir => Operation::Mkdir,
            Self::Move(_) => Operation::Move,
            Self::Copy(_) => Operation::Copy,
            Self::Access { .. } => Operation::Access,
        }
    }

    /// Returns the attributes that the verb sets, which are empty for most.
    pub fn attributes(&self) -> Attributes {
        match self {
            Self::Put(write) => write.attributes,
            Self::Upload(upload) => upload.attributes,
            Self::SetAttributes(attributes) => *attributes,
            _ => Attributes::new(),
        }
    }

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

    pub fn into_download(self) -> Result<Download> {
        match self {
            Self::Download(download) => Ok(*download),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_page(self) -> Result<Reserved<Page>> {
        match self {
            Self::Page(page) => Ok(page),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_space(self) -> Result<Option<Space>> {
        match self {
            Self::Space(space) => Ok(space),
            _ => Err(wrong_reply()),
        }
    }

    pub fn into_written_etag(self) -> Result<Option<String>> {
        match self {
            Self::Written { etag } => Ok(etag),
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

    /// A new operation is in the write group until it is named here, which is the safe mistake.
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

    /// Returns what a grant means by `name`: one operation, a group, or all of them for `*`.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "*" => Some(Self::all()),
            "read" => Some(Self::all().in_group(Group::Read)),
            "write" => Some(Self::all().in_group(Group::Write)),
            _ => Operation::from_name(name).map(Self::from),
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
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

impl From<Operation> for Operations {
    fn from(operation: Operation) -> Self {
        Self(operation.bit())
    }
}

impl BitOrAssign for Operations {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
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
