//! The text of an issue's file.
//!
//! All that people wrote is in block quotes. So no comment can pass for the heading of another, and
//! put words in somebody's mouth.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::Metadata;
use jiff::Timestamp;

use crate::api::User;
use crate::issue::{Remark, Thread};

pub const MEDIA_TYPE: &str = "text/markdown";

pub fn render(thread: &Thread) -> String {
    let issue = &thread.issue;
    let mut text = format!("# {}\n\n", one_line(&issue.title));
    let mut fact = |name: &str, value: &str| {
        if !value.is_empty() {
            text += &format!("- {name}: {}\n", one_line(value));
        }
    };

    match &thread.pull_request {
        None => {
            fact("Issue", &format!("#{}", issue.number));
            fact("State", &issue.state);
        }
        Some(pull) => {
            let branches = format!("{} into {}", pull.head.label, pull.base.label);
            fact("Pull request", &format!("#{}, {branches}", issue.number));
            fact("State", if pull.merged { "merged" } else { &issue.state });
        }
    }
    let labels: Vec<_> = issue.labels.iter().flatten().map(|it| &*it.name).collect();
    let assignees: Vec<_> = issue
        .assignees
        .iter()
        .flatten()
        .map(|it| &*it.login)
        .collect();
    fact("Author", name_of(issue.user.as_ref()));
    fact("Created", &issue.created_at.to_string());
    fact("Labels", &labels.join(", "));
    fact("Assignees", &assignees.join(", "));

    text += &quoted(issue.body.as_deref());
    for remark in &thread.remarks {
        text += &format!("\n## {}\n", one_line(&heading_of(remark)));
        text += &quoted(remark.body.as_deref());
    }
    text
}

/// Returns the metadata of the file whose content is `text`.
pub fn metadata(thread: &Thread, text: &str) -> Metadata {
    let mut metadata = Metadata::file(text.len() as u64).with_etag(etag_of(text));
    metadata.modified = system_time(thread.issue.updated_at);
    metadata.content_type = Some(MEDIA_TYPE.to_owned());
    metadata
}

pub fn etag_of(text: &str) -> String {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    format!("\"{:x}\"", hasher.finish())
}

/// WASI has no time before 1970.
pub fn system_time(time: Timestamp) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(time.as_second().try_into().ok()?))
}

fn heading_of(remark: &Remark) -> String {
    let author = name_of(remark.user.as_ref());
    let time = remark.created_at.unwrap_or_default();
    match (&remark.state, &remark.path) {
        (_, Some(path)) => format!("Comment by {author} at {time} on {path}"),
        (Some(state), _) => format!("Review by {author} at {time}: {}", state.to_lowercase()),
        (None, None) => format!("Comment by {author} at {time}"),
    }
}

/// Both services have this name for an account that has been deleted.
fn name_of(user: Option<&User>) -> &str {
    user.map_or("ghost", |user| &user.login)
}

fn one_line(text: &str) -> String {
    text.replace(['\r', '\n'], " ")
}

/// Returns an empty line and then `body` as a block quote, or nothing if it is empty.
fn quoted(body: Option<&str>) -> String {
    let body = body.unwrap_or_default().trim_end();
    if body.is_empty() {
        return String::new();
    }

    // Markdown takes a carriage return alone for the end of a line too.
    let mut text = String::from("\n");
    for line in body.lines().flat_map(|line| line.split('\r')) {
        text += if line.is_empty() { ">" } else { "> " };
        text += line;
        text += "\n";
    }
    text
}
