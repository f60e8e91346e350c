//! The data directory, and how `alcovectl` finds the daemon through it.

use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use alcove_core::fs::{read_text, replace_file};
use alcove_core::resource::{Error, Result};

/// `$<variable>/alcove`, or the same under the home directory.
pub fn xdg(variable: &str, in_home: &str) -> Result<PathBuf> {
    let base = std::env::var_os(variable)
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let base = base.or_else(|| Some(std::env::home_dir()?.join(in_home)));
    base.map(|base| base.join("alcove"))
        .ok_or_else(|| Error::invalid(format!("there is no home directory: set {variable}")))
}

pub struct DataDir(pub PathBuf);

/// Where the daemon that last started is listening.
#[derive(Deserialize, Serialize)]
pub struct Address {
    pub url: String,
    pub pid: u32,
    /// Whether the token in the data directory is the one that it takes.
    pub takes_token: bool,
}

impl DataDir {
    pub fn new(given: Option<PathBuf>) -> Result<Self> {
        given
            .map_or_else(|| xdg("XDG_DATA_HOME", ".local/share"), Ok)
            .map(Self)
    }

    pub fn token_file(&self) -> PathBuf {
        self.0.join("token")
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("address.json")
    }

    pub fn record(&self, address: &Address) -> Result<()> {
        write_private(
            &self.address_file(),
            serde_json::json!(address).to_string().as_bytes(),
        )
    }

    /// None once that daemon has gone, since anyone may have its port by now.
    pub fn address(&self) -> Option<Address> {
        let address: Address = serde_json::from_str(&read_text(&self.address_file()).ok()?).ok()?;
        Path::new("/proc")
            .join(address.pid.to_string())
            .exists()
            .then_some(address)
    }

    pub fn forget_address(&self) {
        if self
            .address()
            .is_some_and(|address| address.pid == std::process::id())
        {
            let _ = std::fs::remove_file(self.address_file());
        }
    }
}

/// Replaces a file, and makes its folder, for their owner alone.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)
        .map_err(Error::at(folder))?;
    replace_file(
        path,
        &path.with_added_extension(format!("{}.draft", std::process::id())),
        content,
    )
}
