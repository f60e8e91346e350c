//! `alcove provider upgrade-sdk`, which brings a project's copy of the SDK up to this program's.
//!
//! Nothing tells an author's edit of that copy from what an earlier release wrote. So no file is
//! ever overwritten or removed: each one that is in the way is moved to a folder of old files.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_core::resource::{Error, Result};

use super::scaffold::{Language, write_file};

/// The folder of the project that takes the old files. It gets a number if the name is taken.
const OLD_FILES: &str = "sdk.old";

pub(super) fn run(project: &Path) -> Result<()> {
    let language = language_of(project)?;
    let new_files: Vec<_> = language.sdk_files().collect();

    let mut outdated = Vec::new();
    for (path, text) in &new_files {
        if !fs::read(project.join(path)).is_ok_and(|present| present == text.as_bytes()) {
            outdated.push((path, text));
        }
    }

    // A module that the SDK no longer has may clash with a new one, as `http.rs` does with `http/`.
    let mut in_the_way = Vec::new();
    if language == Language::Rust {
        find_modules(project, Path::new("sdk/src"), &mut in_the_way)?;
        in_the_way.retain(|module| !new_files.iter().any(|(path, _)| module == Path::new(path)));
    }
    if outdated.is_empty() && in_the_way.is_empty() {
        return output::line(format!("the SDK in {} is up to date", project.display()));
    }

    in_the_way.extend(outdated.iter().map(|(path, _)| PathBuf::from(path)));
    in_the_way.retain(|path| project.join(path).symlink_metadata().is_ok());
    let mut report = format!("upgraded the SDK in {}", project.display());
    if !in_the_way.is_empty() {
        let old_files = set_aside(project, &in_the_way)?;
        report += &format!(
            "; the files that it replaced are in {}, which you can delete unless you changed them",
            old_files.display()
        );
    }

    for (path, text) in outdated {
        write_file(project, path, text)?;
    }
    output::line(report)
}

/// Returns the language of a project, as far as its copy of the SDK tells. Python's and
/// JavaScript's are the same.
fn language_of(project: &Path) -> Result<Language> {
    for (language, folder, part) in [
        (Language::Rust, "sdk", "wit"),
        (Language::Python, "wit/deps/alcove", ""),
    ] {
        let folder = project.join(folder);
        if !has_wit(&folder.join(part)) {
            continue;
        }
        if folder.is_symlink() {
            return Err(Error::invalid(format!(
                "{} is a link and not the project's own copy, so upgrade what it leads to",
                folder.display()
            )));
        }
        return Ok(language);
    }
    Err(Error::not_found(format!(
        "{} has no copy of the SDK: give a folder that `alcove provider new` wrote",
        project.display()
    )))
}

/// Returns whether `folder` has our WIT, or is as empty as an upgrade that was cut off leaves it.
fn has_wit(folder: &Path) -> bool {
    let is_empty = folder.read_dir().is_ok_and(|mut it| it.next().is_none());
    let wit = fs::read_to_string(folder.join("provider.wit"));
    is_empty || wit.is_ok_and(|wit| wit.contains("package alcove:provider@"))
}

/// Adds the Rust files below `folder` to `modules`. All paths are relative to the project.
fn find_modules(project: &Path, folder: &Path, modules: &mut Vec<PathBuf>) -> Result<()> {
    let full_path = project.join(folder);
    let entries = match full_path.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.map_err(Error::at(&full_path))?,
    };
    for entry in entries {
        let entry = entry.map_err(Error::at(&full_path))?;
        let path = folder.join(entry.file_name());
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            find_modules(project, &path, modules)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.push(path);
        }
    }
    Ok(())
}

/// Moves the project's files at `paths` into a new folder, and returns that.
fn set_aside(project: &Path, paths: &[PathBuf]) -> Result<PathBuf> {
    let mut old_files = project.join(OLD_FILES);
    let mut number = 1;
    while old_files.symlink_metadata().is_ok() {
        number += 1;
        old_files = project.join(format!("{OLD_FILES}.{number}"));
    }

    for path in paths {
        let source = project.join(path);
        let destination = old_files.join(path);
        if let Some(parent) = destination.parent() {
            fs::create_dir_all(parent).map_err(Error::at(parent))?;
        }
        fs::rename(&source, &destination).map_err(Error::at(&source))?;
    }
    Ok(old_files)
}
