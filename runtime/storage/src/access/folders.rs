use serde::{Deserialize, Serialize};

use alcove_core::resource::{Error, Result, Uri};

/// The parts of a team's folder that a member is granted. `.` is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Folders {
    pub reads: Vec<String>,
    pub writes: Vec<String>,
}

impl Folders {
    pub fn check(&self) -> Result<()> {
        let is_folder = |folder: &str| {
            folder == "." || folder.split('/').all(|name| Uri::is_name(name.as_bytes()))
        };
        match self
            .reads
            .iter()
            .chain(&self.writes)
            .find(|folder| !is_folder(folder))
        {
            Some(folder) => Err(Error::invalid(format!(
                "{folder:?} is not a folder: write \".\" or a path such as \"notes\""
            ))),
            None => Ok(()),
        }
    }
}

/// The same in the users file, which keeps the fields that we do not know.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Share {
    reads: Vec<String>,
    writes: Vec<String>,
    #[serde(flatten)]
    unknown: serde_json::Map<String, serde_json::Value>,
}

impl Share {
    pub fn folders(&self) -> Folders {
        Folders {
            reads: self.reads.clone(),
            writes: self.writes.clone(),
        }
    }
}
