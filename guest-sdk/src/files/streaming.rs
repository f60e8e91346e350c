//! The methods of a Home that serve the traits of [`crate::streaming`].

#[cfg(not(target_arch = "wasm32"))]
use super::in_memory::streaming as bridge;
use super::{Home, Object};
#[cfg(target_arch = "wasm32")]
use crate::abi::file_streams as bridge;
use crate::abi::metadata_of;
use crate::streaming::{Attributes, ByteRange, Destination, Page, Part, Space, Target, Upload};
use crate::{Condition, Metadata, Result};

impl Home {
    /// Opens a range of a file, as the answer to a
    /// [`read_range`](crate::streaming::ReadRange::read_range). The host sends it by itself, and
    /// its etag is the file's version.
    ///
    /// Fails as "not found" if there is no file at `path`.
    pub fn open(&self, path: &str, range: ByteRange) -> Result<Part> {
        let opened = bridge::open(&self.0, path, range.into())?;
        Ok(opened.into())
    }

    /// Returns the answer to a [`begin_upload`](crate::streaming::WriteStream::begin_upload) that
    /// has the host store the content at `path`, creating the directories that it needs.
    ///
    /// The host applies the upload's condition and attributes, and the client gets the outcome. In
    /// a team's folder, an upload with no condition replaces whatever is there.
    ///
    /// The provider is not called when the upload ends, so it cannot announce it. Leave watches to
    /// the host, with [`defer_watch`](Self::defer_watch).
    pub fn create(&self, path: &str, upload: &Upload) -> Result<Target> {
        let sink = bridge::create(&self.0, path, &upload.clone().into())?;
        Ok(Target(Destination::Sink(sink)))
    }

    /// Stores a complete file as the write of a resource must, and returns its new version.
    ///
    /// Unlike [`write`](Self::write), it fails as "not found" if the file's directory is missing,
    /// and takes [`Condition::Any`] in a team's folder too.
    pub fn put(&self, path: &str, data: &[u8], condition: Condition) -> Result<String> {
        Ok(bridge::put(&self.0, path, data, &condition.into())?)
    }

    /// Does what [`create`](Self::create) does, but the upload fails as "not found" if the file's
    /// directory is missing.
    pub fn begin_put(&self, path: &str, upload: &Upload) -> Result<Target> {
        let sink = bridge::begin_put(&self.0, path, &upload.clone().into())?;
        Ok(Target(Destination::Sink(sink)))
    }

    /// Reads an old version of a file. `version` is one that `alcovectl history` shows.
    ///
    /// Fails as "not found" if the history has no such version, as it never has in a native test.
    pub fn read_version(&self, path: &str, version: &str) -> Result<Object> {
        let object = bridge::read_version(&self.0, path, version)?;
        Ok(Object::from_abi(object))
    }

    /// Does what [`open`](Self::open) does, for what [`read_version`](Self::read_version) reads.
    pub fn open_version(&self, path: &str, version: &str, range: ByteRange) -> Result<Part> {
        let opened = bridge::open_version(&self.0, path, version, range.into())?;
        Ok(opened.into())
    }

    /// Returns what [`stat`](Self::stat) does and the executable bit, as the answer to a resolve.
    pub fn metadata(&self, path: &str) -> Result<Metadata> {
        let (kind, details) = bridge::stat(&self.0, path)?;
        Ok(metadata_of(kind.into(), details))
    }

    /// Returns at most `limit` children of `folder`. `cursor` is the [`Page::next`] of the page
    /// before.
    ///
    /// Fails as "not found" if there is no such directory.
    pub fn list_page(&self, folder: &str, cursor: Option<&str>, limit: usize) -> Result<Page> {
        let limit = u32::try_from(limit).unwrap_or(u32::MAX);
        let page = bridge::list_page(&self.0, folder, cursor, limit)?;
        Ok(page.into())
    }

    /// Sets attributes of a file. Empty attributes need no file, and only check that it may be
    /// written.
    pub fn set_attributes(&self, path: &str, attributes: Attributes) -> Result<()> {
        bridge::set_attributes(&self.0, path, attributes.into())?;
        Ok(())
    }

    /// Returns how much of the quota is used, and how much is left.
    pub fn space(&self) -> Result<Space> {
        let space = bridge::get_space(&self.0)?;
        Ok(Space::new(space.used, space.available))
    }
}
