//! The service's own search, which knows whole words only.
//!
//! It would miss `leak` in `leaks`, so any other query is refused, and the host reads every issue.

use alcove_guest::http::Request;
use alcove_guest::search::{Candidates, Query, Search};
use alcove_guest::tree::path_below;
use alcove_guest::{Caller, Error, Resolve, Result, Uri};
use serde::Deserialize;

use crate::Forge;
use crate::api::{Api, Items, PAGE_ITEMS, Service};
use crate::issue::Issue;
use crate::place::Place;

/// The most results that GitHub gives for one search.
const MAX_GITHUB_RESULTS: u64 = 1000;

/// Some of GitHub's tokens must search for these two apart.
const GITHUB_KINDS: [&str; 2] = ["issue", "pull-request"];

/// GitHub's answer to a search.
#[derive(Deserialize)]
struct Results {
    total_count: u64,
    incomplete_results: bool,
    items: Vec<Issue>,
}

/// Where a search looks.
enum Within {
    Owner(String),
    Repository(String),
}

impl Search for Forge {
    fn search(&mut self, caller: &Caller, root: &Uri, query: &Query) -> Result<Candidates> {
        // Any other character could be an operator of the service's search.
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|it| it.is_ascii_alphanumeric());
        if query.is_regex || !query.whole_word || !query.text.split(' ').all(is_word) {
            return Err(Error::unsupported("the service searches for whole words"));
        }

        // The service names each result by the names that its repository has now.
        let canonical = self.resolve(caller, root, /* follow_links */ true)?.uri;
        let root = canonical.as_ref().unwrap_or(root);
        let within = match Place::of(root)? {
            Place::Owner(owner) => Within::Owner(owner),
            Place::Repository(repo) | Place::Issues(repo) => Within::Repository(repo),
            _ => {
                return Err(Error::unsupported(
                    "the service searches an owner or a repository",
                ));
            }
        };

        let api = Api::load()?;
        let (kind, page) = parse_cursor(query.cursor.as_deref().unwrap_or("0 1"))?;
        let size = query.limit.min(PAGE_ITEMS);
        let found = match api.service {
            Service::Gitea => api.page(&gitea_request(&api, &within, &query.text), page, size)?,
            Service::GitHub => {
                let request = github_request(&api, &within, &query.text, GITHUB_KINDS[kind]);
                github_issues(api.page(&request, page, size)?)?
            }
        };

        let top = root.path();
        let mut paths = Vec::new();
        for issue in found.items {
            paths.extend(path_below(&top, &issue.path()?).map(str::to_owned));
        }
        let has_next_kind = api.service == Service::GitHub && kind + 1 < GITHUB_KINDS.len();
        let next = if found.has_more {
            Some(format!("{kind} {}", page + 1))
        } else {
            has_next_kind.then(|| format!("{} 1", kind + 1))
        };
        Ok(Candidates::new(paths, next))
    }
}

fn gitea_request(api: &Api, within: &Within, text: &str) -> Request {
    let request = match within {
        Within::Owner(owner) => api.get("repos/issues/search").query("owner", owner),
        Within::Repository(repo) => api.get(&format!("repos/{repo}/issues")),
    };
    request.query("state", "all").query("q", text)
}

fn github_request(api: &Api, within: &Within, text: &str, kind: &str) -> Request {
    let place = match within {
        Within::Owner(owner) => format!("user:{owner}"),
        Within::Repository(repo) => format!("repo:{repo}"),
    };
    let request = api.get("search/issues").query("sort", "created");
    request.query("q", format!("\"{text}\" {place} is:{kind}"))
}

fn github_issues(page: Items<Results>) -> Result<Items<Vec<Issue>>> {
    let results = page.items;
    if results.incomplete_results || results.total_count > MAX_GITHUB_RESULTS {
        return Err(Error::unsupported("GitHub would not give all the results"));
    }
    Ok(Items {
        items: results.items,
        has_more: page.has_more,
    })
}

/// A cursor has the index of a kind in [`GITHUB_KINDS`], and the number of a page.
fn parse_cursor(cursor: &str) -> Result<(usize, usize)> {
    let parse = || {
        let (kind, page) = cursor.split_once(' ')?;
        let kind = kind.parse().ok().filter(|&it| it < GITHUB_KINDS.len())?;
        Some((kind, page.parse::<u16>().ok()?.into()))
    };
    parse().ok_or_else(|| Error::invalid("that is no cursor of this provider"))
}
