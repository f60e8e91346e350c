//! The users file on the disk, which other processes may replace at any time.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use arc_swap::ArcSwapOption;
use tokio::sync::Mutex;

use super::grant::Grant;
use super::model::UsersFile;
use super::snapshot::UsersSnapshot;
use alcove_core::fs::{OwnFiles, keep_owner, read_text, real_path, replace_file};
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;

/// A file changed this recently could change again in place, and keep its times.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const LOCK_PATIENCE: Duration = Duration::from_secs(5);
/// Well under what can be read back.
const MAX_FILE: usize = 32 << 20;

/// Differs whenever the file may. None if there is no file.
type Stamp = Option<(u64, u64, Duration)>;

pub struct Users {
    path: PathBuf,
    seen: ArcSwapOption<Seen>,
    /// Callers wait here for the one who reads or writes, where waiting takes no thread.
    reading: Mutex<()>,
    writing: Mutex<()>,
}

struct Seen {
    stamp: Stamp,
    /// Set if it was read within the tick of its last change.
    reread_at: Option<Instant>,
    roster: Result<Arc<UsersSnapshot>>,
}

impl Users {
    pub fn new(path: PathBuf) -> Arc<Self> {
        Arc::new(Self {
            path,
            seen: ArcSwapOption::empty(),
            reading: Mutex::default(),
            writing: Mutex::default(),
        })
    }

    pub fn add_own_files(&self, own: &mut OwnFiles) {
        [self.path.clone(), self.beside("lock"), self.beside("draft")]
            .iter()
            .for_each(|path| own.add(path));
    }

    fn beside(&self, extension: &str) -> PathBuf {
        real_path(&self.path).with_added_extension(extension)
    }

    fn stamp(&self) -> Stamp {
        let file = fs::metadata(&self.path).ok()?;
        Some((
            file.ino(),
            file.len(),
            Duration::new(file.ctime() as u64, file.ctime_nsec() as u32),
        ))
    }

    fn if_unchanged(&self) -> Option<Result<Arc<UsersSnapshot>>> {
        let seen = self.seen.load();
        let seen = seen
            .as_ref()
            .filter(|seen| seen.reread_at.is_none_or(|due| Instant::now() < due))?;
        (seen.stamp == self.stamp()).then(|| seen.roster.clone())
    }

    /// The file as it is now; an error if it is malformed.
    pub async fn current(self: &Arc<Self>) -> Result<Arc<UsersSnapshot>> {
        if let Some(roster) = self.if_unchanged() {
            return roster;
        }
        let (_turn, users) = (self.reading.lock().await, self.clone());
        match self.if_unchanged() {
            Some(roster) => roster,
            None => blocking(move || users.reread()).await,
        }
    }

    fn reread(&self) -> Result<Arc<UsersSnapshot>> {
        let stamp = self.stamp();
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        let is_fresh = stamp.is_some_and(|(_, _, changed)| now.abs_diff(changed) < CLOCK_TICK);
        let file = read(&self.path);
        if self
            .seen
            .load()
            .as_ref()
            .is_none_or(|seen| seen.stamp != stamp)
        {
            match &file {
                Ok(file) => warn_of_grants(file),
                Err(error) => tracing::error!(
                    "no person is admitted until this is mended: {:?}",
                    error.to_string()
                ),
            }
        }
        // A failure of the machine, such as a lack of descriptors, passes without the file changing.
        let may_pass = file
            .as_ref()
            .is_err_and(|error| !error.is(alcove_core::resource::ErrorKind::Invalid));
        let roster = file.map(|file| Arc::new(UsersSnapshot::new(file)));
        let reread_at = (is_fresh || may_pass).then(|| Instant::now() + CLOCK_TICK);
        self.seen.store(Some(Arc::new(Seen {
            stamp,
            reread_at,
            roster: roster.clone(),
        })));
        roster
    }

    /// Applies `change` to the file as it is under a lock that other processes honour too.
    pub async fn edit<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut UsersFile) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (_turn, users) = (self.writing.lock().await, self.clone());
        blocking(move || {
            let lock = lock(&users.beside("lock"))?;
            keep_owner(&lock, &users.path);
            let mut file = read(&users.path)?;
            let outcome = change(&mut file)?;
            let text = serde_json::to_string_pretty(&file).map_err(Error::failed)? + "\n";
            if text.len() > MAX_FILE {
                return Err(Error::invalid("the users file would be larger than 32 MiB"));
            }
            replace_file(
                &real_path(&users.path),
                &users.beside("draft"),
                text.as_bytes(),
            )?;
            users.seen.store(None);
            Ok(outcome)
        })
        .await
    }
}

/// A file that is not there yet has nobody in it.
fn read(path: &Path) -> Result<UsersFile> {
    let Some(text) = Error::optional(read_text(path))? else {
        return Ok(UsersFile::default());
    };
    let malformed = |cause: String| {
        Error::invalid(format!(
            "the users file {} is malformed: {cause}",
            path.display()
        ))
    };
    let file: UsersFile =
        serde_json::from_str(&text).map_err(|error| malformed(error.to_string()))?;
    file.check_names().map_err(|error| {
        // Each such message begins with the name, quoted as the file has it.
        let message = error.to_string();
        let place = message
            .split_inclusive('"')
            .nth(1)
            .and_then(|name| text.rfind(&format!("\"{name}")));
        malformed(place.map_or(message.clone(), |place| {
            format!("{message}, at line {}", text[..place].split('\n').count())
        }))
    })?;
    Ok(file)
}

fn warn_of_grants(file: &UsersFile) {
    for (role, grants) in &file.roles {
        for error in grants.iter().filter_map(|grant| Grant::parse(grant).err()) {
            tracing::warn!(role, "a grant is ignored: {error}");
        }
    }
}

fn lock(path: &Path) -> Result<File> {
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .map_err(Error::at(path))?;
    let began = Instant::now();
    while let Err(error) = file.try_lock() {
        if began.elapsed() > LOCK_PATIENCE {
            return Err(Error::failed(format!(
                "cannot lock {}: {error}",
                path.display()
            )));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Ok(file)
}
