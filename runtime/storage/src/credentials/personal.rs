//! The secrets that people have set for themselves, each for one provider.
//!
//! Each is one file, `<person>/<provider>.json`, which is replaced whole and read at each use. So
//! no lock is needed, and daemons that share the directory agree. `<person>` is the SHA-256 of
//! `user:<id>` or of `operator`, since an id need not be a name that a disk takes.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use alcove_core::fs::{create_private_directory, replace_file, sync_directory};
use alcove_core::resource::{Error, Result, Uri};
use alcove_core::sync::{FairSemaphore, blocking};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::secret_file::read_secrets;

/// The version of the format that is read and written.
const VERSION: u64 = 1;

/// The longest secret, in bytes. It is sent in a header, and few servers take a longer one.
const MAX_SECRET: usize = 8 * 1024;

/// The most changes that wait for the disk at once. Each holds a thread.
const MAX_CHANGES: usize = 4;

/// One person's secret for one provider, as its file has it.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PersonalSecret {
    version: u64,
    /// Where the provider sent such secrets when this one was set. It goes nowhere else, whatever
    /// serves the scheme later.
    pub origins: Vec<String>,
    pub secret: String,
}

/// The directory of everybody's secrets. A `person` is an id, or `None` for the operator.
pub struct PersonalSecrets {
    directory: PathBuf,
    changes: FairSemaphore,
    /// The number of changes that this process has made for each person.
    generations: Mutex<HashMap<String, u64>>,
}

impl PersonalSecret {
    /// Fails unless `secret` can be sent in a header.
    pub fn new(secret: String, origins: Vec<String>) -> Result<Self> {
        let is_plain = secret.bytes().all(|it| it.is_ascii_graphic() || it == b' ');
        if !is_plain || secret.trim().is_empty() || secret.len() > MAX_SECRET {
            return Err(Error::invalid(format!(
                "a secret is one line of plain ASCII, of at most {MAX_SECRET} bytes"
            )));
        }
        Ok(Self {
            version: VERSION,
            origins,
            secret: secret.trim().to_owned(),
        })
    }
}

impl PersonalSecrets {
    /// Nothing is written to `directory` before the first secret is set.
    pub fn new(directory: PathBuf) -> Self {
        Self {
            directory,
            changes: FairSemaphore::new(MAX_CHANGES).per_person(1),
            generations: Mutex::default(),
        }
    }

    /// Returns a number that changes whenever this process has changed a secret of `person`.
    pub fn generation(&self, person: Option<&str>) -> u64 {
        let generations = self.generations.lock();
        *generations.get(person.unwrap_or_default()).unwrap_or(&0)
    }

    pub async fn get(
        &self,
        person: Option<&str>,
        provider: &str,
    ) -> Result<Option<PersonalSecret>> {
        let file = self.file_of(person, provider)?;
        blocking(move || Error::optional(read(&file))).await
    }

    pub async fn set(
        &self,
        person: Option<&str>,
        provider: &str,
        secret: PersonalSecret,
    ) -> Result<()> {
        let folder = self.folder_of(person);
        let file = self.file_of(person, provider)?;
        self.change(person, move || {
            create_private_directory(&folder)?;

            let draft = folder.join(format!("{}.draft", Uuid::new_v4()));
            replace_file(&file, &draft, json!(secret).to_string().as_bytes())?;
            // The folder, and the one that holds everybody's, may be new.
            folder.ancestors().skip(1).take(2).try_for_each(sync_folder)
        })
        .await
    }

    /// Returns whether there was a secret to remove.
    pub async fn remove(&self, person: Option<&str>, provider: &str) -> Result<bool> {
        let folder = self.folder_of(person);
        let file = self.file_of(person, provider)?;
        self.change(person, move || match fs::remove_file(&file) {
            Ok(()) => sync_folder(&folder).map(|()| true),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(Error::io(file.display(), error)),
        })
        .await
    }

    /// Removes all of a person's secrets, so that whoever gets their id next does not get those.
    pub async fn remove_all(&self, id: &str) -> Result<()> {
        let folder = self.folder_of(Some(id));
        self.change(Some(id), move || {
            let removed = fs::remove_dir_all(&folder).map_err(Error::at(&folder));
            Error::optional(removed).map(drop)
        })
        .await
    }

    async fn change<T: Send + 'static>(
        &self,
        person: Option<&str>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let person = person.unwrap_or_default();
        let _permit = self.changes.acquire(person).await;
        let outcome = blocking(work).await;
        *self
            .generations
            .lock()
            .entry(person.to_owned())
            .or_default() += 1;
        outcome
    }

    fn folder_of(&self, person: Option<&str>) -> PathBuf {
        let name = person.map_or("operator".to_owned(), |id| format!("user:{id}"));
        self.directory.join(hex::encode(Sha256::digest(name)))
    }

    fn file_of(&self, person: Option<&str>, provider: &str) -> Result<PathBuf> {
        if !Uri::is_scheme(provider) {
            return Err(Error::invalid("that is not the name of a scheme"));
        }
        let name = format!("{}.json", provider.to_ascii_lowercase());
        Ok(self.folder_of(person).join(name))
    }
}

fn read(file: &Path) -> Result<PersonalSecret> {
    let stored: PersonalSecret = read_secrets(file, "version, origins and secret")?;
    if stored.version != VERSION {
        return Err(Error::invalid(format!(
            "{} has version {}, and this Alcove reads {VERSION}",
            file.display(),
            stored.version
        )));
    }
    Ok(stored)
}

fn sync_folder(folder: &Path) -> Result<()> {
    sync_directory(folder).map_err(Error::at(folder))
}
