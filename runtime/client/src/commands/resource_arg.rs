//! An argument that names a resource, by a URI or by a plain path.
//!
//! A relative path names a file of this machine, whichever host the command goes to. Its `file:`
//! URI could name a different file on the host, so that `rm notes` would remove the wrong one.
//! The URI is therefore sent only if the host is known to see the same file there:
//!
//! - An Alcove on this machine, with the same mounts, says so in its handshake.
//! - Any other host must report the same times for the file as this machine does.
//! - Two clones of one disk have the same times, so before a write such a host must also see a
//!   temporary file that is made for the purpose.
//! - A host gives no times for a folder in which it may hide something from the caller. There the
//!   temporary file alone decides.

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use alcove_core::fs::real_path;
use alcove_core::resource::{Error, ErrorKind, Kind, Result, Uri};
use jiff::Timestamp;
use serde_json::Value;

use crate::remote::{Remote, Symlinks};
use crate::uri::file_uri;

/// How far apart two reports of one time may be. Hosts give times in milliseconds, which some
/// round and others truncate.
const TIME_TOLERANCE_MILLIS: u64 = 1;

/// The number of random characters in a probe's name, so that the host has no such file by chance.
const PROBE_NAME_LENGTH: usize = 16;

/// A resource as the command line names it.
#[derive(Clone)]
pub(super) struct ResourceArg {
    /// The URI as it was given, or the `file:` URI of a path.
    pub uri: String,
    /// Whether it was given as a plain path.
    pub is_path: bool,
    /// Whether it was given as a relative path, and so names a file of this machine.
    pub is_relative: bool,
}

/// What a command means to do with a resource.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Intent {
    Read,
    /// Any change, including a move or a delete.
    Write,
}

impl ResourceArg {
    /// Takes a URI as it is, and makes a URI of a plain path. `./a:b` is a path.
    pub fn parse(text: &str) -> Result<Self> {
        if let Some((scheme, _)) = text.split_once(':')
            && Uri::is_scheme(scheme)
        {
            return Ok(Self {
                uri: text.to_owned(),
                is_path: false,
                is_relative: false,
            });
        }

        Ok(Self {
            uri: file_uri(&absolute_path(text)?),
            is_path: true,
            is_relative: Path::new(text).is_relative(),
        })
    }

    /// Returns the path that the URI names on this machine.
    pub fn local_path(&self) -> Result<PathBuf> {
        Ok(Uri::parse(&self.uri)?.as_path().to_owned())
    }

    /// Returns the URI to send. A relative path is refused unless the host sees the same file.
    pub async fn uri_on_host(&self, remote: &Remote, intent: Intent) -> Result<&str> {
        if !self.is_relative || remote.shares_our_filesystem() {
            return Ok(&self.uri);
        }

        let path = self.local_path()?;
        if host_sees_same_file(remote, &path, intent).await {
            return Ok(&self.uri);
        }
        Err(Error::invalid(format!(
            "a relative path names a file of this machine, and the host does not show {} as it is \
             here. To name the host's own file, write file:///PATH; to send or fetch one, use cp",
            path.display()
        )))
    }
}

/// Returns the absolute form of a path, with each `..` resolved on the disk.
///
/// After a link, `..` leads elsewhere on the disk than it would in a URI.
fn absolute_path(text: &str) -> Result<PathBuf> {
    let path = std::path::absolute(text).map_err(Error::at(Path::new(text)))?;
    let Some(prefix) = path.ancestors().find(|ancestor| ancestor.ends_with("..")) else {
        return Ok(path);
    };

    let mut resolved = real_path(prefix);
    resolved.extend(path.iter().skip(prefix.iter().count()));
    if text.ends_with('/') {
        // An empty component restores the trailing slash, which `cp` and `mv` give a meaning.
        resolved.push("");
    }
    Ok(resolved)
}

/// What the times of a file say of whether the host has the same one. The variants are in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Different,
    /// It is a folder on both sides, whose times the host keeps from the caller.
    Unknown,
    Same,
}

/// Whether `path` names the same file on the host as it does here.
///
/// This is for another kind of host, and for an Alcove that has mounts of its own, as a service
/// often does.
async fn host_sees_same_file(remote: &Remote, path: &Path, intent: Intent) -> bool {
    let Some((existing, metadata)) = nearest_existing(path) else {
        return false;
    };
    // A write may create its file, so the nearest ancestor that exists will do.
    if intent == Intent::Read && existing != path {
        return false;
    }
    match (likeness(remote, existing, &metadata).await, intent) {
        (Likeness::Different, _) => false,
        (Likeness::Same, Intent::Read) => true,
        (Likeness::Unknown, Intent::Read) => host_sees_probe_in(remote, path).await == Some(true),
        (_, Intent::Write) => host_sees_probe(remote, path).await == Some(true),
    }
}

/// Whether `path` may name the same file on the host as it does here. Where no probe can be made,
/// the times alone decide.
pub(super) async fn host_may_see_same_file(remote: &Remote, path: &Path) -> bool {
    let Some((existing, metadata)) = nearest_existing(path) else {
        return false;
    };
    likeness(remote, existing, &metadata).await != Likeness::Different
        && host_sees_probe(remote, path).await != Some(false)
}

/// Returns `path` if it exists, or else its nearest ancestor that does, with that one's metadata.
fn nearest_existing(path: &Path) -> Option<(&Path, Metadata)> {
    for ancestor in path.ancestors() {
        if let Ok(metadata) = fs::symlink_metadata(ancestor) {
            return Some((ancestor, metadata));
        }
    }
    None
}

/// Compares the host's description of `path`, and of the target if it is a link, with ours.
async fn likeness(remote: &Remote, path: &Path, local: &Metadata) -> Likeness {
    let uri = file_uri(path);
    let of_name = compare_times(remote, &uri, local, Symlinks::NoFollow).await;
    if !local.is_symlink() {
        return of_name;
    }

    // A link that both sides see may still lead to different files.
    let of_target = match fs::metadata(path) {
        Ok(target) => compare_times(remote, &uri, &target, Symlinks::Follow).await,
        Err(_) if remote.resolve(&uri).await.is_err() => Likeness::Same,
        Err(_) => Likeness::Different,
    };
    of_name.min(of_target)
}

/// Compares the time of the last change, and the time of creation if both sides know it.
async fn compare_times(
    remote: &Remote,
    uri: &str,
    local: &Metadata,
    symlinks: Symlinks,
) -> Likeness {
    let Ok(reported) = remote.resolve_with(uri, symlinks).await else {
        return Likeness::Different;
    };
    let are_folders = local.is_dir() && reported["type"] == Kind::Directory.as_str();
    if are_folders && reported["mtime"].is_null() && remote.has_path_rules(uri) {
        return Likeness::Unknown;
    }

    if let Ok(created) = local.created()
        && !reported["ctime"].is_null()
        && !is_same_time(&reported["ctime"], created)
    {
        return Likeness::Different;
    }

    match local.modified() {
        Ok(modified) if is_same_time(&reported["mtime"], modified) => Likeness::Same,
        _ => Likeness::Different,
    }
}

fn is_same_time(reported: &Value, local: SystemTime) -> bool {
    let Some(Ok(reported)) = reported.as_str().map(str::parse::<Timestamp>) else {
        return false;
    };
    let Ok(local) = Timestamp::try_from(local) else {
        return false;
    };
    reported.as_millisecond().abs_diff(local.as_millisecond()) <= TIME_TOLERANCE_MILLIS
}

/// Whether the host sees a temporary file that is made in the nearest directory above `path`.
///
/// Returns `None` if no such file can be made, or if the host will not say.
async fn host_sees_probe(remote: &Remote, path: &Path) -> Option<bool> {
    // What is above a folder may be out of the caller's reach.
    let is_folder = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
    if is_folder && remote.has_path_rules(&file_uri(path)) {
        return host_sees_probe_in(remote, path).await;
    }
    let directory = path.ancestors().skip(1).find(|above| above.is_dir())?;
    host_sees_probe_in(remote, directory).await
}

async fn host_sees_probe_in(remote: &Remote, directory: &Path) -> Option<bool> {
    let probe = tempfile::Builder::new()
        .prefix(".alcovectl-")
        .rand_bytes(PROBE_NAME_LENGTH)
        .tempfile_in(directory)
        .ok()?;
    match remote.resolve(&file_uri(probe.path())).await {
        Err(error) if error.is(ErrorKind::Denied) => None,
        outcome => Some(outcome.is_ok()),
    }
}
