//! Ranged reads, uploads, pages, attributes and space.

use alcove_guest::streaming::{
    Attributes, ByteRange, ListPage, Page, PageEntry, Part, ReadRange, ReportSpace, SetAttributes,
    Space, Target, Upload, WriteStream,
};
use alcove_guest::{Caller, ChangeKind, Error, Result, Uri};

use crate::node::{File, Node};
use crate::{Mem, announce_path, blob, memory, path_of};

impl ReadRange for Mem {
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        self.find_file(uri)?.part(range)
    }
}

impl WriteStream for Mem {
    fn begin_upload(&mut self, caller: &Caller, uri: &Uri, upload: &Upload) -> Result<Target> {
        self.check_write(&path_of(uri)?, &upload.condition)?;
        if upload.size.is_some_and(|size| size > self.tree.room()) {
            return Err(memory::full_error());
        }
        // Even an empty draft takes memory.
        self.tree.require_room(0)?;

        Ok(Target::draft(self.drafts.begin(caller)))
    }

    fn write_chunk(
        &mut self,
        caller: &Caller,
        draft: &str,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<()> {
        let content = self.drafts.find(caller, draft)?;
        if offset != content.len() as u64 {
            return Err(Error::invalid("a chunk must follow the one before it"));
        }

        // The chunk is in memory already, so this asks whether it can stay.
        self.tree.require_room(0)?;
        content.append(data);
        Ok(())
    }

    fn commit_upload(
        &mut self,
        caller: &Caller,
        draft: &str,
        uri: &Uri,
        upload: &Upload,
    ) -> Result<Option<String>> {
        let content = self.drafts.take(caller, draft)?;
        let file = File::new(content, upload.content_type.clone());
        self.store(uri, file, &upload.condition, upload.attributes)?;

        Ok(self.tree.find(&path_of(uri)?)?.metadata().etag)
    }

    fn abort_upload(&mut self, caller: &Caller, draft: &str) {
        // A commit that was refused has removed its draft already.
        let _ = self.drafts.take(caller, draft);
    }
}

/// The most characters of a media type in a page. Writers can make one as long as they like, and
/// the host would cut it short anyway.
const MAX_LISTED_TYPE_CHARS: usize = 1024;

impl ListPage for Mem {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let children = self.tree.children(&path_of(uri)?, cursor)?;
        let entries = children.map(|(name, node)| {
            let mut metadata = node.metadata();
            let cut = |label: String| label.chars().take(MAX_LISTED_TYPE_CHARS).collect();
            metadata.content_type = metadata.content_type.map(cut);
            PageEntry::new(name, metadata)
        });
        Ok(Page::take(entries, limit))
    }
}

impl SetAttributes for Mem {
    fn set_attributes(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        attributes: Attributes,
    ) -> Result<()> {
        let path = path_of(uri)?;
        if attributes.is_empty() {
            return Ok(());
        }

        let Node::File(file) = self.tree.find_mut(&path)? else {
            return Err(Error::denied(format!(
                "{uri} is a directory, and only a file has attributes"
            )));
        };
        file.set_attributes(attributes);
        announce_path(uri.scheme(), &path, ChangeKind::Updated);
        Ok(())
    }
}

impl ReportSpace for Mem {
    fn space(&mut self, _caller: &Caller, _uri: &Uri) -> Result<Space> {
        Ok(Space::new(blob::held_bytes() as u64, self.tree.room()))
    }
}
