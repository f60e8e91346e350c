//! A secret in a file, which the operator may replace while the daemon runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::read_text;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;
use alcove_core::text::printable;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

/// A file that is read again at each use. That costs far less than the request that it is for.
pub struct SecretFile<T> {
    path: PathBuf,
    read: fn(&Path) -> Result<T>,
    state: Mutex<State<T>>,
}

struct State<T> {
    /// What the file held when it was last usable.
    secret: Arc<T>,
    /// Whether the log already says that the file cannot be used.
    is_reported: bool,
}

impl<T: Send + Sync + 'static> SecretFile<T> {
    /// Reads the file with `read` for the first time, which must succeed. This blocks.
    pub fn open(path: &Path, read: fn(&Path) -> Result<T>) -> Result<Arc<Self>> {
        let state = State {
            secret: Arc::new(read(path)?),
            is_reported: false,
        };
        Ok(Arc::new(Self {
            path: path.to_owned(),
            read,
            state: Mutex::new(state),
        }))
    }

    /// Returns what the file holds. While it cannot be used, as in the midst of being saved, this
    /// is what it held before.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<T>> {
        let file = self.clone();
        blocking(move || Ok(file.reread())).await
    }

    /// Does what [`Self::current`] does, and blocks.
    pub(crate) fn reread(&self) -> Arc<T> {
        // A pipe gave its secret once, and a second read of it would wait for ever.
        let is_special = self.path.metadata().is_ok_and(|found| !found.is_file());
        if is_special {
            return self.state.lock().secret.clone();
        }

        let outcome = (self.read)(&self.path);
        let mut state = self.state.lock();
        match outcome {
            Ok(secret) => {
                state.secret = Arc::new(secret);
                state.is_reported = false;
            }
            Err(error) if !state.is_reported => {
                state.is_reported = true;
                let cause = error.to_string();
                tracing::warn!("the earlier secret stays in use: {}", printable(&cause));
            }
            Err(_) => {}
        }
        state.secret.clone()
    }
}

/// Reads a JSON file of secrets, as [`parse_secrets`] parses it.
pub(super) fn read_secrets<T: DeserializeOwned>(file: &Path, fields: &str) -> Result<T> {
    parse_secrets(&read_text(file)?, fields).map_err(|error| error.context(file.display()))
}

/// Parses the JSON of a file of secrets. `fields` says in the error what the file should hold.
///
/// The parser's own error may quote a value, so only its line number is kept.
pub(crate) fn parse_secrets<T: DeserializeOwned>(text: &str, fields: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| {
        let line = error.line();
        Error::invalid(format!("line {line}: expected JSON with {fields}"))
    })
}
