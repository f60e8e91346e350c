//! Works out what an edit really changes, and shows that as a diff.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops};

use super::line_at;

/// After this long, the rest of a diff is made coarser.
const MAX_DIFF_TIME: Duration = Duration::from_millis(200);

/// The unchanged lines that are shown on each side of a change.
const CONTEXT_LINES: usize = 2;

/// The most bytes that are shown on each side of an edit, since one line may be a whole file.
const MAX_CONTEXT_BYTES: usize = 400;

/// A piece of an edit's `old`, and what takes its place.
pub(super) struct Change<'a> {
    pub old: Range<usize>,
    pub new: &'a str,
}

/// Returns the least pieces in which the two differ, in order.
pub(super) fn changes_between<'a>(old: &str, new: &'a str) -> Vec<Change<'a>> {
    let old_starts = line_starts(old);
    let new_starts = line_starts(new);
    let mut changes = Vec::new();
    let mut add = |old_lines: Range<usize>, new_lines: Range<usize>| {
        let replaced = old_starts[old_lines.start]..old_starts[old_lines.end];
        let new = &new[new_starts[new_lines.start]..new_starts[new_lines.end]];
        changes.push(trimmed(old, replaced, new));
    };

    for operation in diff_of(&lines_of(old), &lines_of(new)) {
        match operation.as_tag_tuple() {
            (DiffTag::Equal, _, _) => {}
            // Lines that are changed one for one each keep their own ending.
            (_, old_lines, new_lines) if old_lines.len() == new_lines.len() => {
                for (old_line, new_line) in old_lines.zip(new_lines) {
                    add(old_line..old_line + 1, new_line..new_line + 1);
                }
            }
            (_, old_lines, new_lines) => add(old_lines, new_lines),
        }
    }
    changes
}

/// Returns the change of `old[replaced]` to `new`, less what both begin and end with.
fn trimmed<'a>(old: &str, replaced: Range<usize>, new: &'a str) -> Change<'a> {
    let old = &old[replaced.clone()];
    let prefix = common_length(old.chars(), new.chars());
    let suffix = common_length(old[prefix..].chars().rev(), new[prefix..].chars().rev());
    Change {
        old: replaced.start + prefix..replaced.end - suffix,
        new: &new[prefix..new.len() - suffix],
    }
}

fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    let common = a.zip(b).take_while(|(a, b)| a == b);
    common.map(|(character, _)| character.len_utf8()).sum()
}

/// Returns the hunks of a unified diff for replacing `text[replaced]` with `new`.
pub(super) fn hunks(text: &str, replaced: Range<usize>, new: &str) -> String {
    let shown = with_context(text, &replaced);
    let after = [
        &text[shown.start..replaced.start],
        new,
        &text[replaced.end..shown.end],
    ];
    let after = after.concat();
    let first_line = line_at(text, shown.start);
    let old_lines = lines_of(&text[shown]);
    let new_lines = lines_of(&after);

    let mut diff = String::new();
    for group in group_diff_ops(diff_of(&old_lines, &new_lines), CONTEXT_LINES) {
        let old_start = first_line + group.first().map_or(0, |it| it.old_range().start);
        let new_start = first_line + group.first().map_or(0, |it| it.new_range().start);
        let old_count: usize = group.iter().map(|it| it.old_range().len()).sum();
        let new_count: usize = group.iter().map(|it| it.new_range().len()).sum();
        diff += &format!("@@ -{old_start},{old_count} +{new_start},{new_count} @@\n");

        for operation in &group {
            for change in operation.iter_changes(&old_lines, &new_lines) {
                let line = change.value().trim_end_matches('\n');
                diff += &format!("{}{line}\n", change.tag());
            }
        }
    }
    diff
}

/// Widens a range to whole lines, and by the lines of context.
fn with_context(text: &str, range: &Range<usize>) -> Range<usize> {
    let earliest = text.ceil_char_boundary(range.start.saturating_sub(MAX_CONTEXT_BYTES));
    let latest = text.floor_char_boundary(range.end + MAX_CONTEXT_BYTES);

    let mut newlines_before = text[earliest..range.start].rmatch_indices('\n');
    let mut newlines_after = text[range.end..latest].match_indices('\n');
    let start = newlines_before.nth(CONTEXT_LINES);
    let end = newlines_after.nth(CONTEXT_LINES);
    start.map_or(earliest, |(index, _)| earliest + index + 1)
        ..end.map_or(latest, |(index, _)| range.end + index + 1)
}

fn lines_of(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Returns where each line begins, and then where the text ends.
fn line_starts(text: &str) -> Vec<usize> {
    let mut starts = vec![0];
    let mut end = 0;
    for line in text.split_inclusive('\n') {
        end += line.len();
        starts.push(end);
    }
    starts
}

fn diff_of(old: &[&str], new: &[&str]) -> Vec<DiffOp> {
    let deadline = Instant::now() + MAX_DIFF_TIME;
    capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline))
}
