//! Globs that deny. One that matches a folder covers all below it.
//!
//! A pattern `p` is compiled as `p/**`, and matched against a path with a `/` after it. One pass
//! over the path then does the work of a match for each of its ancestors.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{Glob, GlobSet};

use crate::resource::{Error, Result, compile_pattern};

/// The characters that make a name of a pattern more than a plain name.
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// The most bytes of globs that are compiled together. `globset` refuses an automaton of more than
/// 10 MiB, which so few cannot reach, and so patterns that each compile also do as a set.
const MAX_PART_BYTES: usize = 32 * 1024;

/// What a `?` or a `[..]` counts for after a `*`. There it doubles the states that matching can be
/// in, and once those outgrow their cache, each path is matched the slow way.
const COST_AFTER_STAR: usize = 10;

/// One pattern, parsed.
#[derive(Clone)]
pub(super) struct Pattern {
    text: String,
    globs: Vec<Glob>,
    /// The plain names that it begins with.
    prefix: Vec<String>,
    /// The number of names in what it matches, unless that varies.
    depth: Option<usize>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        // `a/**` covers what is in `a` and not `a` itself, as `a/*` does.
        let glob = match text.rsplit('/').next() {
            Some("**") => &text[..text.len() - 1],
            _ => text,
        };
        // A glob that ends in half an escape would pass with the suffix after it.
        compile_pattern(text, "")?;

        let names = text.split('/');
        let prefix = names.clone().take_while(|name| !name.contains(WILDCARDS));
        // A group may hold a `/`, and a class may match one.
        let has_fixed_depth = !text.contains("**") && !text.contains(['{', '[']);
        Ok(Self {
            text: text.to_owned(),
            globs: compile_pattern(glob, "/**")?,
            prefix: prefix.map(str::to_owned).collect(),
            depth: has_fixed_depth.then(|| names.count()),
        })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn prefix(&self) -> &[String] {
        &self.prefix
    }

    pub fn depth(&self) -> Option<usize> {
        self.depth
    }

    /// Whether it could match something below the folder `path` without matching `path` too.
    #[cfg(test)]
    pub fn may_match_below(&self, path: &[u8]) -> bool {
        let names = path.split(|&byte| byte == b'/');
        let mut pairs = names.clone().zip(&self.prefix);
        let is_on_its_way = pairs.all(|(name, plain)| name == plain.as_bytes());
        is_on_its_way && self.depth.is_none_or(|depth| names.count() < depth)
    }

    /// Returns the number of its wildcards and alternatives, weighted by the work that each can add
    /// to a match.
    pub fn wildcard_cost(&self) -> usize {
        let mut cost = 0;
        let mut previous = None;
        let mut follows_star = false;
        for character in self.text.chars() {
            cost += match character {
                '*' if previous == Some('*') => 0,
                '?' | '[' if follows_star => COST_AFTER_STAR,
                '*' | '?' | '[' | '{' | ',' => 1,
                _ => 0,
            };
            follows_star |= character == '*';
            previous = Some(character);
        }
        cost
    }
}

/// Patterns that are matched all at once.
#[derive(Default)]
pub(super) struct PatternSet {
    parts: Vec<Part>,
}

/// Globs that are compiled together.
struct Part {
    set: GlobSet,
    /// The index of the pattern that each glob of the set came from.
    pattern_of_glob: Vec<usize>,
}

impl Part {
    fn new(globs: &[(usize, &Glob)]) -> Result<Self> {
        let set = GlobSet::new(globs.iter().map(|(_, glob)| glob))
            .map_err(|error| Error::invalid(&error).with_source(error))?;
        Ok(Self {
            set,
            pattern_of_glob: globs.iter().map(|(pattern, _)| *pattern).collect(),
        })
    }
}

impl PatternSet {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Result<Self> {
        let mut parts = Vec::new();
        let mut globs = Vec::new();
        let mut bytes = 0;
        for (index, pattern) in patterns.into_iter().enumerate() {
            for glob in &pattern.globs {
                if bytes + glob.glob().len() > MAX_PART_BYTES {
                    parts.push(Part::new(&globs)?);
                    globs.clear();
                    bytes = 0;
                }
                globs.push((index, glob));
                bytes += glob.glob().len();
            }
        }
        parts.push(Part::new(&globs)?);
        Ok(Self { parts })
    }

    #[cfg(test)]
    pub fn covers(&self, path: &[u8]) -> bool {
        !self.covering(path.to_vec()).is_empty()
    }

    /// Returns the index of each pattern that covers `path`, perhaps more than once.
    pub fn covering(&self, mut path: Vec<u8>) -> Vec<usize> {
        path.push(b'/');
        let folder = OsStr::from_bytes(&path);

        let mut patterns = Vec::new();
        for part in &self.parts {
            // Most paths match nothing, and that is quicker to find out than which globs match.
            if part.set.is_match(folder) {
                let globs = part.set.matches(folder).into_iter();
                patterns.extend(globs.map(|glob| part.pattern_of_glob[glob]));
            }
        }
        patterns
    }
}
