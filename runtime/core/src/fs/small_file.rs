//! Reading and replacing the small files that configure a host.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use crate::resource::{Error, Result};

/// No config, users file or secret is this large; a wrong path must not fill the memory.
const MAX_TEXT_FILE: u64 = 64 << 20;

/// A UTF-8 file, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_FILE + 1).read_to_end(&mut bytes))
        .map_err(Error::at(path))?;
    let path = path.display();
    if bytes.len() as u64 > MAX_TEXT_FILE {
        return Err(Error::invalid(format!("{path} is larger than 64 MiB")));
    }
    let text = std::str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&b| b == b'\n').count();
        Error::invalid(format!(
            "{path}, line {line}: not UTF-8; save the file as UTF-8"
        ))
    })?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The one line of a token or password file.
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

/// Replaces a file whole or not at all, by way of `draft`. Only its owner can read the new one.
pub fn replace_file(path: &Path, draft: &Path, content: &[u8]) -> Result<()> {
    let replace = || {
        let _ = fs::remove_file(draft);
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(draft)?;
        keep_owner(&file, path);
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(draft, path)?;
        File::open(std::path::absolute(path)?.parent().unwrap_or(path))?.sync_all()
    };
    replace().map_err(|error| {
        let _ = fs::remove_file(draft);
        Error::io(path.display(), error)
    })
}

/// So that a command run as root does not take a file from the daemon. Only root can, or needs to.
pub fn keep_owner(new: &File, old: &Path) {
    let _ = fs::metadata(old).and_then(|old| fchown(new, Some(old.uid()), Some(old.gid())));
}
