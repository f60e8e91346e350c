//! The rules of `.gitignore` files, and of a repository's `.git/info/exclude`.
//!
//! They hold outside a repository too, since a folder that was synced to a Home may have no `.git`.
//! The rules of the folders above a repository do not reach into it.
//!
//! They are matched one by one, as git does it. ripgrep compiles them into a set of regexes, for
//! which a file of 30 KB can take gigabytes.

use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Error, ErrorKind, Reason, Result, Uri};
use alcove_core::sync::Reservation;
use alcove_core::units::Size;
use encoding_rs::UTF_8;
use futures_util::TryStreamExt;
use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::{Pattern, wildmatch};
use memchr::memrchr;

use crate::entries::folder_path;
use crate::step::{Output, Plan, on_thread};

pub(crate) const GIT_FOLDER: &str = ".git";
pub(crate) const IGNORE_FILE: &str = ".gitignore";
const EXCLUDE_FILE: &str = ".git/info/exclude";

/// The largest file of rules. The longest that people share have about 20 KB.
const MAX_FILE_BYTES: usize = 128 * 1024;

/// The most bytes of memory that each byte of such a file takes, once it is parsed.
const PARSED_FACTOR: usize = 64;

/// The most `**` in one rule. Each can double the time of a match.
const MAX_DOUBLE_STARS: usize = 4;

/// So many rules are tried between two looks at whether the search has ended.
const RULES_PER_LOOK: usize = 64;

/// The most folders above a root that are asked for their rules.
const MAX_ANCESTORS: usize = 32;

/// The rules that hold in one folder, with the nearest file's first. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct IgnoreRules(Option<Arc<RulesFile>>);

struct RulesFile {
    patterns: Vec<Pattern>,
    /// The length of the path of the folder that its patterns start from.
    folder_length: usize,
    outer: IgnoreRules,
    _reservation: Reservation,
}

impl IgnoreRules {
    /// Returns the rules of the folders above `plan.root`, up to the top of its repository.
    pub async fn above_root(plan: &Plan, output: &mut Output) -> Self {
        let tree = &plan.shared.tree;
        let mut rules = Self::default();
        let mut folders = Vec::new();

        let upwards = std::iter::successors(Some(plan.root.clone()), |folder| {
            // What is above an authority, such as a team's, is another tree.
            folder.segments().next().and_then(|_| folder.parent())
        });
        for folder in upwards.take(MAX_ANCESTORS) {
            let git_folder = folder.join(Path::new(GIT_FOLDER));
            let is_repository =
                tree.is_worth_trying(&git_folder).await && tree.resolve(&git_folder).await.is_ok();
            // The root's own rules are read when it is listed.
            if folder != plan.root {
                if is_repository {
                    rules.enter_repository(plan, &folder, output).await;
                }
                folders.push(folder);
            }
            if is_repository {
                break;
            }
        }

        for folder in folders.iter().rev() {
            rules.add_gitignore(plan, folder, output).await;
        }
        rules
    }

    /// Replaces the rules with those of the repository whose top is `folder`.
    pub async fn enter_repository(&mut self, plan: &Plan, folder: &Uri, output: &mut Output) {
        *self = Self::default();
        self.add_file(plan, folder, EXCLUDE_FILE, output).await;
    }

    pub async fn add_gitignore(&mut self, plan: &Plan, folder: &Uri, output: &mut Output) {
        self.add_file(plan, folder, IGNORE_FILE, output).await;
    }

    /// A file that is missing, or that the caller may not read, has no rules.
    async fn add_file(&mut self, plan: &Plan, folder: &Uri, path: &str, output: &mut Output) {
        let uri = folder.join(Path::new(path));
        if !plan.shared.tree.is_worth_trying(&uri).await {
            return;
        }
        match load(plan, &uri).await {
            Ok((patterns, _)) if patterns.is_empty() => {}
            Ok((patterns, reservation)) => {
                self.0 = Some(Arc::new(RulesFile {
                    patterns,
                    folder_length: folder_path(folder).len(),
                    outer: self.clone(),
                    _reservation: reservation,
                }));
            }
            Err(error) if is_fault(&error) => {
                output.add_error(uri, error.context("its rules were not applied"));
            }
            Err(_) => {}
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether git ignores what is at `path`, which starts at the top of the scheme.
    pub fn ignore(&self, plan: &Plan, path: &[u8], is_folder: bool) -> bool {
        let files = std::iter::successors(self.0.as_deref(), |file| file.outer.0.as_deref());
        for file in files {
            let path = &path[file.folder_length..];
            let name_start = memrchr(b'/', path).map(|slash| slash + 1);
            let matches = |pattern: &&Pattern| {
                pattern.matches_repo_relative_path(
                    path.into(),
                    name_start,
                    Some(is_folder),
                    Case::Sensitive,
                    wildmatch::Mode::NO_MATCH_SLASH_LITERAL,
                )
            };

            // The last rule that matches decides.
            for patterns in file.patterns.rchunks(RULES_PER_LOOK) {
                if let Some(pattern) = patterns.iter().rfind(matches) {
                    return !pattern.is_negative();
                }
                if plan.shared.is_cancelled() {
                    return false;
                }
            }
        }
        false
    }
}

fn is_fault(error: &Error) -> bool {
    error.is(ErrorKind::Failed) || error.reason() == Some(Reason::TooLarge)
}

async fn load(plan: &Plan, uri: &Uri) -> Result<(Vec<Pattern>, Reservation)> {
    let mut body = plan.shared.tree.open(uri).await?;
    let mut content = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        content.extend_from_slice(&chunk);
        if content.len() > MAX_FILE_BYTES {
            let message = format!("it is larger than {}", Size(MAX_FILE_BYTES as u64));
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
    }

    let bounds = &plan.shared.bounds;
    let reservation = bounds.budget.reserve(content.len() * PARSED_FACTOR);
    let reservation = reservation.await?;
    let patterns = on_thread(bounds, move || parse(&content)).await?;
    Ok((patterns, reservation))
}

fn parse(content: &[u8]) -> Result<Vec<Pattern>> {
    let (text, _, _) = UTF_8.decode(content);
    let support_precious = false;

    let mut patterns = Vec::new();
    for (pattern, line, _) in gix_ignore::parse(text.as_bytes(), support_precious) {
        let names = pattern.text.split(|&byte| byte == b'/');
        if names.filter(|name| name.starts_with(b"**")).count() > MAX_DOUBLE_STARS {
            let message = format!("line {line} has `**` more than {MAX_DOUBLE_STARS} times");
            return Err(Error::invalid(message).with_reason(Reason::TooLarge));
        }
        patterns.push(pattern);
    }
    Ok(patterns)
}
