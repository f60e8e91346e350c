//! Finds the lines of a file that are most like a text which it does not hold.

use std::time::{Duration, Instant};

use alcove_core::text::truncated;

use super::line_at;

/// After this long, the best so far will do.
const MAX_TIME: Duration = Duration::from_secs(1);

/// The most bytes of one line that are compared.
const MAX_COMPARED_BYTES: usize = 200;

/// The most lines that are compared at one place, and shown.
const MAX_LINES: usize = 20;

/// The most bytes that are shown.
const MAX_SHOWN_BYTES: usize = 2048;

/// Two lines that are less alike than this, from 0 to 1, have nothing to do with each other.
const MIN_LIKENESS: f64 = 0.4;

/// Returns the number of the first of the nearest lines, and those lines.
///
/// The longest line of `wanted` says most. So only the places where a line is like that one are
/// compared in full.
pub(super) fn nearest(text: &str, wanted: &str) -> Option<(usize, String)> {
    let wanted: Vec<_> = wanted.lines().take(MAX_LINES).collect();
    let anchor = (0..wanted.len()).max_by_key(|&index| wanted[index].trim().len())?;
    let deadline = Instant::now() + MAX_TIME;

    let mut best: Option<(f64, usize)> = None;
    let mut line_start = 0;
    for line in text.split_inclusive('\n') {
        if likeness(line, wanted[anchor]) >= MIN_LIKENESS {
            let start = start_of_line_above(text, line_start, anchor);
            let pairs = text[start..].lines().zip(&wanted);
            let score = pairs.map(|(line, wanted)| likeness(line, wanted)).sum();
            if best.is_none_or(|(best_score, _)| score > best_score) {
                best = Some((score, start));
            }
        }
        line_start += line.len();
        if Instant::now() >= deadline {
            break;
        }
    }

    let (_, start) = best?;
    let lines: Vec<_> = text[start..].lines().take(wanted.len()).collect();
    let shown = truncated(lines.join("\n"), MAX_SHOWN_BYTES);
    Some((line_at(text, start), shown))
}

/// Returns the start of the line that is `count` above the one at `line_start`, or of the text.
fn start_of_line_above(text: &str, line_start: usize, count: usize) -> usize {
    let newline = text[..line_start].rmatch_indices('\n').nth(count);
    newline.map_or(0, |(index, _)| index + 1)
}

/// White space does not count, since it is what a model most often gets wrong.
fn likeness(a: &str, b: &str) -> f64 {
    let compared = |line: &'_ str| {
        let line = line.trim();
        line[..line.floor_char_boundary(MAX_COMPARED_BYTES)].to_lowercase()
    };
    strsim::sorensen_dice(&compared(a), &compared(b))
}
