//! The local copy of a file that is being written.

use alcove_core::resource::Attributes;

use crate::mount::spool::SpoolFile;
use crate::mount::stat::Stat;

pub(super) struct Draft {
    pub file: SpoolFile,
    pub kind: DraftKind,
    /// The offset of the first byte that the host lacks, or `None` if it lacks nothing.
    pub unsaved_from: Option<u64>,
    /// What programs have set since the last save. It goes up with the content.
    pub attributes: Attributes,
    /// It is set while the host may or may not have the last thing that was sent.
    pub unconfirmed: Option<Unconfirmed>,
}

/// What a save has sent, and had no answer to.
pub(super) enum Unconfirmed {
    Version(Stat),
    /// `length` bytes, from the first that is unsaved, to a file that had `size_before`.
    Appended {
        length: u64,
        size_before: u64,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum DraftKind {
    /// All of the content. It may replace only that generation of the node on which it builds.
    Whole { generation: u32 },
    /// Only what has been appended. It goes to the end of whatever the host has by then.
    Appended,
}

impl Draft {
    pub fn new(file: SpoolFile, kind: DraftKind) -> Self {
        Self {
            file,
            kind,
            unsaved_from: None,
            attributes: Attributes::new(),
            unconfirmed: None,
        }
    }

    pub fn is_unsaved(&self) -> bool {
        self.unsaved_from.is_some()
    }

    /// Whether it has all that a program should see of this generation of the file.
    pub fn is_content_of(&self, generation: u32) -> bool {
        match self.kind {
            DraftKind::Whole { generation: own } => self.is_unsaved() || own == generation,
            DraftKind::Appended => false,
        }
    }

    pub fn note_change_at(&mut self, offset: u64) {
        self.unsaved_from = Some(self.unsaved_from.map_or(offset, |from| from.min(offset)));
    }

    pub fn note_saved(&mut self) {
        self.unsaved_from = None;
        self.attributes = Attributes::new();
        self.unconfirmed = None;
        self.file.mark_saved();
    }
}
