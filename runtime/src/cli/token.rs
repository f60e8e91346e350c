//! The file that holds the operator's token.

use std::path::Path;

use alcove_client::data_dir::write_private;
use alcove_core::fs::read_secret;
use alcove_core::resource::Result;
use alcove_storage::access::new_token;

/// Returns the token in `file`. A missing file is first created, with a new token.
pub(super) fn read_or_create(file: &Path) -> Result<String> {
    if !file.exists() {
        let line = format!("{}\n", new_token()?);
        write_private(file, line.as_bytes())?;
    }

    let token = read_secret(file)?;
    Ok(token.trim().to_owned())
}
