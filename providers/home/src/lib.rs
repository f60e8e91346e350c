//! `home:///<path>` is the caller's Home; `home://<team>/<path>` and `home://<team>@<account>/<path>`
//! are a team's folder.

use std::time::Duration;

use alcove_guest::files::Home;
use alcove_guest::poll::Listing;
use alcove_guest::{
    Caller, Change, Condition, Content, CopyTo, Delete, Describe, Description, Entry, Error, ErrorKind, Kind, List,
    Metadata, Mkdir, MoveTo, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write, announce,
};

/// How often a watch looks for what a teammate or another daemon wrote.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Homes;

alcove_guest::export!(
    Homes: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch;
    schemes = ["home"], stateless, asks = ["caller_home"]
);

fn locate(uri: &Uri) -> Result<(Home, String)> {
    let home = match uri.authority().split_once('@') {
        Some((team, account)) => Home::of_caller().in_team(&format!("{account}/{team}")).into(),
        None if uri.authority().is_empty() => Home::of_caller(),
        None => Home::of_caller().in_team(uri.authority()).into(),
    };
    Ok((home, uri.refuse_query()?.segments().join("/")))
}

/// The bridge would make the parents; a resource's must be there.
fn require_parent(home: &Home, path: &str) -> Result<()> {
    match path.rsplit_once('/') {
        Some((parent, _)) if home.stat(parent)?.kind != Kind::Directory => {
            Err(Error::not_found(format!("/{parent} is not a directory")))
        }
        _ => Ok(()),
    }
}

/// A team's file is changed only from a version: without one from the client, the one that is there.
fn from_version(uri: &Uri, condition: Condition, change: impl Fn(&Home, &str, Condition) -> Result<()>) -> Result<()> {
    let (home, path) = locate(uri)?;
    if uri.authority().is_empty() || condition != Condition::Any {
        return change(&home, &path, condition);
    }
    let current = || {
        let found = Error::optional(home.stat(&path))?;
        Ok::<_, Error>(found.map_or(Condition::Absent, |found| Condition::Matches(found.version.unwrap_or_default())))
    };
    let mut tried = current()?;
    loop {
        match change(&home, &path, tried.clone()) {
            // A teammate came first, if the version has moved. The call's deadline bounds the rounds.
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists) => {
                tried = Some(current()?).filter(|now| *now != tried).ok_or(error)?;
            }
            outcome => return outcome,
        }
    }
}

/// The Home that both ends are in, and their paths.
fn ends(source: &Uri, destination: &Uri) -> Result<(Home, String, String)> {
    if source.authority() != destination.authority() {
        return Err(Error::invalid("a move or a copy stays within one Home or one team's folder"));
    }
    let ((home, from), (_, to)) = (locate(source)?, locate(destination)?);
    home.stat(&from)?;
    require_parent(&home, &to).map(|()| (home, from, to))
}

/// Brings the next poll of the watches near `uri` forward.
fn stir(uri: &Uri) {
    announce(Change::updated(uri));
}

impl Read for Homes {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let (home, path) = locate(uri)?;
        Ok(home.read(&path)?.data.into())
    }
}

impl List for Homes {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let (home, path) = locate(uri)?;
        Ok(home.list(&path, false)?.into_iter().map(Entry::from).collect())
    }
}

impl Resolve for Homes {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let (home, path) = locate(uri)?;
        Ok(home.stat(&path)?.into())
    }
}

impl Write for Homes {
    fn write(&mut self, _caller: &Caller, uri: &Uri, content: Content, condition: Condition) -> Result<()> {
        let write = |home: &Home, path: &str, condition| {
            require_parent(home, path).and_then(|()| home.write(path, &content.data, condition).map(drop))
        };
        from_version(uri, condition, write).map(|()| stir(uri))
    }
}

impl Delete for Homes {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        from_version(uri, Condition::Any, |home, path, condition| home.delete(path, condition, recursive))
            .map(|()| stir(uri))
    }
}

impl Mkdir for Homes {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        let (home, path) = locate(uri)?;
        home.mkdir(&path).map(|()| stir(uri))
    }
}

impl MoveTo for Homes {
    fn move_to(&mut self, _caller: &Caller, source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
        let (home, from, to) = ends(source, destination)?;
        home.rename(&from, &to, fail_if_exists).map(|()| [source, destination].into_iter().for_each(stir))
    }
}

impl CopyTo for Homes {
    fn copy_to(&mut self, _caller: &Caller, source: &Uri, destination: &Uri, fail_if_exists: bool) -> Result<()> {
        let (home, from, to) = ends(source, destination)?;
        home.copy(&from, &to, fail_if_exists).map(|()| stir(destination))
    }
}

impl Describe for Homes {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Home").summary("Your own files, and your teams' folders at home://<team>/.")
    }
}

impl Watch for Homes {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let ((home, root), mut listing) = (locate(&scope.root)?, Listing::new(scope));
        let own = Error::optional(home.stat(&root))?;
        let inside = own
            .iter()
            .filter(|own| own.kind == Kind::Directory)
            .map(|_| Error::optional(home.list(&root, scope.recursive)))
            .next();
        for found in own.into_iter().chain(inside.transpose()?.flatten().unwrap_or_default()) {
            listing.add(found.path[root.len()..].trim_start_matches('/'), (found.version, found.modified));
        }
        Ok(listing.since(cursor, POLL))
    }

    /// An announcement may be of somebody else's Home. The reader's own poll says what they may see.
    fn narrow(&mut self, _reader: &Caller, _scope: &Scope, _changes: Vec<Change>) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}
