//! Parses a hidden glob, and writes out its groups. The syntax is that of a watch's globs.

use super::{MAX_POSITIONS, too_long};
use crate::resource::{Error, Result, Uri, compile_pattern};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Item {
    /// One byte of a name.
    OneOf(ByteSet),
    Star,
    Slash,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct ByteSet([u64; 4]);

/// Globs with no group, any of which may match.
type Alternatives = Vec<Vec<Item>>;

impl Item {
    fn literal(byte: u8) -> Self {
        match byte {
            b'/' => Self::Slash,
            _ => Self::OneOf(ByteSet::of(byte)),
        }
    }
}

impl ByteSet {
    pub fn of(byte: u8) -> Self {
        let mut set = Self::default();
        set.insert(byte);
        set
    }

    /// Returns the bytes that `is_wanted` picks, but for `/`, which no wildcard matches.
    fn in_name(is_wanted: impl Fn(u8) -> bool) -> Self {
        let mut set = Self::default();
        for byte in (0..=u8::MAX).filter(|&byte| byte != b'/' && is_wanted(byte)) {
            set.insert(byte);
        }
        set
    }

    fn insert(&mut self, byte: u8) {
        self.0[usize::from(byte / 64)] |= 1 << (byte % 64);
    }

    pub fn iter(self) -> impl Iterator<Item = u8> {
        (0..=u8::MAX).filter(move |byte| self.0[usize::from(byte / 64)] & (1 << (byte % 64)) != 0)
    }
}

/// Parses a glob, and refuses one that could never match, since its maker would trust it.
pub(super) fn parse(glob: &str) -> Result<Alternatives> {
    let trimmed = glob.trim_start_matches("./").trim_end_matches('/');
    let is_uri = trimmed
        .split_once(":/")
        .is_some_and(|(scheme, _)| Uri::is_scheme(scheme));
    if is_uri
        || trimmed.starts_with("~/")
        || !trimmed.split('/').all(|name| Uri::is_name(name.as_bytes()))
    {
        return Err(Error::invalid(format!(
            "{glob:?} would hide nothing: a glob matches below each root, as \"**/.env\" does"
        )));
    }
    // This words the errors of syntax, and bounds the depth to which the parser recurses.
    compile_pattern(trimmed, "")?;

    let mut parser = Parser {
        rest: trimmed.as_bytes(),
        open_groups: 0,
    };
    let mut alternatives = parser.sequence()?;
    // A path such as `pages/[id]` looks like a glob, so it is matched literally as well.
    if trimmed.contains(['[', '{']) {
        alternatives.push(trimmed.bytes().map(Item::literal).collect());
    }
    Ok(alternatives)
}

struct Parser<'a> {
    rest: &'a [u8],
    open_groups: usize,
}

impl Parser<'_> {
    /// Parses up to the end of the glob, or of the group's alternative that it is in.
    fn sequence(&mut self) -> Result<Alternatives> {
        let mut heads = vec![Vec::new()];
        loop {
            if self.open_groups > 0 && matches!(self.rest, [b',' | b'}', ..]) {
                return Ok(heads);
            }
            let item = match self.next() {
                None => return Ok(heads),
                Some(b'{') => {
                    heads = combine(&heads, &self.group()?)?;
                    continue;
                }
                Some(b'*') => Item::Star,
                Some(b'?') => Item::OneOf(ByteSet::in_name(|_| true)),
                Some(b'[') => Item::OneOf(self.class()?),
                Some(b'\\') => Item::literal(self.next().unwrap_or(b'\\')),
                Some(byte) => Item::literal(byte),
            };
            for head in &mut heads {
                head.push(item);
            }
            check_size(size_of_all(&heads))?;
        }
    }

    /// Parses what follows a `{`.
    fn group(&mut self) -> Result<Alternatives> {
        self.open_groups += 1;
        let mut alternatives = self.sequence()?;
        while self.next() == Some(b',') {
            alternatives.extend(self.sequence()?);
            check_size(size_of_all(&alternatives))?;
        }
        self.open_groups -= 1;
        Ok(alternatives)
    }

    /// Parses what follows a `[`.
    fn class(&mut self) -> Result<ByteSet> {
        let is_negated = matches!(self.rest, [b'!' | b'^', ..]);
        if is_negated {
            self.next();
        }
        // A `]` that comes first is a member.
        let end = self.rest.iter().skip(1).position(|&byte| byte == b']');
        let length = end.map_or(self.rest.len(), |index| index + 1);
        let (mut members, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.next();

        if !members.is_ascii() || members.windows(2).any(|pair| pair == b"[:") {
            return Err(Error::invalid(
                "in a hidden glob, [..] takes ASCII characters and ranges, as [a-z_] has",
            ));
        }
        let mut ranges = Vec::new();
        while let [first, rest @ ..] = members {
            let mut last = first;
            members = rest;
            // A watch and a policy read `[a-c-e]` as `[a-e]`, and a token must hide no less.
            while let [b'-', end, rest @ ..] = members {
                last = end;
                members = rest;
            }
            ranges.push(*first..=*last);
        }
        let is_member = |byte| ranges.iter().any(|range| range.contains(&byte));
        Ok(ByteSet::in_name(|byte| is_member(byte) != is_negated))
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }
}

/// Returns each of `heads` followed by each of `tails`.
fn combine(heads: &Alternatives, tails: &Alternatives) -> Result<Alternatives> {
    let mut combined = Vec::new();
    let mut size = 0;
    for head in heads {
        for tail in tails {
            size += 1 + head.len() + tail.len();
            check_size(size)?;
            combined.push([head.as_slice(), tail].concat());
        }
    }
    Ok(combined)
}

/// Returns about how many positions these would take.
fn size_of_all(alternatives: &Alternatives) -> usize {
    alternatives.iter().map(|glob| 1 + glob.len()).sum()
}

fn check_size(size: usize) -> Result<()> {
    if size > MAX_POSITIONS {
        return Err(too_long());
    }
    Ok(())
}
