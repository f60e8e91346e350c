//! Making, removing, copying and moving, each of which the server does for a whole tree.

use alcove_guest::http::Request;
use alcove_guest::tree::Tree;
use alcove_guest::{Caller, Change, Error, Kind, Metadata, Result, Uri, announce};

use crate::propfind::Found;
use crate::server::{change, directory_request, request};
use crate::{Dav, propfind};

/// Whether a copy or a move may replace what is at its destination.
#[derive(Clone, Copy, PartialEq)]
pub enum Overwrite {
    Allowed,
    Refused,
}

impl Overwrite {
    /// What is not there yet must not be replaced if another client makes it meanwhile.
    fn of(destination: Option<&Found>) -> Self {
        destination.map_or(Self::Refused, |_| Self::Allowed)
    }
}

impl Tree for Dav {
    fn create_directory(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        announce(Change::added(uri));
        change(directory_request("MKCOL", uri)?)
    }

    fn remove(&mut self, _caller: &Caller, uri: &Uri, kind: Kind) -> Result<()> {
        if kind == Kind::Directory {
            propfind::require_empty(uri)?;
        }
        delete(uri, kind)
    }

    fn remove_tree(&mut self, _caller: &Caller, uri: &Uri) -> Result<()> {
        delete(uri, Kind::Directory)
    }

    fn copy_tree(&mut self, _caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let (kind, overwrite) = look_at_ends(source, destination)?;
        copy(source, destination, kind, overwrite)
    }

    fn move_tree(&mut self, _caller: &Caller, source: &Uri, destination: &Uri) -> Result<()> {
        let (kind, overwrite) = look_at_ends(source, destination)?;
        if kind == Kind::Directory && overwrite == Overwrite::Allowed {
            propfind::require_empty(destination)?;
        }
        announce(Change::deleted(source));
        transfer("MOVE", source, destination, kind, overwrite)
    }
}

fn delete(uri: &Uri, kind: Kind) -> Result<()> {
    announce(Change::deleted(uri));
    change(request_of_kind("DELETE", uri, kind)?)
}

fn copy(source: &Uri, destination: &Uri, kind: Kind, overwrite: Overwrite) -> Result<()> {
    if kind == Kind::File || overwrite == Overwrite::Refused {
        return transfer("COPY", source, destination, kind, overwrite);
    }

    // The server would replace the directory that is there, and a copy must merge into it.
    for (done, child) in propfind::children(source)?.into_iter().enumerate() {
        let from = source.join(&child.name);
        let to = destination.join(&child.name);
        let copied = Error::optional(propfind::stat(&to)).and_then(|found| {
            copy(
                &from,
                &to,
                child.metadata.kind,
                Overwrite::of(found.as_ref()),
            )
        });
        match copied {
            Err(error) if done > 0 => return Err(error.after_change()),
            copied => copied?,
        }
    }
    Ok(())
}

/// Returns the kind of the source, and whether something at the destination is to be replaced.
///
/// A server may ignore case or the form of an accent, and it removes the destination first. So two
/// ends that look alike must be spelt as it lists them, or it could remove the source.
fn look_at_ends(source: &Uri, destination: &Uri) -> Result<(Kind, Overwrite)> {
    let from = propfind::stat(source)?.metadata;
    let to = Error::optional(propfind::stat(destination))?;

    let identity = |it: &Metadata| (it.kind, it.size, it.modified, it.etag.clone());
    if to
        .as_ref()
        .is_some_and(|to| identity(&to.metadata) == identity(&from))
    {
        require_listed_spelling(source, destination)?;
        require_listed_spelling(destination, source)?;
    }
    Ok((from.kind, Overwrite::of(to.as_ref())))
}

/// Fails unless the server lists each name of `uri`, from the first in which `other` differs.
fn require_listed_spelling(uri: &Uri, other: &Uri) -> Result<()> {
    let pairs = uri.segments().iter().zip(other.segments());
    let shared = pairs.take_while(|(ours, theirs)| ours == theirs).count();

    let mut directory = Uri::root(uri.scheme());
    for (index, name) in uri.segments().iter().enumerate() {
        if index >= shared
            && !propfind::children(&directory)?
                .iter()
                .any(|it| it.name == *name)
        {
            return Err(Error::invalid(format!(
                "the server takes {uri} for a name that is spelt otherwise: go by way of a third name"
            )));
        }
        directory = directory.join(name);
    }
    Ok(())
}

fn transfer(
    method: &str,
    source: &Uri,
    destination: &Uri,
    kind: Kind,
    overwrite: Overwrite,
) -> Result<()> {
    announce(Change::updated(destination));
    let to = request_of_kind(method, destination, kind)?;
    change(aimed_at(
        request_of_kind(method, source, kind)?,
        &to,
        overwrite,
    ))
}

/// Returns a copy or a move with the URL of `destination` as its other end.
pub fn aimed_at(request: Request, destination: &Request, overwrite: Overwrite) -> Request {
    let flag = match overwrite {
        Overwrite::Allowed => "T",
        Overwrite::Refused => "F",
    };
    request
        .header("destination", destination.url())
        .header("overwrite", flag)
}

fn request_of_kind(method: &str, uri: &Uri, kind: Kind) -> Result<Request> {
    match kind {
        Kind::Directory => directory_request(method, uri),
        _ => request(method, uri),
    }
}
