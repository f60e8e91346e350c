//! A file with a refresh token, which both the operator and a rotation may replace.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Weak};

use alcove_core::fs::{read_secret, real_path, replace_file};
use alcove_core::resource::Result;
use parking_lot::Mutex;
use rustix::fs::{Access, access};

use super::SecretFile;

/// The files that are in use. A token that rotates is good for one request, so all the plugins that
/// name one file must take turns with it, and so must a plugin and the one that replaces it.
static OPEN_FILES: LazyLock<Mutex<HashMap<PathBuf, Weak<RefreshTokenFile>>>> =
    LazyLock::new(Mutex::default);

/// The methods that read or write the file block.
pub(super) struct RefreshTokenFile {
    path: PathBuf,
    file: Arc<SecretFile<String>>,
    /// It is held from reading the token until its successor has been saved.
    pub turn: tokio::sync::Mutex<()>,
    /// It is held while the file is read or written, so that no read is out of date when it is
    /// compared.
    state: Mutex<State>,
}

struct State {
    /// What the file held when it was last read.
    on_disk: Arc<String>,
    current: RefreshToken,
    /// Whether the file lacks the current token, because it could not be written.
    is_unsaved: bool,
}

/// The token to use next. It is newer than the file's if it could not be saved.
#[derive(Clone)]
pub(super) struct RefreshToken {
    pub text: String,
    /// The number of times that somebody else has replaced the token.
    pub replacements: u64,
}

impl RefreshTokenFile {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let mut open_files = OPEN_FILES.lock();
        open_files.retain(|_, file| file.strong_count() > 0);
        let key = real_path(path);
        if let Some(file) = open_files.get(&key).and_then(Weak::upgrade) {
            return Ok(file);
        }

        let file = SecretFile::open(path, read_secret)?;
        if let Some(folder) = key.parent()
            && access(folder, Access::WRITE_OK).is_err()
        {
            tracing::warn!("a refresh token that rotates cannot be saved in {folder:?}");
        }
        let on_disk = file.reread();
        let current = RefreshToken {
            text: on_disk.trim().to_owned(),
            replacements: 0,
        };
        let opened = Arc::new(Self {
            path: path.to_owned(),
            file,
            turn: tokio::sync::Mutex::default(),
            state: Mutex::new(State {
                on_disk,
                current,
                is_unsaved: false,
            }),
        });
        open_files.insert(key, Arc::downgrade(&opened));
        Ok(opened)
    }

    /// Returns where a new token is written before it replaces the file at `path`.
    pub fn draft_of(path: &Path) -> PathBuf {
        real_path(path).with_added_extension("draft")
    }

    pub fn read(&self) -> RefreshToken {
        let mut state = self.state.lock();
        self.reread(&mut state);
        if state.is_unsaved {
            state.is_unsaved = self.save(&state.current.text).is_err();
        }
        state.current.clone()
    }

    /// Takes on the token that the server gave in exchange for `used`, unless the operator has put
    /// another in the file meanwhile.
    ///
    /// A failure to save it is only logged, since the token in memory still works. Each later read
    /// tries again.
    pub fn rotate(&self, used: &RefreshToken, next: String) {
        let mut state = self.state.lock();
        self.reread(&mut state);
        if state.current.replacements != used.replacements || next == used.text {
            return;
        }

        let saved = self.save(&next);
        if let Err(error) = &saved {
            tracing::error!(
                "cannot save the new refresh token, so a restart may need another: {error}"
            );
        }
        state.is_unsaved = saved.is_err();
        state.current.text = next;
    }

    fn save(&self, token: &str) -> Result<()> {
        let line = format!("{token}\n");
        let draft = Self::draft_of(&self.path);
        replace_file(&real_path(&self.path), &draft, line.as_bytes())
    }

    fn reread(&self, state: &mut State) {
        let on_disk = self.file.reread();
        if on_disk != state.on_disk && on_disk.trim() != state.current.text {
            state.current.text = on_disk.trim().to_owned();
            state.current.replacements += 1;
            state.is_unsaved = false;
        }
        state.on_disk = on_disk;
    }
}
