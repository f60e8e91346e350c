//! `home:///<path>` is the caller's Home; `home://<team>/<path>` and `home://<team>@<account>/<path>`
//! are a team's folder.

use alcove_guest::files::Home;
use alcove_guest::{
    Caller, Condition, Content, CopyTo, Delete, Describe, Description, Entry, Error, ErrorKind,
    Kind, List, Metadata, Mkdir, MoveTo, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write,
};

#[derive(Default)]
struct Homes;

alcove_guest::export!(
    Homes: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch;
    schemes = ["home"], stateless, asks = ["caller_home"]
);

fn locate(uri: &Uri) -> Result<(Home, String)> {
    let home = match uri.authority().split_once('@') {
        Some((team, account)) => Home::of_caller()
            .in_team(&format!("{account}/{team}"))
            .into(),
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
fn from_version(
    uri: &Uri,
    condition: Condition,
    change: impl Fn(&Home, &str, Condition) -> Result<()>,
) -> Result<()> {
    let (home, path) = locate(uri)?;
    if uri.authority().is_empty() || condition != Condition::Any {
        return change(&home, &path, condition);
    }
    let current = || {
        let found = Error::optional(home.stat(&path))?;
        Ok::<_, Error>(found.map_or(Condition::Absent, |found| {
            Condition::Matches(found.version.unwrap_or_default())
        }))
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
        return Err(Error::invalid(
            "a move or a copy stays within one Home or one team's folder",
        ));
    }
    let ((home, from), (_, to)) = (locate(source)?, locate(destination)?);
    home.stat(&from)?;
    require_parent(&home, &to).map(|()| (home, from, to))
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
        Ok(home
            .list(&path, false)?
            .into_iter()
            .map(Entry::from)
            .collect())
    }
}

impl Resolve for Homes {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let (home, path) = locate(uri)?;
        Ok(home.stat(&path)?.into())
    }
}

impl Write for Homes {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let write = |home: &Home, path: &str, condition| {
            require_parent(home, path)
                .and_then(|()| home.write(path, &content.data, condition).map(drop))
        };
        from_version(uri, condition, write)
    }
}

impl Delete for Homes {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        let (home, path) = locate(uri)?;
        if recursive && home.stat(&path)?.kind == Kind::Directory {
            return home.defer_delete(&path);
        }
        from_version(uri, Condition::Any, |home, path, condition| {
            home.delete(path, condition, false)
        })
    }
}

impl Mkdir for Homes {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        let (home, path) = locate(uri)?;
        home.mkdir(&path)
    }
}

impl MoveTo for Homes {
    fn move_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let (home, from, to) = ends(source, destination)?;
        home.defer_rename(&from, &to, fail_if_exists)
    }
}

impl CopyTo for Homes {
    fn copy_to(
        &mut self,
        _caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()> {
        let (home, from, to) = ends(source, destination)?;
        home.defer_copy(&from, &to, fail_if_exists)
    }
}

impl Describe for Homes {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Home")
            .summary("Your own files, and your teams' folders at home://<team>/.")
    }
}

impl Watch for Homes {
    fn poll(
        &mut self,
        _reader: &Caller,
        scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        let (home, root) = locate(&scope.root)?;
        home.defer_watch(&root)?;
        Ok(Progress::default())
    }
}
