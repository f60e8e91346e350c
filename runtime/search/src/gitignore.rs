//! The rules of `.gitignore` files, and of a repository's `.git/info/exclude`.
//!
//! They hold outside a repository too, since a folder that was synced to a Home may have no `.git`.
//! The rules of the folders above a repository do not reach into it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Error, ErrorKind, Reason, Result, Uri};
use alcove_core::sync::Reservation;
use alcove_core::units::Size;
use encoding_rs::UTF_8;
use futures_util::TryStreamExt;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::folder::folder_path;
use crate::step::{Output, Plan, on_thread};

pub(crate) const GIT_FOLDER: &str = ".git";
pub(crate) const IGNORE_FILE: &str = ".gitignore";
const EXCLUDE_FILE: &str = ".git/info/exclude";

/// The largest file of rules. The longest that people share have about 20 KB.
const MAX_FILE_BYTES: usize = 128 * 1024;

/// About how many bytes of memory each byte of such a file takes, once it is compiled.
const COMPILED_FACTOR: usize = 64;

/// The most folders above a root that are asked for their rules.
const MAX_ANCESTORS: usize = 32;

/// The rules that hold in one folder, with the nearest file's first. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct IgnoreRules(Option<Arc<RulesFile>>);

struct RulesFile {
    matcher: Gitignore,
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
            Ok((matcher, _)) if matcher.is_empty() => {}
            Ok((matcher, reservation)) => {
                self.0 = Some(Arc::new(RulesFile {
                    matcher,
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
    pub fn ignore(&self, path: &[u8], is_folder: bool) -> bool {
        let files = std::iter::successors(self.0.as_deref(), |file| file.outer.0.as_deref());
        for file in files {
            let relative_path = OsStr::from_bytes(&path[file.folder_length..]);
            let verdict = file.matcher.matched(relative_path, is_folder);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }
}

fn is_fault(error: &Error) -> bool {
    error.is(ErrorKind::Failed) || error.reason() == Some(Reason::TooLarge)
}

async fn load(plan: &Plan, uri: &Uri) -> Result<(Gitignore, Reservation)> {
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
    let reservation = bounds.budget.reserve(content.len() * COMPILED_FACTOR);
    let reservation = reservation.await?;
    let matcher = on_thread(bounds, move || compile(&content)).await?;
    Ok((matcher, reservation))
}

fn compile(content: &[u8]) -> Result<Gitignore> {
    let (text, _, _) = UTF_8.decode(content);
    let mut builder = GitignoreBuilder::new(".");
    for line in text.lines() {
        // Git passes over a malformed pattern too.
        let _ = builder.add_line(None, &with_plain_braces(line));
    }
    builder.build().map_err(Error::from_source)
}

/// To git a brace is a plain character. The library would take it for a group, and follows nested
/// groups by recursion, so that a file could overflow the stack.
fn with_plain_braces(line: &str) -> String {
    let mut plain = String::with_capacity(line.len());
    let mut is_escaped = false;
    for character in line.chars() {
        if matches!(character, '{' | '}') && !is_escaped {
            plain.push('\\');
        }
        is_escaped = character == '\\' && !is_escaped;
        plain.push(character);
    }
    plain
}
