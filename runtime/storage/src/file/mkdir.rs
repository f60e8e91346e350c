//! The verb `mkdir`, which makes a directory and the parents that it needs.

use std::path::Path;

use alcove_core::resource::Result;
use rustix::fs::Mode;

use super::disk::FsContext;
use super::path::{Dir, Location, check_depth};

/// The mode of a new directory, before the umask is applied.
const NEW_DIRECTORY_MODE: Mode = Mode::from_raw_mode(0o777);

pub(super) fn mkdir(context: &FsContext, path: &Path) -> Result<()> {
    // The rules judge where the links lead. The walk below follows none, so it ends just there.
    let path = context.view.real_path(path)?;
    check_depth(&path)?;

    let mut dir = Dir::root(context.view.guard.as_ref())?;
    let mut names = path.strip_prefix("/").unwrap_or(&path).iter();
    while let Some(name) = names.next() {
        let location = dir.locate(name)?;
        if !is_directory(&location)? {
            // The rest of the path is checked first, so that its refusal leaves no new parent.
            location.check_below(names.as_path())?;
            create(&location)?;
        }
        dir = location.enter()?;
    }
    Ok(())
}

/// Makes one directory. It is no failure if somebody else has made it meanwhile.
fn create(location: &Location) -> Result<()> {
    let Err(error) = location.create_directory(NEW_DIRECTORY_MODE) else {
        return location.dir.sync();
    };
    if is_directory(location)? {
        return Ok(());
    }
    Err(error)
}

fn is_directory(location: &Location) -> Result<bool> {
    Ok(location.try_stat()?.is_some_and(|stat| stat.kind.is_dir()))
}
