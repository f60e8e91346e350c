//! An issue or a pull request, and all that has been said on it.

use alcove_guest::{Error, Result};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::{Api, Service, User};
use crate::place::{ISSUES, file_name};

#[derive(Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub state: String,
    pub user: Option<User>,
    pub labels: Option<Vec<Label>>,
    pub assignees: Option<Vec<User>>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    html_url: String,
    /// It is there only for a pull request.
    pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Label {
    pub name: String,
}

#[derive(Deserialize)]
pub struct PullRequest {
    pub head: Branch,
    pub base: Branch,
    #[serde(default)]
    pub merged: bool,
}

#[derive(Deserialize)]
pub struct Branch {
    pub label: String,
}

/// A comment, a review, or a comment on a line of a review.
#[derive(Deserialize)]
pub struct Remark {
    id: u64,
    pub user: Option<User>,
    pub body: Option<String>,
    /// A review that is still being written has none.
    #[serde(alias = "submitted_at")]
    pub created_at: Option<Timestamp>,
    /// The verdict of a review.
    pub state: Option<String>,
    /// The file that a comment on a line is about.
    pub path: Option<String>,
    /// The number of a review's comments on lines. Only Gitea tells it.
    #[serde(default)]
    comments_count: u64,
}

pub struct Thread {
    pub issue: Issue,
    pub pull_request: Option<PullRequest>,
    /// They are in order of time.
    pub remarks: Vec<Remark>,
}

impl Issue {
    /// Returns its repository as `<owner>/<name>`, by the names that it has now.
    pub fn repo(&self) -> Result<String> {
        // The address of its web page ends in `<owner>/<name>/issues/<number>`, or the like.
        let names: Vec<_> = self.html_url.rsplit('/').collect();
        let [_, _, name, owner, ..] = names[..] else {
            return Err(Error::other("the service gave an issue no proper html_url"));
        };
        Ok(format!("{owner}/{name}"))
    }

    /// Returns the path of its file in that repository.
    pub fn path(&self) -> Result<String> {
        Ok(format!(
            "{}/{ISSUES}/{}",
            self.repo()?,
            file_name(self.number)
        ))
    }
}

impl Thread {
    pub fn fetch(api: &Api, repo: &str, number: u64) -> Result<Self> {
        let issue_request = api.get(&format!("repos/{repo}/issues/{number}"));
        let issue: Issue = api.json(issue_request.clone())?;
        let mut remarks: Vec<Remark> = api.all(&issue_request.path("comments"))?;

        let mut pull_request = None;
        if issue.pull_request.is_some() {
            let path = format!("repos/{repo}/pulls/{number}");
            pull_request = Some(api.json(api.get(&path))?);
            remarks.extend(fetch_reviews(api, &path)?);
        }
        remarks.sort_by_key(|remark| remark.created_at);
        Ok(Self {
            issue,
            pull_request,
            remarks,
        })
    }
}

/// Returns the reviews of the pull request at `path` that have been given, and their comments.
fn fetch_reviews(api: &Api, path: &str) -> Result<Vec<Remark>> {
    let mut reviews: Vec<Remark> = api.all(&api.get(path).path("reviews"))?;
    reviews.retain(|it| !matches!(it.state.as_deref(), Some("PENDING" | "REQUEST_REVIEW")));

    let mut comments = Vec::new();
    match api.service {
        Service::GitHub => comments = api.all(&api.get(path).path("comments"))?,
        Service::Gitea => {
            for review in reviews.iter().filter(|review| review.comments_count > 0) {
                let request = api.get(&format!("{path}/reviews/{}/comments", review.id));
                comments.extend(api.json::<Vec<Remark>>(request)?);
            }
        }
    }
    reviews.extend(comments);
    Ok(reviews)
}
