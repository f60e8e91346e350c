//! One file or directory of the tree.

use std::rc::Rc;
use std::time::SystemTime;

use alcove_guest::streaming::{Attributes, ByteRange, Part};
use alcove_guest::{Content, Kind, Metadata, Result};

use crate::blob::Blob;
use crate::memory;

/// A file or a directory. A directory holds nothing itself, since its children are found by path.
#[derive(Clone)]
pub enum Node {
    Directory,
    File(File),
}

/// The content and the metadata of a file.
#[derive(Clone)]
pub struct File {
    /// The content, which copies of the file share.
    content: Rc<TypedBlob>,
    /// The number in the etag. The tree assigns it when it stores the file.
    pub version: u64,
    created: SystemTime,
    modified: SystemTime,
    executable: bool,
}

struct TypedBlob {
    data: Blob,
    content_type: Option<String>,
}

impl Node {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Directory => Kind::Directory,
            Self::File(_) => Kind::File,
        }
    }

    pub fn metadata(&self) -> Metadata {
        match self {
            Self::Directory => Metadata::directory(),
            Self::File(file) => file.metadata(),
        }
    }
}

impl File {
    pub fn new(data: Blob, content_type: Option<String>) -> Self {
        let now = SystemTime::now();
        Self {
            content: Rc::new(TypedBlob { data, content_type }),
            version: 0,
            created: now,
            modified: now,
            executable: false,
        }
    }

    /// Makes this a file that has just been written over `existing`. As on a disk, a file whose
    /// content is replaced keeps its creation time and its executable bit.
    pub fn mark_written(&mut self, existing: Option<&Node>) {
        self.modified = SystemTime::now();
        self.created = self.modified;
        if let Some(Node::File(old)) = existing {
            self.created = old.created;
            self.executable = old.executable;
        }
    }

    pub fn set_attributes(&mut self, attributes: Attributes) {
        self.modified = attributes.modified.unwrap_or(self.modified);
        self.executable = attributes.executable.unwrap_or(self.executable);
    }

    /// Returns a copy of the content, or fails if there is no memory for one.
    pub fn content(&self) -> Result<Content> {
        let size = self.content.data.len();
        memory::require_readable(size)?;

        let mut content = Content::from(self.content.data.copy(0..size));
        content.content_type = self.content.content_type.clone();
        Ok(content)
    }

    /// Returns a copy of the start of `range`, or fails if there is no memory for one.
    pub fn part(&self, range: ByteRange) -> Result<Part> {
        let positions = range.first_part(self.content.data.len() as u64);
        let positions = positions.start as usize..positions.end as usize;
        memory::require_available(positions.len())?;

        let data = self.content.data.copy(positions);
        Ok(Part::bytes(self.metadata(), data))
    }

    fn metadata(&self) -> Metadata {
        let mut metadata = Metadata::file(self.content.data.len() as u64);
        metadata.etag = Some(format!("\"{:x}\"", self.version));
        metadata.content_type = self.content.content_type.clone();
        metadata.created = Some(self.created);
        metadata.modified = Some(self.modified);
        metadata.executable = self.executable;
        metadata
    }

    /// Returns the bytes that the content and its media type take.
    pub fn heap_size(&self) -> usize {
        let content_type = self.content.content_type.as_deref().unwrap_or_default();
        self.content.data.len() + content_type.len()
    }
}
