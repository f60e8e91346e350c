//! The parts of a team's folder that a member or a plugin may read and write.

use alcove_core::resource::{Error, Result, Uri};
use serde::{Deserialize, Serialize};

use super::model::Fields;

/// The granted parts of a team's folder. Each is a relative path, or `.` for all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    /// The folders that may be read.
    pub reads: Vec<String>,
    /// The folders that may be written, and so also read.
    pub writes: Vec<String>,
}

impl Folders {
    /// Fails unless every folder is `.` or a relative path of plain names.
    pub fn check(&self) -> Result<()> {
        for folder in self.reads.iter().chain(&self.writes) {
            if !is_folder(folder) {
                return Err(Error::invalid(format!(
                    "{folder:?} is not a folder: write \".\" or a path such as \"notes\""
                )));
            }
        }
        Ok(())
    }
}

fn is_folder(folder: &str) -> bool {
    folder == "." || folder.split('/').all(|name| Uri::is_name(name.as_bytes()))
}

/// One member's [`Folders`] as the users file stores them, where an unknown field is kept instead
/// of refused.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Share {
    reads: Vec<String>,
    writes: Vec<String>,
    #[serde(flatten)]
    unknown: Fields,
}

impl Share {
    pub fn folders(&self) -> Folders {
        Folders {
            reads: self.reads.clone(),
            writes: self.writes.clone(),
        }
    }

    /// Replaces the folders, and keeps the unknown fields.
    pub fn set_folders(&mut self, folders: Folders) {
        self.reads = folders.reads;
        self.writes = folders.writes;
    }
}
