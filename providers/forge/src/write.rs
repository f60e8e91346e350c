//! Opening an issue, and commenting on one.

use alcove_guest::{Caller, Condition, Content, Error, Result, Uri, Write};
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::issue::Thread;
use crate::place::{ISSUES, Place};
use crate::{Forge, markdown};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A new issue, as the scheme's manifest describes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewIssue {
    /// A write to a repository's folder of issues need not have it.
    repo: Option<String>,
    title: String,
    #[serde(default)]
    body: String,
}

impl Write for Forge {
    fn write(
        &mut self,
        _: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let text = str::from_utf8(&content.data)
            .map_err(|cause| Error::invalid(format!("the content is not UTF-8: {cause}")))?;
        match Place::of(uri)? {
            Place::Issue(repo, number) => comment(&repo, number, text, &condition),
            Place::Root => open_issue(None, text, &condition),
            Place::Issues(repo) => open_issue(Some(repo), text, &condition),
            Place::Owner(_) | Place::Repository(_) => {
                Err(Error::denied(format!("{uri} is a directory")))
            }
        }
    }
}

/// The host turns an append into a write of what is there and then the new text.
fn comment(repo: &str, number: u64, text: &str, condition: &Condition) -> Result<()> {
    let api = Api::load()?;
    let thread = Thread::fetch(&api, repo, number)?;
    let present = markdown::render(&thread);
    condition.check(Some(&markdown::etag_of(&present)))?;

    let Some(added) = text.strip_prefix(&present) else {
        return Err(Error::invalid(
            "an issue cannot be rewritten: append to it, which adds a comment",
        ));
    };
    let body = added
        .trim_start_matches([BYTE_ORDER_MARK, '\r', '\n'])
        .trim_end();
    if body.is_empty() {
        return Ok(());
    }
    // The issue or its repository may have moved, and a POST is not redirected.
    let path = format!(
        "repos/{}/issues/{}/comments",
        thread.issue.repo()?,
        thread.issue.number
    );
    let request = api.request("POST", &path);
    api.ask(request.json(&json!({ "body": body }))).map(drop)
}

/// `folder_repo` is the repository whose folder of issues is written to, if any.
fn open_issue(folder_repo: Option<String>, text: &str, condition: &Condition) -> Result<()> {
    condition.check(None)?;
    let new: NewIssue = serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
        .map_err(|cause| Error::invalid(format!("a new issue is JSON with a title: {cause}")))?;

    let repo = match (folder_repo, new.repo) {
        (Some(folder), Some(named)) if folder != named => {
            return Err(Error::invalid(format!(
                "the issue is for {named}, and was written to {folder}/{ISSUES}"
            )));
        }
        (folder, named) => folder.or(named).unwrap_or_default(),
    };
    let (owner, name) = repo.split_once('/').unwrap_or_default();

    let api = Api::load()?;
    let request = api.request("POST", "repos").segment(owner).segment(name);
    let fields = json!({ "title": new.title, "body": new.body });
    api.ask(request.path("issues").json(&fields)).map(drop)
}
