//! The data directory, and how `alcovectl` finds the daemon through it.
//!
//! A daemon records its address there when it starts, beside its token. A client of the same user
//! therefore needs no configuration.

use std::fs;
use std::path::{Path, PathBuf};
use std::{env, process};

use alcove_core::fs::{create_private_directory, read_text, replace_file};
use alcove_core::resource::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// Returns Alcove's directory under an XDG base directory.
///
/// The base is the value of the environment variable `variable`. If that is not an absolute path,
/// it is `in_home` under the home directory.
pub fn xdg_directory(variable: &str, in_home: &str) -> Result<PathBuf> {
    if let Some(base) = env::var_os(variable).map(PathBuf::from)
        && base.is_absolute()
    {
        return Ok(base.join("alcove"));
    }

    match env::home_dir() {
        Some(home) => Ok(home.join(in_home).join("alcove")),
        None => Err(Error::invalid(format!(
            "there is no home directory: set {variable}"
        ))),
    }
}

/// The path of the directory where a daemon keeps its data.
pub struct DataDir {
    pub path: PathBuf,
}

/// Where the daemon that last started is listening.
#[derive(Deserialize, Serialize)]
pub struct Address {
    /// The WebSocket URL, without a token.
    pub url: String,
    /// The daemon's process id, by which a client tells whether it still runs.
    pub pid: u32,
    /// Whether the daemon accepts the token that is in the data directory.
    pub takes_token: bool,
}

impl DataDir {
    /// Returns the given directory, or by default `$XDG_DATA_HOME/alcove`.
    pub fn new(given: Option<PathBuf>) -> Result<Self> {
        let path = match given {
            Some(path) => path,
            None => xdg_directory("XDG_DATA_HOME", ".local/share")?,
        };
        Ok(Self { path })
    }

    /// Returns the path of the file that holds the daemon's own token.
    pub fn token_file(&self) -> PathBuf {
        self.path.join("token")
    }

    fn address_file(&self) -> PathBuf {
        self.path.join("address.json")
    }

    /// Records where a daemon listens, in place of any earlier address.
    pub fn record(&self, address: &Address) -> Result<()> {
        let text = json!(address).to_string();
        write_private(&self.address_file(), text.as_bytes())
    }

    /// Returns the recorded address.
    ///
    /// Returns `None` once that daemon has gone, since anyone may have taken over its port.
    pub fn address(&self) -> Option<Address> {
        let text = read_text(&self.address_file()).ok()?;
        let address: Address = serde_json::from_str(&text).ok()?;

        let is_running = Path::new("/proc").join(address.pid.to_string()).exists();
        is_running.then_some(address)
    }

    /// Removes the recorded address if it is that of this process.
    pub fn remove_own_address(&self) {
        if let Some(address) = self.address()
            && address.pid == process::id()
        {
            let _ = fs::remove_file(self.address_file());
        }
    }
}

/// Replaces a file, and creates its directory if need be. Only their owner can read what is made.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let directory = path.parent().unwrap_or(path);
    create_private_directory(directory)?;

    let draft = path.with_added_extension(format!("{}.draft", process::id()));
    replace_file(path, &draft, content)
}
