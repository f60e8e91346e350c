//! Globs that deny. One that matches a folder covers all below it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::resource::{Error, Result, compile_pattern};

/// The characters that make a name of a pattern more than a plain name.
const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// One pattern, parsed.
#[derive(Clone)]
pub(super) struct Pattern {
    globs: Vec<Glob>,
    /// The plain names that it begins with.
    prefix: Vec<String>,
    /// The number of names in what it matches, unless that varies.
    depth: Option<usize>,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self> {
        // With the second form, one match does the work of one for each ancestor.
        let mut globs = compile_pattern(text, "")?;
        globs.extend(compile_pattern(text, "/**")?);

        let names = text.split('/');
        let prefix = names.clone().take_while(|name| !name.contains(WILDCARDS));
        // A group may hold a `/`, and a class may match one.
        let has_fixed_depth = !text.contains("**") && !text.contains(['{', '[']);
        Ok(Self {
            globs,
            prefix: prefix.map(str::to_owned).collect(),
            depth: has_fixed_depth.then(|| names.count()),
        })
    }

    /// Whether it could match something below the folder `path` without matching `path` too.
    pub fn may_match_below(&self, path: &[u8]) -> bool {
        let names = path.split(|&byte| byte == b'/');
        let mut pairs = names.clone().zip(&self.prefix);
        let is_on_its_way = pairs.all(|(name, plain)| name == plain.as_bytes());
        is_on_its_way && self.depth.is_none_or(|depth| names.count() < depth)
    }
}

/// Patterns that are matched all at once.
#[derive(Default)]
pub(super) struct PatternSet {
    set: GlobSet,
    /// The index of the pattern that each glob of the set came from.
    pattern_of_glob: Vec<usize>,
}

impl PatternSet {
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a Pattern>) -> Result<Self> {
        let mut builder = GlobSetBuilder::new();
        let mut pattern_of_glob = Vec::new();
        for (index, pattern) in patterns.into_iter().enumerate() {
            for glob in &pattern.globs {
                builder.add(glob.clone());
                pattern_of_glob.push(index);
            }
        }

        let set = builder
            .build()
            .map_err(|error| Error::invalid(&error).with_source(error))?;
        Ok(Self {
            set,
            pattern_of_glob,
        })
    }

    pub fn covers(&self, path: &[u8]) -> bool {
        self.set.is_match(OsStr::from_bytes(path))
    }

    /// Returns the index of each pattern that covers `path`, perhaps more than once.
    pub fn covering(&self, path: &[u8]) -> impl Iterator<Item = usize> {
        // Most paths match nothing, and that is quicker to find out than which globs match.
        let mut globs = Vec::new();
        if self.covers(path) {
            globs = self.set.matches(OsStr::from_bytes(path));
        }
        globs.into_iter().map(|glob| self.pattern_of_glob[glob])
    }
}
