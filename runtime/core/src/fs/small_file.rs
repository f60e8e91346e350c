//! Reads and replaces the small files that configure a host. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use super::sync_directory;
use crate::resource::{Error, Reason, Result};

/// The largest file that is read, in bytes. No config, users file or secret is this large, and a
/// wrong path must not fill the memory.
const MAX_TEXT_FILE: u64 = 64 << 20;

/// Reads a UTF-8 file, and strips its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path).map_err(Error::at(path))?;
    let mut bytes = Vec::new();
    file.take(MAX_TEXT_FILE + 1)
        .read_to_end(&mut bytes)
        .map_err(Error::at(path))?;

    let path = path.display();
    if bytes.len() as u64 > MAX_TEXT_FILE {
        let message = format!("{path} is larger than 64 MiB");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }

    match str::from_utf8(&bytes) {
        Ok(text) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        Err(error) => {
            let valid = &bytes[..error.valid_up_to()];
            let line = valid.split(|&byte| byte == b'\n').count();
            let message = format!("{path}, line {line}: not UTF-8; save the file as UTF-8");
            Err(Error::invalid(message).with_source(error))
        }
    }
}

/// Reads a token or password file, which must hold one line, and returns that line.
pub fn read_secret(path: &Path) -> Result<String> {
    let text = read_text(path)?;
    let line = text.trim_matches(['\r', '\n']);
    if line.trim().is_empty() || line.contains(char::is_control) {
        let path = path.display();
        return Err(Error::invalid(format!(
            "{path} must hold one line of plain text"
        )));
    }
    Ok(line.to_owned())
}

/// Replaces a file atomically, by writing `draft` and renaming it over `path`. Only its owner can
/// read the new file.
pub fn replace_file(path: &Path, draft: &Path, content: &[u8]) -> Result<()> {
    if let Err(error) = write_and_rename(path, draft, content) {
        let _ = fs::remove_file(draft);
        return Err(Error::io(path.display(), error));
    }
    Ok(())
}

fn write_and_rename(path: &Path, draft: &Path, content: &[u8]) -> io::Result<()> {
    // A crash may have left a draft behind.
    let _ = fs::remove_file(draft);
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(draft)?;
    keep_owner(&file, path);
    file.write_all(content)?;
    file.sync_all()?;

    // The rename is durable only once the directory has been synced.
    fs::rename(draft, path)?;
    let absolute = std::path::absolute(path)?;
    let directory = absolute.parent().unwrap_or(path);
    sync_directory(directory)
}

/// Gives `new` the owner and group of the file at `old`, so that a command run as root does not
/// take a file away from the daemon.
///
/// A failure is ignored: only root can change an owner, and only root needs to.
pub fn keep_owner(new: &File, old: &Path) {
    if let Ok(old) = fs::metadata(old) {
        let _ = fchown(new, Some(old.uid()), Some(old.gid()));
    }
}
