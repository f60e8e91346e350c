//! The file that holds the operator's token.

use std::path::Path;

use alcove_client::data_dir::write_private;
use alcove_core::fs::read_secret;
use alcove_core::resource::Result;
use alcove_storage::access::new_token;

/// Makes the file, with a new token, if it is not there.
pub(super) fn token_in(file: &Path) -> Result<String> {
    if !file.exists() {
        write_private(file, format!("{}\n", new_token()?).as_bytes())?;
    }
    Ok(read_secret(file)?.trim().to_owned())
}
