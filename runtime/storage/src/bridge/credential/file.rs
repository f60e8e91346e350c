//! The credential's file, which both the operator and a refresh may replace. All of this blocks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use alcove_core::fs::{read_text, real_path, replace_file};
use alcove_core::resource::Result;
use alcove_core::text::printable;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::secret::Secret;
use crate::credentials::{SecretFile, parse_secrets};

/// Parses the text of the file.
pub(super) type Parse = fn(&str) -> Result<Secret>;

pub(super) struct CredentialFile {
    path: PathBuf,
    text: Arc<SecretFile<String>>,
    parse: Parse,
    /// It is held while the file is read or written, so that no read is out of date when it is
    /// compared.
    state: Mutex<State>,
}

struct State {
    /// What the file held when it was last read or saved.
    text: Arc<String>,
    /// The number of times that somebody else has put a new secret in it.
    replacements: u64,
}

/// The right to save the successors of one secret, which ends once the file holds another.
#[derive(Clone)]
pub(super) struct SaveTo {
    file: Arc<CredentialFile>,
    replacements: u64,
}

impl CredentialFile {
    /// Reads the file for the first time, which must succeed.
    pub fn open(path: &Path, parse: Parse) -> Result<(Secret, SaveTo)> {
        let text = SecretFile::open(path, read_text)?;
        let state = State {
            text: text.reread(),
            replacements: 0,
        };
        let secret = parse(&state.text).map_err(|error| error.context(path.display()))?;

        let file = Arc::new(Self {
            path: path.to_owned(),
            text,
            parse,
            state: Mutex::new(state),
        });
        let replacements = 0;
        Ok((secret, SaveTo { file, replacements }))
    }

    /// Reads the file, and calls `take_on` if somebody has put a new secret in it.
    pub fn on_replacement(self: Arc<Self>, take_on: impl FnOnce(Secret, SaveTo)) {
        let mut state = self.state.lock();
        let text = self.text.reread();
        if text == state.text {
            return;
        }
        state.text = text;

        match (self.parse)(&state.text) {
            Ok(secret) => {
                state.replacements += 1;
                let save_to = SaveTo {
                    file: self.clone(),
                    replacements: state.replacements,
                };
                take_on(secret, save_to);
            }
            Err(error) => {
                let cause = error.context(self.path.display()).to_string();
                tracing::warn!("the earlier secret stays in use: {}", printable(&cause));
            }
        }
    }
}

impl SaveTo {
    pub fn file(&self) -> Arc<CredentialFile> {
        self.file.clone()
    }

    /// Sets `fields` in the file and keeps its others, unless it holds another secret by now.
    pub fn save(&self, fields: Map<String, Value>) -> Result<()> {
        let file = &self.file;
        let mut state = file.state.lock();
        let is_replaced = state.replacements != self.replacements
            || file.text.reread() != state.text
            // Somebody has put a secret there that has a mistake, which they will want to mend.
            || (file.parse)(&state.text).is_err();
        if is_replaced {
            return Ok(());
        }

        let mut saved: Map<String, Value> = parse_secrets(&state.text, "a credential")?;
        saved.extend(fields);
        saved.retain(|_, value| !value.is_null());
        let text = Value::from(saved).to_string();

        let path = real_path(&file.path);
        replace_file(&path, &path.with_added_extension("draft"), text.as_bytes())?;
        state.text = Arc::new(text);
        Ok(())
    }
}
