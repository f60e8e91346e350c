//! What a tool returns: its content, with notes before and after that are in square brackets.
//!
//! A note is a block of its own, so that a file's text stays as it is, and cannot pass for one.

use rmcp::model::ContentBlock;

/// The most bytes of a file or of a listing in one answer, which is about 16,000 tokens.
pub(super) const MAX_PAGE_BYTES: usize = 64 * 1024;

pub(crate) struct Answer {
    /// It says that the content is not all there is, and how to go on.
    cut_note: Option<String>,
    content: ContentBlock,
    /// The sentences of the note at the end.
    remarks: Vec<String>,
}

impl Answer {
    pub(super) fn new(content: ContentBlock) -> Self {
        Self {
            cut_note: None,
            content,
            remarks: Vec::new(),
        }
    }

    pub(super) fn text(text: impl Into<String>) -> Self {
        Self::new(ContentBlock::text(text))
    }

    pub(super) fn cut(mut self, note: Option<String>) -> Self {
        self.cut_note = note;
        self
    }

    pub(super) fn remark(mut self, remarks: impl IntoIterator<Item = String>) -> Self {
        self.remarks.extend(remarks);
        self
    }

    pub(super) fn version(self, version: Option<String>) -> Self {
        self.remark(version.map(|version| format!("version: {version}")))
    }

    pub fn into_blocks(self) -> Vec<ContentBlock> {
        let note = |text: String| ContentBlock::text(format!("[{text}]"));
        let mut blocks = Vec::from_iter(self.cut_note.map(note));
        blocks.push(self.content);
        if !self.remarks.is_empty() {
            blocks.push(note(self.remarks.join(" ")));
        }
        blocks
    }
}
