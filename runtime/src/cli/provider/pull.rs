//! `alcove provider pull`, which downloads a component to a file.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result};
use clap::Args;

use super::fetch::fetch;

/// The mode of the new file, which the umask cuts down as it does for any other.
const MODE: u32 = 0o666;

// The arguments of `alcove provider pull`.
#[derive(Args)]
pub(in crate::cli) struct Pull {
    /// Such as registry.example.com/me/notes:1.0, or an https URL
    #[arg(value_name = "REF")]
    reference: String,
    /// Where to write it
    file: PathBuf,
    /// Refuse any bytes but those with this digest
    #[arg(long, value_name = "HEX")]
    sha256: Option<String>,
}

impl Pull {
    pub async fn run(self) -> Result<()> {
        let shown = self.file.display();
        // The rename below would put a file in the place of a device or a pipe.
        if self.file.exists() && !self.file.is_file() {
            return Err(Error::invalid(format!(
                "{shown} is not a regular file: name the file to write"
            )));
        }

        let mut source = self.reference;
        if !source.contains("://") {
            source.insert_str(0, "oci://");
        }
        let (wasm, inspection) = fetch(&source, self.sha256.as_deref()).await?;
        replace(&real_path(&self.file), &wasm).map_err(Error::at(&self.file))?;

        output::line(format!(
            "wrote {shown}: {} bytes, sha256 {}",
            inspection.size, inspection.sha256
        ))
    }
}

/// Replaces `file` in one step, so that a daemon under `--reload` never reads half of it.
fn replace(file: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::Builder::new()
        .permissions(Permissions::from_mode(MODE))
        .tempfile_in(file.parent().unwrap_or(file))?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(())
}
