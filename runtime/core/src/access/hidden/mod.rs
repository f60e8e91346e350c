//! The globs that a token hides, matched at a cost that its maker cannot raise.
//!
//! Anybody who can sign in can make a token, and its globs are matched at each of its calls, on the
//! runtime's threads. A `GlobSet` would not do: a hostile one takes 10 MiB of cache on each thread,
//! and would have to be matched afresh from each nested root.
//!
//! So this is the shift-and algorithm. A path is read once, with a `/` before each name. Each
//! character of each glob has a position, which is one bit, and that bit is set while the glob up
//! to there matches what has been read. A byte moves all the bits on at once. The time is the
//! path's length times one word for each 64 positions, and no memory is taken.

mod syntax;
#[cfg(test)]
mod tests;

use self::syntax::{ByteSet, Item};
use crate::resource::{Error, Result};

/// The most positions of a token together with the tokens above it. The longest URI then takes
/// about half a million steps of one word.
pub(super) const MAX_POSITIONS: usize = 2048;

const WORD_BITS: usize = u64::BITS as usize;

/// One bit for each position.
type Positions = [u64; MAX_POSITIONS / WORD_BITS];

#[derive(Default)]
pub(super) struct HiddenGlobs {
    positions: usize,
    words: Vec<Word>,
}

/// What 64 positions are. Each field has a bit for each of them.
struct Word {
    /// For each byte, the positions that it matches.
    matching: [u64; 256],
    /// The `/` that each glob begins with.
    first: u64,
    last: u64,
    /// Those that a `*` follows, which stay set to the end of the name.
    starred: u64,
    /// The `/` that a `**/` follows. Once it is set, each later `/` sets it again.
    recursive: u64,
}

/// How far the globs have matched a path.
pub(super) struct Progress<'a> {
    words: &'a [Word],
    current: Positions,
    /// The recursive positions that have been reached.
    reached: Positions,
}

/// Whether a folder is a root, below which each glob begins afresh.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Folder {
    Root,
    Other,
}

impl HiddenGlobs {
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut hidden = Self::default();
        for glob in globs {
            for alternative in syntax::parse(glob)? {
                hidden.add(&alternative)?;
            }
        }
        Ok(hidden)
    }

    pub fn is_empty(&self) -> bool {
        self.positions == 0
    }

    pub fn positions(&self) -> usize {
        self.positions
    }

    /// Returns how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        self.words.capacity() * size_of::<Word>()
    }

    pub fn start(&self) -> Progress<'_> {
        Progress {
            words: &self.words,
            current: Positions::default(),
            reached: Positions::default(),
        }
    }

    fn add(&mut self, glob: &[Item]) -> Result<()> {
        let (word, bit) = self.push(ByteSet::of(b'/'))?;
        word.first |= bit;

        let mut names = glob.split(|item| *item == Item::Slash).peekable();
        while let Some(name) = names.next() {
            let is_last = names.peek().is_none();
            // A last `**` is left as two stars, since what matches a folder covers all below it.
            if name == [Item::Star, Item::Star] && !is_last {
                let (word, bit) = self.newest();
                word.recursive |= bit;
                continue;
            }
            for item in name {
                if let Item::OneOf(bytes) = item {
                    self.push(*bytes)?;
                } else {
                    let (word, bit) = self.newest();
                    word.starred |= bit;
                }
            }
            if !is_last {
                self.push(ByteSet::of(b'/'))?;
            }
        }

        let (word, bit) = self.newest();
        word.last |= bit;
        Ok(())
    }

    /// Adds a position that matches `bytes`, and returns it as [`Self::newest`] does.
    fn push(&mut self, bytes: ByteSet) -> Result<(&mut Word, u64)> {
        if self.positions == MAX_POSITIONS {
            return Err(too_long());
        }
        if self.positions.is_multiple_of(WORD_BITS) {
            self.words.reserve_exact(1);
            self.words.push(Word {
                matching: [0; 256],
                first: 0,
                last: 0,
                starred: 0,
                recursive: 0,
            });
        }
        self.positions += 1;

        let (word, bit) = self.newest();
        for byte in bytes.iter() {
            word.matching[usize::from(byte)] |= bit;
        }
        Ok((word, bit))
    }

    /// Returns the word and the bit of the position that was added last.
    fn newest(&mut self) -> (&mut Word, u64) {
        let index = self.positions - 1;
        (&mut self.words[index / WORD_BITS], 1 << (index % WORD_BITS))
    }
}

impl Progress<'_> {
    /// Goes into the folder that has been read, and returns whether a glob could match in it.
    pub fn enter(&mut self, folder: Folder) -> bool {
        let mut carry = 0;
        let mut any = 0;
        let states = self.current.iter_mut().zip(&mut self.reached);
        for (word, (current, reached)) in self.words.iter().zip(states) {
            // The end of one glob must not lead to the start of the next.
            let moved = ((*current << 1) | carry) & !word.first;
            carry = *current >> (WORD_BITS - 1);

            *current = (moved & word.matching[usize::from(b'/')]) | *reached;
            if folder == Folder::Root {
                *current |= word.first;
            }
            *reached |= *current & word.recursive;
            any |= *current;
        }
        any != 0
    }

    /// Reads a name in the folder that was entered, and returns whether a glob matches it.
    pub fn read(&mut self, name: &[u8]) -> bool {
        for &byte in name {
            let mut carry = 0;
            for (word, current) in self.words.iter().zip(&mut self.current) {
                let moved = ((*current << 1) | carry) & !word.first;
                carry = *current >> (WORD_BITS - 1);
                *current = (moved & word.matching[usize::from(byte)]) | (*current & word.starred);
            }
        }
        let mut words = self.words.iter().zip(&self.current);
        words.any(|(word, current)| current & word.last != 0)
    }
}

pub(super) fn too_long() -> Error {
    Error::invalid(format!(
        "a token and those above it hide globs of {MAX_POSITIONS} characters at most, \
         with each {{a,b}} written out"
    ))
}
