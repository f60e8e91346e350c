//! What an argument names. A relative path is of this machine, whichever host the command goes to.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::remote::Remote;
use alcove_core::fs::real_path;
use alcove_core::resource::{Error, Result, Uri};

#[derive(Clone)]
pub(super) struct Resource {
    pub uri: String,
    pub is_relative: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Read,
    Change,
}

impl Resource {
    /// Takes a URI as it is, and makes a URI of a plain path. `./a:b` is a path.
    pub fn parse(text: &str) -> Result<Self> {
        if text
            .split_once(':')
            .is_some_and(|(scheme, _)| Uri::is_scheme(scheme))
        {
            return Ok(Self {
                uri: text.to_owned(),
                is_relative: false,
            });
        }
        let mut path = std::path::absolute(text).map_err(Error::at(Path::new(text)))?;
        // After a link, `..` leads elsewhere on the disk than it does in a URI.
        if let Some(upward) = path.ancestors().find(|ancestor| ancestor.ends_with("..")) {
            let mut real = real_path(upward);
            real.extend(path.iter().skip(upward.iter().count()));
            real.extend(text.ends_with('/').then_some(""));
            path = real;
        }
        Ok(Self {
            uri: file_uri(&path),
            is_relative: Path::new(text).is_relative(),
        })
    }

    pub fn local_path(&self) -> Result<PathBuf> {
        Ok(Uri::parse(&self.uri)?.as_path().to_owned())
    }

    /// The URI to send. A relative path is refused unless the host sees this very file there.
    pub async fn on_host(&self, remote: &Remote, purpose: Purpose) -> Result<&str> {
        if !self.is_relative || shares_our_files(remote) {
            return Ok(&self.uri);
        }
        let path = self.local_path()?;
        // Nothing need be there yet, so the nearest thing that exists is compared.
        let existing = path
            .ancestors()
            .find_map(|ancestor| Some((ancestor, fs::symlink_metadata(ancestor).ok()?)));
        let is_same = match existing {
            Some((ancestor, _)) if purpose == Purpose::Read && ancestor != path => false,
            Some((ancestor, ours)) => looks_the_same(remote, ancestor, &ours).await,
            None => false,
        };
        if is_same && (purpose == Purpose::Read || sees_a_new_file(remote, &path).await) {
            return Ok(&self.uri);
        }
        Err(Error::invalid(format!(
            "a relative path names a file of this machine, and the host does not show {} as it is here. \
             To name the host's own file, write file:///PATH; to send or fetch one, use cp",
            path.display()
        )))
    }
}

/// Whether the host is an Alcove that runs on this machine, with the same mounts.
fn shares_our_files(remote: &Remote) -> bool {
    alcove_core::fs::filesystem_view()
        .is_some_and(|ours| remote.advertised["alcove.filesystem"] == ours)
}

fn file_uri(path: &Path) -> String {
    format!(
        "file://{}",
        Uri::encode_path(path.as_os_str().as_encoded_bytes())
    )
}

/// This is for another kind of host, and for one that has mounts of its own, as a service often does.
async fn looks_the_same(remote: &Remote, path: &Path, ours: &fs::Metadata) -> bool {
    let has_same_times = async |ours: &fs::Metadata, follow_links: bool| {
        let params = json!({ "uri": file_uri(path), "followSymlinks": follow_links });
        let Ok(theirs) = remote.call("resourceResolve", params).await else {
            return false;
        };
        let born = ours.created().ok().filter(|_| !theirs["ctime"].is_null());
        born.is_none_or(|born| is_about(&theirs["ctime"], born))
            && ours
                .modified()
                .is_ok_and(|modified| is_about(&theirs["mtime"], modified))
    };
    if ours.is_symlink() {
        // A link that both see may still lead to different files.
        let same_target = match fs::metadata(path) {
            Ok(target) => has_same_times(&target, true).await,
            Err(_) => remote.resolve(&file_uri(path)).await.is_err(),
        };
        if !same_target {
            return false;
        }
    }
    has_same_times(ours, false).await
}

/// Hosts give times in milliseconds, which some round and others cut.
fn is_about(theirs: &Value, ours: SystemTime) -> bool {
    let theirs = theirs
        .as_str()
        .and_then(|text| text.parse::<jiff::Timestamp>().ok());
    let ours = jiff::Timestamp::try_from(ours).ok();
    theirs
        .zip(ours)
        .is_some_and(|(theirs, ours)| theirs.as_millisecond().abs_diff(ours.as_millisecond()) <= 1)
}

/// Two clones of one disk look the same, and that is not enough for a change.
async fn sees_a_new_file(remote: &Remote, path: &Path) -> bool {
    let Some(directory) = path.ancestors().skip(1).find(|ancestor| ancestor.is_dir()) else {
        return false;
    };
    match tempfile::Builder::new()
        .prefix(".alcovectl-")
        .rand_bytes(16)
        .tempfile_in(directory)
    {
        Ok(probe) => remote.resolve(&file_uri(probe.path())).await.is_ok(),
        Err(_) => false,
    }
}
