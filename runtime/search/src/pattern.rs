//! Compiles a query's text and its globs, and bounds what matching them can cost.
//!
//! A regex takes time in proportion to the text. At worst each byte of text costs one step for each
//! position of the pattern, and a match that has begun cannot be interrupted. So the positions are
//! bounded, and the more a pattern has, the shorter the longest line that it is matched against.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use alcove_core::resource::{Error, Filter, Result, TextQuery, compile_pattern};
use globset::GlobSet;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use regex_syntax::ParserBuilder;
use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{self, AssertionKind, Ast, GroupKind};
use regex_syntax::hir::{Hir, HirKind};

use crate::query::{Query, Target};

/// The longest pattern, in bytes.
const MAX_PATTERN_BYTES: usize = 4096;

/// The most positions in a pattern, once its repetitions are written out.
const MAX_POSITIONS: usize = 4096;

/// The most steps that one line may take, which is a few seconds.
const MAX_STEPS: usize = 1 << 28;

/// The longest line that any pattern is matched against. It is held in memory.
const MAX_LINE_BYTES: usize = 16 << 20;

/// The most memory for a compiled pattern. A `\w` takes about 50 KB, since it covers all Unicode.
pub(crate) const MAX_COMPILED_BYTES: usize = 4 << 20;

/// The most memory for the states that each thread caches while it matches.
const MAX_CACHE_BYTES: usize = 1 << 20;

/// The text of a query, compiled.
pub(crate) struct Pattern {
    pub regex: RegexMatcher,
    /// It is set in place of the regex for a query of names by glob.
    glob: Option<NameGlob>,
    pub max_line_bytes: usize,
    /// The query as a provider's own search gets it.
    pub for_provider: TextQuery,
}

struct NameGlob {
    set: GlobSet,
    is_of_path: bool,
    match_case: bool,
}

impl Pattern {
    /// Compiles the text, which may take some milliseconds.
    pub fn new(query: &Query) -> Result<Self> {
        if query.text.len() > MAX_PATTERN_BYTES {
            return Err(Error::invalid(format!(
                "a pattern is {MAX_PATTERN_BYTES} bytes long at most"
            )));
        }

        let source = match (query.is_glob, query.is_regex) {
            (true, _) => String::new(),
            (false, true) => for_lines(&query.text)?,
            (false, false) => regex_syntax::escape(&query.text),
        };
        let parsed = ParserBuilder::new().utf8(false).build().parse(&source);
        let parsed = parsed.map_err(|error| malformed(&query.text, &error))?;
        let positions = positions_of(&parsed);
        if positions > MAX_POSITIONS {
            return Err(Error::invalid(format!(
                "the pattern is too large: with its repetitions written out, it may have \
                 {MAX_POSITIONS} characters"
            )));
        }

        let regex = RegexMatcherBuilder::new()
            .case_insensitive(!query.match_case)
            .word(query.whole_word)
            .multi_line(true)
            .crlf(true)
            .size_limit(MAX_COMPILED_BYTES)
            .dfa_size_limit(MAX_CACHE_BYTES)
            .build(&source)
            .map_err(|error| Error::invalid(format!("the pattern cannot be used: {error}")))?;
        Ok(Self {
            regex,
            glob: query.is_glob.then(|| NameGlob::new(query)).transpose()?,
            max_line_bytes: MAX_LINE_BYTES.min(MAX_STEPS / positions.max(1)),
            for_provider: for_provider(query, &parsed),
        })
    }

    /// Whether an entry matches. `path` leads from the root to it.
    pub fn matches_name(&self, name: &str, path: &[u8]) -> bool {
        let Some(glob) = &self.glob else {
            return self.regex.is_match(name.as_bytes()) == Ok(true);
        };
        let subject = if glob.is_of_path {
            OsStr::from_bytes(path)
        } else {
            OsStr::new(name)
        };
        if glob.match_case {
            return glob.set.is_match(subject);
        }
        glob.set.is_match(subject.to_string_lossy().to_lowercase())
    }
}

impl NameGlob {
    fn new(query: &Query) -> Result<Self> {
        let mut text = query.text.trim_start_matches("./").to_owned();
        if !query.match_case {
            text = text.to_lowercase();
        }
        Ok(Self {
            set: GlobSet::new(compile_pattern(&text, "")?).map_err(Error::invalid)?,
            is_of_path: query.text.contains('/'),
            match_case: query.match_case,
        })
    }
}

/// Compiles a target's includes and excludes.
pub(crate) fn filter_of(target: &Target) -> Result<Filter> {
    let at_any_depth = |glob: &String| {
        if glob.trim_end_matches('/').contains('/') {
            glob.trim_start_matches('/').to_owned()
        } else {
            format!("**/{glob}")
        }
    };
    let includes: Vec<_> = target.includes.iter().map(at_any_depth).collect();
    let excludes: Vec<_> = target.excludes.iter().map(at_any_depth).collect();
    Filter::new(&includes, &excludes)
}

/// The library's own message spans several lines, to point at the fault.
fn malformed(text: &str, error: &regex_syntax::Error) -> Error {
    let cause = match error {
        regex_syntax::Error::Parse(error) => error.kind().to_string(),
        regex_syntax::Error::Translate(error) => error.kind().to_string(),
        other => other.to_string(),
    };
    Error::invalid(format!("{text:?} is not a regular expression: {cause}"))
}

/// Returns a regex with the same matches in a line, in the form that is matched against many.
fn for_lines(text: &str) -> Result<String> {
    let parsed = Parser::new().parse(text);
    let mut parsed = parsed.map_err(|error| malformed(text, &error.into()))?;
    rewrite(&mut parsed)?;
    Ok(parsed.to_string())
}

/// The parser bounds the nesting, and so this recursion.
fn rewrite(pattern: &mut Ast) -> Result<()> {
    match pattern {
        // Nothing uses what a group captures, and the memory for it grows with the square.
        Ast::Group(group) => {
            if group.is_capturing() {
                group.kind = GroupKind::NonCapturing(ast::Flags {
                    span: group.span,
                    items: Vec::new(),
                });
            }
            rewrite(&mut group.ast)?;
        }
        // The start and the end of the text would be those of a piece of a file.
        Ast::Assertion(assertion) => {
            let of_line = match assertion.kind {
                AssertionKind::StartLine | AssertionKind::StartText => "(?m:^)",
                AssertionKind::EndLine | AssertionKind::EndText => "(?m:$)",
                _ => return Ok(()),
            };
            *pattern = Parser::new().parse(of_line).map_err(Error::from_source)?;
        }
        Ast::Repetition(repetition) => rewrite(&mut repetition.ast)?,
        Ast::Alternation(alternation) => alternation.asts.iter_mut().try_for_each(rewrite)?,
        Ast::Concat(concat) => concat.asts.iter_mut().try_for_each(rewrite)?,
        _ => {}
    }
    Ok(())
}

fn positions_of(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => positions_of(&capture.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            positions_of(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => parts
            .iter()
            .map(positions_of)
            .fold(0, usize::saturating_add),
    }
}

/// Most services take no regex, so one that stands for a plain text is passed as that.
fn for_provider(query: &Query, parsed: &Hir) -> TextQuery {
    let plain_text = match parsed.kind() {
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok(),
        _ => None,
    };
    TextQuery {
        text: plain_text.unwrap_or(&query.text).to_owned(),
        match_case: query.match_case,
        whole_word: query.whole_word,
        is_regex: query.is_regex && plain_text.is_none(),
    }
}
