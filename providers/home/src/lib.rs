//! `home:` serves the files bridge as resources.
//!
//! `home:///<path>` is in the caller's Home. `home://<team>/<path>` and
//! `home://<team>@<account>/<path>` are in a team's folder. `?version=` reads an old version.
//!
//! Work on a tree can outlast the provider's timeout, so moves, copies and recursive deletes are
//! deferred to the host. The host serves the watches and moves the content of streams too.

mod streaming;

use alcove_guest::files::Home;
use alcove_guest::streaming::ByteRange;
use alcove_guest::{
    Caller, Condition, Content, CopyTo, Delete, Describe, Description, Entry, Error, ErrorKind,
    Kind, List, Metadata, Mkdir, MoveTo, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write,
};

/// The provider of `home:`.
#[derive(Default)]
struct Homes;

alcove_guest::export!(
    Homes: Read, List, Resolve, Write, Delete, Mkdir, MoveTo, CopyTo, Describe, Watch,
        ReadRange, WriteStream, ListPage, SetAttributes, ReportSpace;
    schemes = ["home"], stateless, asks = ["caller_home"]
);

impl Read for Homes {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let Location { home, path, .. } = Location::of_any_version(uri);
        let object = match version_in(uri)? {
            Some(version) => home.read_version(&path, &version)?,
            None => home.read(&path)?,
        };
        Ok(object.data.into())
    }
}

impl List for Homes {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let Location { home, path, .. } = Location::parse(uri)?;
        let children = home.list(&path, /* recursive */ false)?;
        Ok(children.into_iter().map(Entry::from).collect())
    }
}

impl Resolve for Homes {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        let Location { home, path, .. } = Location::of_any_version(uri);
        let no_bytes = ByteRange::new(0, 0);
        match version_in(uri)? {
            Some(version) => Ok(home.open_version(&path, &version, no_bytes)?.metadata),
            None => home.metadata(&path),
        }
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
        let Location { home, path, .. } = Location::parse(uri)?;
        home.put(&path, &content.data, condition)?;
        Ok(())
    }
}

impl Delete for Homes {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, recursive: bool) -> Result<()> {
        let location = Location::parse(uri)?;
        let Location { home, path, .. } = &location;

        if recursive && home.stat(path)?.kind == Kind::Directory {
            return home.defer_delete(path);
        }
        location.delete()
    }
}

impl Mkdir for Homes {
    fn mkdir(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        let Location { home, path, .. } = Location::parse(uri)?;
        // A sync makes many folders at once, which would take every instance until they are stored.
        home.defer_mkdir(&path)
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
        let Transfer { home, from, to } = Transfer::prepare(source, destination)?;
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
        let Transfer { home, from, to } = Transfer::prepare(source, destination)?;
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
        let Location { home, path, .. } = Location::parse(&scope.root)?;
        home.defer_watch(&path)?;
        Ok(Progress::default())
    }
}

/// What a `home:` URI names: a path in the caller's Home or in a team's folder.
struct Location {
    home: Home,
    path: String,
    is_in_team: bool,
}

impl Location {
    fn parse(uri: &Uri) -> Result<Self> {
        Ok(Self::of_any_version(uri.refuse_query()?))
    }

    /// Does what [`Self::parse`] does, and leaves the query to [`version_in`].
    fn of_any_version(uri: &Uri) -> Self {
        let path = uri.segments().join("/");

        let authority = uri.authority();
        let is_in_team = !authority.is_empty();
        let own = Home::of_caller();
        let home = match authority.split_once('@') {
            Some((team, account)) => own.in_team(&format!("{account}/{team}")).into(),
            None if is_in_team => own.in_team(authority).into(),
            None => own,
        };

        Self {
            home,
            path,
            is_in_team,
        }
    }

    /// Fails as "not found" unless the parent directory exists. The bridge would create it, but a
    /// resource operation must not.
    fn require_parent(&self) -> Result<()> {
        let Some((parent, _)) = self.path.rsplit_once('/') else {
            return Ok(());
        };
        if self.home.stat(parent)?.kind != Kind::Directory {
            return Err(Error::not_found(format!("/{parent} is not a directory")));
        }
        Ok(())
    }

    /// Deletes this file or empty directory.
    ///
    /// The bridge refuses an unconditional delete of a team's file, so that is made conditional on
    /// the current version. If a teammate comes first, it is tried again. The call's deadline bounds
    /// the retries.
    fn delete(&self) -> Result<()> {
        let apply = |condition| {
            self.home
                .delete(&self.path, condition, /* recursive */ false)
        };
        if !self.is_in_team {
            return apply(Condition::Any);
        }

        let mut expected = self.current_condition()?;
        loop {
            let Err(error) = apply(expected.clone()) else {
                return Ok(());
            };
            if !matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists) {
                return Err(error);
            }

            // If the version has not moved, no teammate came first and a retry would fail too.
            let current = self.current_condition()?;
            if current == expected {
                return Err(error);
            }
            expected = current;
        }
    }

    /// Returns the condition that holds for as long as this file stays as it is.
    fn current_condition(&self) -> Result<Condition> {
        match Error::optional(self.home.stat(&self.path))? {
            Some(info) => Ok(Condition::Matches(info.version.unwrap_or_default())),
            None => Ok(Condition::Absent),
        }
    }
}

/// Returns the old version that a URI's query names. Any other query is refused.
fn version_in(uri: &Uri) -> Result<Option<String>> {
    match uri.parameters().as_slice() {
        [(name, version)] if name == "version" => Ok(Some(version.clone())),
        _ => uri.refuse_query().map(|_| None),
    }
}

/// The two paths of a move or a copy, and the Home or team's folder that holds both.
struct Transfer {
    home: Home,
    from: String,
    to: String,
}

impl Transfer {
    /// Checks that both URIs are in one Home, and that the source and the destination's parent
    /// exist.
    fn prepare(source: &Uri, destination: &Uri) -> Result<Self> {
        if source.authority() != destination.authority() {
            return Err(Error::invalid(
                "a move or a copy stays within one Home or one team's folder",
            ));
        }
        let source = Location::parse(source)?;
        let destination = Location::parse(destination)?;

        source.home.stat(&source.path)?;
        destination.require_parent()?;

        Ok(Self {
            home: source.home,
            from: source.path,
            to: destination.path,
        })
    }
}
