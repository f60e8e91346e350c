//! The files that a provider builds on, whether they are in a mount, a Home or another scheme.
//!
//! A provider of archives, repositories or databases chooses a [`Root`] once, and then reads parts
//! of each [`File`] without knowing where it is.
//!
//! ```
//! use std::io::{Read, Seek, SeekFrom};
//!
//! use alcove_guest::root::Root;
//! # use alcove_guest::{Condition, resources};
//! # resources::write(&"home:///logs/a".parse()?, &"first, last".into(), Condition::Any)?;
//! # let configured_root = Some("home:///logs");
//!
//! let root = Root::resource_or_mount(configured_root, "/logs")?;
//! let mut file = root.open("a")?;
//!
//! let mut tail = String::new();
//! file.seek(SeekFrom::End(-4))?;
//! file.read_to_string(&mut tail)?;
//! assert_eq!(tail, "last");
//! # Ok::<(), alcove_guest::Error>(())
//! ```

mod buffer;
mod file;
mod mount;
mod resource;

use std::time::Duration;

use self::file::Access;
pub use self::file::File;
use crate::files::Home;
use crate::streaming::{ByteRange, Part};
use crate::{Entry, Error, ErrorKind, Metadata, Result, Uri, resources};

/// How often a watch looks at a root that cannot tell of its changes.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// A directory whose files a provider reads.
///
/// Paths are relative and `/`-separated, and the root's own is empty. One with the name `.` or `..`
/// fails as "invalid". A link that leads out of the root fails as "denied".
#[derive(Clone, Debug)]
pub struct Root(Backend);

#[derive(Clone, Debug)]
enum Backend {
    /// The path at which the guest sees the directory.
    Mount(String),
    Home(Home),
    Resource(Uri),
}

impl Root {
    /// Returns the directory that the operator mounts at `path` under `allow.dirs`, or fails as
    /// "denied" if there is none. A native test uses `path` on its own machine.
    ///
    /// The operator may mount directories below `path` instead, which are then its entries.
    pub fn mount(path: &str) -> Result<Self> {
        mount::require(path)?;
        Ok(Self(Backend::Mount(path.to_owned())))
    }

    /// Returns the top of a Home or of a team's folder.
    pub fn home(home: impl Into<Home>) -> Self {
        Self(Backend::Home(home.into()))
    }

    /// Returns a directory of another scheme, which is read as [`resources`] describes.
    pub fn resource(uri: Uri) -> Self {
        Self(Backend::Resource(uri))
    }

    /// Returns the resource that `config_root` names, or with `None` the mount at `mount`.
    ///
    /// Pass the value of `config.root`, and ask for both `dir:<mount>` and `resource:config.root`.
    pub fn resource_or_mount(config_root: Option<&str>, mount: &str) -> Result<Self> {
        let Some(text) = config_root else {
            return Self::mount(mount);
        };
        match text.parse::<Uri>() {
            Ok(uri) if uri.query().is_none() => Ok(Self::resource(uri)),
            _ => Err(Error::other(
                "the plugin's config.root must be a URI with no query, such as home:///",
            )),
        }
    }

    /// Looks up the metadata of a file or a directory. Fails as "not found" if nothing is there.
    ///
    /// Compare it in each call before you reuse what you have read from a file, since the file or
    /// the caller's access may have changed. Only a resource can have neither an etag nor a time.
    pub fn metadata(&self, path: &str, follow_links: bool) -> Result<Metadata> {
        check_path(path)?;
        match &self.0 {
            Backend::Mount(top) => mount::metadata(top, path, follow_links),
            Backend::Home(home) => home.metadata(path),
            Backend::Resource(top) => Ok(resource::find(top, path, follow_links)?.metadata),
        }
    }

    /// Returns the path that leads to the same place as `path` by way of no link.
    ///
    /// Where it differs, your resolve must give the URI for it as [`Metadata::uri`]. Otherwise a
    /// link can lead a caller to what their rules by path keep from them.
    pub fn canonical_path(&self, path: &str) -> Result<String> {
        check_path(path)?;
        match &self.0 {
            Backend::Mount(top) => mount::canonical_path(top, path),
            Backend::Home(_) => Ok(path.to_owned()),
            Backend::Resource(top) => Ok(resource::find(top, path, /* follow_links */ true)?.path),
        }
    }

    /// Returns the entries of a directory, in any order. Links are not followed, and a name that is
    /// not UTF-8 is left out.
    pub fn list(&self, path: &str) -> Result<Vec<Entry>> {
        check_path(path)?;
        match &self.0 {
            Backend::Mount(top) => mount::list(top, path),
            Backend::Home(home) => {
                let children = home.list(path, /* recursive */ false)?;
                Ok(children.into_iter().map(Entry::from).collect())
            }
            Backend::Resource(top) => resource::list(top, path),
        }
    }

    /// Opens a file for reading. Fails as "not found" if there is none, or for a directory.
    pub fn open(&self, path: &str) -> Result<File> {
        self.open_with(path, Access::Versioned)
    }

    /// Does what [`open`](Self::open) does, for a file that never changes, or whose reader has its
    /// own way to notice that it has.
    ///
    /// Its version is never checked, so what has been fetched once costs no further call. Its size
    /// stays as it was found. In a mount it holds one of the instance's `limits.handles`.
    pub fn open_unversioned(&self, path: &str) -> Result<File> {
        let Backend::Mount(top) = &self.0 else {
            return self.open_with(path, Access::Unversioned);
        };
        check_path(path)?;
        let (handle, metadata) = mount::open(top, path)?;
        File::of_handle(self.clone(), path, handle, metadata)
    }

    fn open_with(&self, path: &str, access: Access) -> Result<File> {
        check_path(path)?;
        if let Backend::Resource(top) = &self.0 {
            // The sandbox keeps a link within a mount, but only this keeps it within a resource.
            resource::find(top, path, /* follow_links */ true)?;
        }
        File::open(self.clone(), path, access)
    }

    /// Has the host poll the watch under way again when something at or below `path` changes.
    ///
    /// Call it from each [`poll`](crate::Watch::poll) before you look at the files, and make its
    /// answer the [`poll_again`](crate::Progress::poll_again). That is `None` for a resource that
    /// tells of its changes, and otherwise one second.
    pub fn watch(&self, path: &str, recursive: bool) -> Result<Option<Duration>> {
        check_path(path)?;
        let Backend::Resource(top) = &self.0 else {
            return Ok(Some(POLL_INTERVAL));
        };
        match resources::watch(&top.join(path), recursive) {
            Ok(_) => Ok(None),
            Err(error) => match error.kind() {
                // What cannot be watched may still be looked at.
                ErrorKind::Unsupported | ErrorKind::NotFound | ErrorKind::Denied => {
                    Ok(Some(POLL_INTERVAL))
                }
                _ => Err(error),
            },
        }
    }

    /// Opens a range of the file at `path`, which has been checked.
    fn open_range(&self, path: &str, range: ByteRange) -> Result<Part> {
        match &self.0 {
            Backend::Mount(top) => Part::open_file(&format!("{top}/{path}"), range),
            Backend::Home(home) => home.open(path, range),
            Backend::Resource(top) => resources::open(&top.join(path), range),
        }
    }
}

fn check_path(path: &str) -> Result<()> {
    if !path.is_empty() && path.split('/').any(|name| matches!(name, "" | "." | "..")) {
        return Err(Error::invalid(format!(
            "{path:?} is not a path: a name is empty, . or .."
        )));
    }
    Ok(())
}

fn leads_out_error(path: &str) -> Error {
    Error::denied(format!("{path} leads out of the provider's root"))
}
