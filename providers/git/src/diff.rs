//! What a commit changed against its first parent, as a patch that `git apply` takes.

use std::collections::BTreeSet;
use std::io::Write;

use alcove_guest::{Result, time_left};
use gix_hash::ObjectId;
use gix_object::tree::EntryKind;
use similar::TextDiff;

use crate::changes::{self, Changed};
use crate::log::{SHORT_DIGITS, parents_of, write_commit};
use crate::reports::check_limits;
use crate::repository::{Commit, Repository, parse_commit};
use crate::snapshot::TreeEntry;

/// A larger file is said to differ, as a binary one is, and its lines are not compared.
const MAX_TEXT_BYTES: u64 = 2 * 1024 * 1024;

/// A file is binary if it has a NUL within this many bytes, as in git.
const BINARY_PROBE_BYTES: usize = 8000;

/// The search for the shortest diff of one file gets one part in this many of the time that is
/// left. After that it settles for a longer one.
const TIME_FRACTION: u32 = 8;

/// What a patch calls the side on which a file is missing.
const NO_FILE: &str = "/dev/null";

/// Returns the files, links and submodules that `commit` changed.
pub fn changed_files(
    repository: &mut Repository,
    commit: Commit,
    shallow: &BTreeSet<ObjectId>,
) -> Result<Vec<Changed>> {
    let data = repository.read_commit(commit.id)?;
    let parents = parents_of(commit.id, &parse_commit(commit.id, &data)?, shallow);
    let parent = match parents.first() {
        Some(&parent) => repository.peel(parent)?,
        None => None,
    };

    let mut changes = changes::between(repository, parent.map(Commit::top), Some(commit.top()))?;
    for changed in &mut changes {
        changed.old.take_if(|entry| entry.mode == EntryKind::Tree);
        changed.new.take_if(|entry| entry.mode == EntryKind::Tree);
    }
    changes.retain(|changed| changed.old != changed.new);
    Ok(changes)
}

pub fn render(
    repository: &mut Repository,
    id: ObjectId,
    shallow: &BTreeSet<ObjectId>,
    changes: &[Changed],
) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let data = repository.read_commit(id)?;
    let commit = parse_commit(id, &data)?;
    write_commit(&mut text, id, &commit, &parents_of(id, &commit, shallow))?;
    if !changes.is_empty() {
        writeln!(text)?;
    }

    for &Changed { ref path, old, new } in changes {
        // A patch cannot turn a file into a link, so it removes the one and adds the other.
        if old
            .zip(new)
            .is_some_and(|(old, new)| old.kind() != new.kind())
        {
            write_file(&mut text, repository, path, old, None)?;
            write_file(&mut text, repository, path, None, new)?;
        } else {
            write_file(&mut text, repository, path, old, new)?;
        }
        check_limits(&text)?;
    }
    Ok(text)
}

fn write_file(
    text: &mut Vec<u8>,
    repository: &mut Repository,
    path: &str,
    old: Option<TreeEntry>,
    new: Option<TreeEntry>,
) -> Result<()> {
    let old_name = quoted(&format!("a/{path}"));
    let new_name = quoted(&format!("b/{path}"));
    writeln!(text, "diff --git {old_name} {new_name}")?;

    let mut same_mode = String::new();
    match (old.map(mode_of), new.map(mode_of)) {
        (None, Some(mode)) => writeln!(text, "new file mode {mode}")?,
        (Some(mode), None) => writeln!(text, "deleted file mode {mode}")?,
        (Some(old), Some(new)) if old != new => writeln!(text, "old mode {old}\nnew mode {new}")?,
        (mode, _) => same_mode = format!(" {}", mode.unwrap_or_default()),
    }
    if old.map(|old| old.id) == new.map(|new| new.id) {
        return Ok(());
    }
    writeln!(
        text,
        "index {}..{}{same_mode}",
        short_id(old),
        short_id(new)
    )?;

    let old_name = old.map_or(NO_FILE, |_| &old_name);
    let new_name = new.map_or(NO_FILE, |_| &new_name);
    match text_of(repository, old)?.zip(text_of(repository, new)?) {
        None => writeln!(text, "Binary files {old_name} and {new_name} differ")?,
        Some((old, new)) if old == new => {}
        Some((old, new)) => {
            writeln!(text, "--- {old_name}\n+++ {new_name}")?;
            write_hunks(text, &old, &new)?;
        }
    }
    Ok(())
}

/// Only a line feed ends a line for git, so the library is not left to split them.
fn write_hunks(text: &mut Vec<u8>, old: &[u8], new: &[u8]) -> Result<()> {
    let old_lines: Vec<_> = old.split_inclusive(|&byte| byte == b'\n').collect();
    let new_lines: Vec<_> = new.split_inclusive(|&byte| byte == b'\n').collect();
    let diff = TextDiff::configure()
        .timeout(time_left() / TIME_FRACTION)
        .diff_slices(&old_lines, &new_lines);

    for hunk in diff.unified_diff().iter_hunks() {
        writeln!(text, "{}", hunk.header())?;
        for line in hunk.iter_changes() {
            write!(text, "{}", line.tag())?;
            text.extend_from_slice(line.value());
            if !text.ends_with(b"\n") {
                writeln!(text, "\n\\ No newline at end of file")?;
            }
        }
    }
    Ok(())
}

/// Returns the content of one side, or `None` if it is binary or too large.
fn text_of(repository: &mut Repository, entry: Option<TreeEntry>) -> Result<Option<Vec<u8>>> {
    let Some(TreeEntry { mode, id }) = entry else {
        return Ok(Some(Vec::new()));
    };
    if mode == EntryKind::Commit {
        return Ok(Some(format!("Subproject commit {id}\n").into()));
    }
    if repository.objects.size(id)? > MAX_TEXT_BYTES {
        return Ok(None);
    }
    let content = repository.objects.read_blob(id)?;
    let is_binary = content.iter().take(BINARY_PROBE_BYTES).any(|&it| it == 0);
    Ok((!is_binary).then_some(content))
}

fn mode_of(entry: TreeEntry) -> String {
    entry.mode.as_octal_str().to_string()
}

fn short_id(entry: Option<TreeEntry>) -> String {
    match entry {
        Some(entry) => entry.id.to_hex_with_len(SHORT_DIGITS).to_string(),
        None => "0".repeat(SHORT_DIGITS),
    }
}

/// Quotes a name as C does if it has a character that could pass for part of the patch.
fn quoted(name: &str) -> String {
    let is_special = |it: char| it.is_ascii_control() || it == '"' || it == '\\';
    if !name.contains(is_special) {
        return name.to_owned();
    }
    let mut text = String::from('"');
    for character in name.chars() {
        if is_special(character) {
            text += &format!("\\{:03o}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text + "\""
}
