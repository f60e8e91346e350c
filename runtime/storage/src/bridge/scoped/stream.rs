//! TEMPORARY: the signatures that the sandbox is written against.

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, Error, PageRequest, Result, Space, Upload,
};
use alcove_core::sync::ConnectionBudget;

use super::{Info, ScopedStore};

/// One version of a file, open for reading.
pub struct OpenFile {
    /// It has the version, and the size of the whole file.
    pub info: Info,
    pub body: ByteStream,
}

/// Some entries of a directory.
pub struct InfoPage {
    pub entries: Vec<Info>,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

impl ScopedStore {
    /// Opens a range of the file at `path`.
    pub async fn open(&self, _path: &str, _range: ByteRange) -> Result<OpenFile> {
        Err(Error::unsupported("TEMPORARY"))
    }

    /// Writes the file at `path` from a stream, with the folders that it needs, and returns its new
    /// version. In a team's folder, an upload with no condition replaces whatever is there.
    pub async fn upload(
        &self,
        _path: &str,
        _upload: Upload,
        _budget: &ConnectionBudget,
    ) -> Result<String> {
        Err(Error::unsupported("TEMPORARY"))
    }

    /// Lists one page of `folder`.
    pub async fn list_page(&self, _folder: &str, _page: PageRequest) -> Result<InfoPage> {
        Err(Error::unsupported("TEMPORARY"))
    }

    /// Sets attributes of the file at `path`. Empty attributes only check that the caller may.
    pub async fn set_attributes(&self, _path: &str, _attributes: Attributes) -> Result<()> {
        Err(Error::unsupported("TEMPORARY"))
    }

    /// Returns how much of the quota is used.
    pub async fn space(&self) -> Result<Space> {
        Err(Error::unsupported("TEMPORARY"))
    }
}
