//! The history of a revision, in the order and the form of `git log`.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::io::Write;
use std::time::SystemTime;

use alcove_guest::Result;
use gix_hash::ObjectId;
use gix_object::CommitRef;
use gix_object::bstr::ByteSlice;
use gix_object::date::time::format;

use crate::reports::check_limits;
use crate::repository::{Repository, parse_commit, time_of};

/// The most commits in one log. It is made whole for its size, which must fit `limits.timeout`.
const MAX_COMMITS: usize = 10_000;

/// The digits of a hash that git shows where it abbreviates one, in a small repository.
pub const SHORT_DIGITS: usize = 7;

/// A commit that is yet to be shown. The newest is the greatest, and of two with one time the one
/// that was found first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Waiting {
    time: Option<SystemTime>,
    number: Reverse<usize>,
    id: ObjectId,
}

/// `shallow` has the commits whose parents the repository lacks.
pub fn render(
    repository: &mut Repository,
    start: ObjectId,
    shallow: &BTreeSet<ObjectId>,
) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    let mut seen = HashSet::new();
    let mut queue = BinaryHeap::new();
    let mut found = vec![start];

    for count in 0.. {
        for id in found.drain(..) {
            if seen.insert(id) {
                let time = time_of(&parse_commit(id, &repository.read_commit(id)?)?);
                let number = Reverse(seen.len());
                queue.push(Waiting { time, number, id });
            }
        }
        if count == MAX_COMMITS {
            break;
        }
        let Some(next) = queue.pop() else {
            break;
        };

        let data = repository.read_commit(next.id)?;
        let commit = parse_commit(next.id, &data)?;
        found = parents_of(next.id, &commit, shallow);
        if count > 0 {
            writeln!(text)?;
        }
        write_commit(&mut text, next.id, &commit, &found)?;
        check_limits(&text)?;
    }

    if !queue.is_empty() {
        writeln!(
            text,
            "\nThis ends after {MAX_COMMITS} commits. The rest is in the logs of:"
        )?;
        while let Some(next) = queue.pop() {
            writeln!(text, "{}", next.id)?;
        }
    }
    Ok(text)
}

pub fn parents_of(id: ObjectId, commit: &CommitRef, shallow: &BTreeSet<ObjectId>) -> Vec<ObjectId> {
    if shallow.contains(&id) {
        return Vec::new();
    }
    commit.parents().collect()
}

/// Writes a commit's heading and its message.
pub fn write_commit(
    text: &mut Vec<u8>,
    id: ObjectId,
    commit: &CommitRef,
    parents: &[ObjectId],
) -> Result<()> {
    writeln!(text, "commit {id}")?;
    if parents.len() > 1 {
        write!(text, "Merge:")?;
        for parent in parents {
            write!(text, " {}", parent.to_hex_with_len(SHORT_DIGITS))?;
        }
        writeln!(text)?;
    }

    match commit.author() {
        Ok(author) => {
            let date = author.time().unwrap_or_default();
            writeln!(text, "Author: {} <{}>", author.name, author.email)?;
            writeln!(text, "Date:   {}", date.format_or_unix(format::DEFAULT))?;
        }
        // Some old histories have an author in another form.
        Err(_) => writeln!(text, "Author: {}", commit.author)?,
    }

    // The indent keeps a message from passing for a heading, or for a line of a patch.
    let message = commit.message.to_str_lossy();
    let lines = message.trim_end().lines().map(str::trim_end);
    for (number, line) in lines.skip_while(|line| line.is_empty()).enumerate() {
        if number == 0 {
            writeln!(text)?;
        }
        writeln!(text, "    {line}")?;
    }
    Ok(())
}
