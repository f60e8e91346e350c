//! Listings: of the owners and repositories that a caller has, and of a repository's issues.

use std::collections::BTreeSet;

use alcove_guest::http::Request;
use alcove_guest::streaming::{ListPage, Page, PageEntry};
use alcove_guest::{Caller, Error, ErrorKind, Metadata, Result, Uri};
use jiff::Timestamp;

use crate::api::{Api, Items, PAGE_ITEMS, Repository};
use crate::issue::Issue;
use crate::place::{ISSUES, Place, file_name};
use crate::{Forge, markdown};

/// An issue's place in a listing, which has the newest first: its time, and then its number.
type Position = (Timestamp, u64);

impl ListPage for Forge {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let api = Api::load()?;
        let names = match Place::of(uri)? {
            Place::Root => list_owners(&api)?,
            Place::Owner(owner) => list_repositories(&api, &owner)?,
            Place::Repository(repo) => {
                api.json::<Repository>(api.get("repos").path(&repo))?;
                BTreeSet::from([ISSUES.to_owned()])
            }
            Place::Issues(repo) => return list_issues(&api, &repo, cursor, limit),
            Place::Issue(..) => return Err(Error::not_found(format!("{uri} is not a directory"))),
        };

        let as_entry = |name| PageEntry::new(name, Metadata::directory());
        Ok(Page::after(names.into_iter().map(as_entry), cursor, limit))
    }
}

/// Returns the owner and the name of each repository that `request` lists.
fn repositories(api: &Api, request: &Request) -> Result<Vec<(String, String)>> {
    let listed: Vec<Repository> = api.all(request)?;
    let names = listed.iter().filter_map(|it| it.full_name.split_once('/'));
    Ok(names
        .map(|(owner, name)| (owner.into(), name.into()))
        .collect())
}

/// A service has too many owners to list. These are the ones whose repositories the caller works in.
fn list_owners(api: &Api) -> Result<BTreeSet<String>> {
    let own = repositories(api, &api.get("user/repos"))?;
    Ok(own.into_iter().map(|(owner, _)| owner).collect())
}

/// GitHub lists only the public repositories of an owner, so the caller's own are added.
fn list_repositories(api: &Api, owner: &str) -> Result<BTreeSet<String>> {
    let mut found = repositories(api, &api.get("users").segment(owner).path("repos"))?;
    match repositories(api, &api.get("user/repos")) {
        Ok(own) => found.extend(own),
        // The plugin may have been granted no token.
        Err(error) if error.kind() == ErrorKind::Denied => {}
        Err(error) => return Err(error),
    }
    found.retain(|(other, _)| other.eq_ignore_ascii_case(owner));
    Ok(found.into_iter().map(|(_, name)| name).collect())
}

/// The service's pages shift when an issue is opened or deleted. So a cursor has the position of the
/// last issue beside the number of the page that the next one was on.
fn list_issues(api: &Api, repo: &str, cursor: Option<&str>, limit: usize) -> Result<Page> {
    let request = api
        .get(&format!("repos/{repo}/issues"))
        .query("state", "all");
    let fetch = |page| api.page::<Vec<Issue>>(&request, page, PAGE_ITEMS);
    let (mut page, last) = match cursor.map(parse_cursor).transpose()? {
        Some((page, last)) => (page, Some(last)),
        None => (1, None),
    };
    let is_unseen = |issue: &Issue| last.is_none_or(|last| position_of(issue) < last);

    let Items {
        mut items,
        mut has_more,
    } = fetch(page)?;
    // After a gap in the numbers, the next issue may have moved up to the page before.
    let follows_last =
        |first: &Issue| !is_unseen(first) || Some(first.number + 1) == last.map(|it| it.1);
    if page > 1 && !items.first().is_some_and(follows_last) {
        let before = fetch(page - 1)?;
        if before.items.iter().any(is_unseen) {
            page -= 1;
            items = before.items;
            has_more = before.has_more;
        }
    }

    items.retain(is_unseen);
    if items.len() > limit {
        items.truncate(limit);
        has_more = true;
    } else {
        page += 1;
    }
    let last = items.last().map(position_of).or(last).filter(|_| has_more);
    let next = last.map(|(time, issue)| format!("{page} {time} {issue}"));
    Ok(Page::new(items.iter().map(entry_of).collect(), next))
}

fn position_of(issue: &Issue) -> Position {
    (issue.created_at, issue.number)
}

fn parse_cursor(cursor: &str) -> Result<(usize, Position)> {
    let parse = || {
        let mut words = cursor.split(' ');
        let page: u32 = words.next()?.parse().ok()?;
        let position = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some((page.min(u32::MAX - 1) as usize, position))
    };
    parse().ok_or_else(|| Error::invalid("that is no cursor of this provider"))
}

/// The size and the etag depend on the comments, which would take a request for each issue.
fn entry_of(issue: &Issue) -> PageEntry {
    let mut metadata = Metadata::file(0);
    metadata.size = None;
    metadata.modified = markdown::system_time(issue.updated_at);
    metadata.content_type = Some(markdown::MEDIA_TYPE.to_owned());
    PageEntry::new(file_name(issue.number), metadata)
}
