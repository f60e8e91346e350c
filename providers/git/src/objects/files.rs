//! The packs and indexes that are open. Git never changes one, so no version is checked.

use std::cell::RefCell;
use std::io::{self, Read, Seek, SeekFrom};
use std::rc::Rc;

use alcove_guest::root::{File, Root};
use alcove_guest::{Error, ErrorKind, Result};

use crate::cache::Cache;

/// The most files that one repository keeps open. Each has a buffer, and counts against
/// `limits.handles`.
const MAX_OPEN_FILES: usize = 32;

pub struct OpenFiles {
    root: Root,
    files: Cache<String, Rc<RefCell<File>>>,
}

/// A position in a file that other readers share, with its buffer.
pub struct Reader {
    file: Rc<RefCell<File>>,
    pub position: u64,
}

impl OpenFiles {
    pub fn new(root: &Root) -> Self {
        Self {
            root: root.clone(),
            files: Cache::new(MAX_OPEN_FILES),
        }
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn reader_at(&mut self, path: &String, position: u64) -> Result<Reader> {
        if let Some(file) = self.files.get(path) {
            return Ok(Reader { file, position });
        }

        let file = self.root.open_unversioned(path).map_err(|error| {
            if error.kind() != ErrorKind::NotFound {
                return error;
            }
            // Git may have repacked since the packs were listed.
            Error::conflict(format!("{path} is missing"))
        })?;
        let file = Rc::new(RefCell::new(file));
        self.files.insert(path.clone(), file.clone(), 1);
        Ok(Reader { file, position })
    }
}

impl Reader {
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    /// Does what `read_exact` does, and says plainly if the file is too short.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.read_exact(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::other("the file is cut short"),
            _ => error.into(),
        })
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}
