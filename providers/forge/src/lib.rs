//! `forge:` shows the issues and pull requests of Gitea, Forgejo or GitHub as Markdown:
//! `forge:///<owner>/<repo>/issues/<number>.md`.
//!
//! The host adds each caller's own token to the requests, so the service applies their rights.

mod api;
mod issue;
mod listing;
mod markdown;
mod place;
mod search;
mod write;

use alcove_guest::streaming::ListPage;
use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, List, Metadata, Read, Resolve, Result,
    Uri,
};

use self::api::{Api, Repository, User};
use self::issue::Thread;
use self::place::{ISSUES, Place};

/// The provider of `forge:`.
#[derive(Default)]
struct Forge;

alcove_guest::export!(
    Forge: Read, List, Resolve, Write, Describe, ListPage, Search;
    schemes = ["forge"],
    stateless,
    asks = ["http:config.url"],
    config_schema = include_str!("../config.schema.json")
);

impl Read for Forge {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let Place::Issue(repo, number) = Place::of(uri)? else {
            return Err(Error::not_found(format!("{uri} is not an issue")));
        };
        let thread = Thread::fetch(&Api::load()?, &repo, number)?;
        Ok(Content::typed(
            markdown::render(&thread),
            markdown::MEDIA_TYPE,
        ))
    }
}

impl List for Forge {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        self.list_all(caller, uri)
    }
}

impl Resolve for Forge {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let api = Api::load()?;
        let full_name = |repo: &str| {
            let found: Repository = api.json(api.get("repos").path(repo))?;
            Ok::<_, Error>(found.full_name)
        };

        let mut metadata = Metadata::directory();
        let path = match Place::of(uri)? {
            Place::Root => String::new(),
            Place::Owner(owner) => api.json::<User>(api.get("users").segment(&owner))?.login,
            Place::Repository(repo) => full_name(&repo)?,
            Place::Issues(repo) => format!("{}/{ISSUES}", full_name(&repo)?),
            Place::Issue(repo, number) => {
                let thread = Thread::fetch(&api, &repo, number)?;
                metadata = markdown::metadata(&thread, &markdown::render(&thread));
                thread.issue.path()?
            }
        };

        // A service ignores the case of a name, and follows a repository that has moved. The host
        // needs this to keep such a name from leading a caller out of their reach.
        if path != uri.path() {
            metadata.uri = Some(Uri::root(uri.scheme()).join(&path));
        }
        Ok(metadata)
    }
}

impl Describe for Forge {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Issues and pull requests")
            .summary(
                "Each is Markdown with its comments, at forge:///<owner>/<repo>/issues/<number>.md. \
                 Append to one to comment. Write JSON with a title and a body to the folder \
                 forge:///<owner>/<repo>/issues to open a new one.",
            )
            .manifest(include_str!("../manifest.schema.json"))
    }
}
