//! Which resource each path of the mount names.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use alcove_core::resource::{Error, ErrorKind, Kind, NamespacePath, Result, Shape, Uri};
use rustix::io::Errno;

use super::errno::refusal;
use super::host::Host;
use super::lookup::stat;
use super::stat::Stat;
use crate::remote::{Remote, parse_metadata};

/// The paths here are relative to the mount, whose own path is empty.
#[derive(Clone)]
pub(super) struct Layout {
    /// It is `None` where the whole namespace is mounted.
    folder: Option<Folder>,
    /// The mount point, if the host has it among its own files. Through the mount it would hold
    /// itself without end, so it is left out.
    mount_point: Option<Uri>,
}

/// The one folder that is mounted.
#[derive(Clone)]
struct Folder {
    uri: Uri,
    /// Its URI with no link on the way, as the targets of links are given.
    canonical: Uri,
}

/// The top of a tree within which the host can move and watch: the mounted folder, or one of the
/// namespace's roots.
#[derive(Clone)]
pub(super) struct Root {
    pub path: PathBuf,
    pub uri: Uri,
}

impl Layout {
    /// Checks that `uri`, if there is one, is a folder.
    pub async fn find(host: &Host, uri: Option<&str>, mount_point: &Path) -> Result<Self> {
        let folder = match uri {
            Some(uri) => Some(Folder::find(host, uri).await?),
            None => None,
        };
        let is_shared = host.remote().await?.shares_our_filesystem();
        Ok(Self {
            folder,
            mount_point: is_shared.then(|| Uri::of_file(mount_point)),
        })
    }

    /// Whether `path` is the top of the namespace, which is no resource.
    pub fn is_top(&self, path: &Path) -> bool {
        self.folder.is_none() && path.as_os_str().is_empty()
    }

    /// Whether `path` is a name in the top of the namespace.
    pub fn is_in_top(&self, path: &Path) -> bool {
        path.parent().is_some_and(|parent| self.is_top(parent))
    }

    /// Returns the URI at `path`. It fails as "not found" where no resource could be.
    pub fn uri(&self, path: &Path) -> Result<Uri> {
        let uri = match &self.folder {
            Some(folder) => Some(folder.uri.join(path)),
            // A scheme of records takes the spelling of a tree too.
            None => NamespacePath::from_bytes(path.as_os_str().as_bytes())
                .and_then(|path| path.to_uri(|_| Shape::Tree))
                .unwrap_or_default(),
        };
        let uri = uri.filter(|uri| Some(uri) != self.mount_point.as_ref());
        uri.ok_or_else(|| refusal(Errno::NOENT))
    }

    /// Returns the root that holds `path`, or is it.
    pub fn root_of(&self, path: &Path) -> Option<Root> {
        let path = match &self.folder {
            Some(_) => PathBuf::new(),
            None => path.iter().next()?.into(),
        };
        let uri = self.uri(&path).ok()?;
        Some(Root { path, uri })
    }

    /// Returns the path from `folder` down to the mount point, if that is below it.
    pub fn mount_point_below(&self, folder: &Uri) -> Option<PathBuf> {
        relative_path(self.mount_point.as_ref()?, folder)
    }

    /// Returns the text of the link at `link`, which leads to the canonical URI `target`. Returns
    /// `None` if that is outside the link's root.
    pub fn link_text(&self, link: &Path, target: &Uri) -> Option<PathBuf> {
        let root = self.root_of(link)?;
        let canonical_root = self.folder.as_ref().map_or(&root.uri, |it| &it.canonical);
        let target = root.path.join(relative_path(target, canonical_root)?);

        let folder = link.parent()?;
        let shared = folder.iter().zip(&target).take_while(|(a, b)| a == b);
        let shared = shared.count();
        let up = folder.iter().skip(shared).map(|_| OsStr::new(".."));
        let text: PathBuf = up.chain(target.iter().skip(shared)).collect();
        if text.as_os_str().is_empty() {
            return Some(".".into());
        }
        Some(text)
    }
}

impl Folder {
    async fn find(host: &Host, text: &str) -> Result<Self> {
        let uri = Uri::parse(text)?;
        if uri.query().is_some() {
            return Err(Error::invalid(format!(
                "{text} has a query, so it cannot be mounted"
            )));
        }

        let remote = host.remote().await?;
        let canonical = match remote.resolve(text).await {
            Ok(response) => {
                let metadata = parse_metadata(text, &response);
                // Some providers describe their root as a file, and list it all the same.
                if metadata.kind != Kind::Directory && !uri.is_root() {
                    return Err(Error::invalid(format!("{text} is not a directory")));
                }
                Uri::parse(&metadata.uri).ok()
            }
            Err(error) if is_folder_all_the_same(&remote, &uri, &error).await => None,
            Err(error) => return Err(error),
        };
        Ok(Self {
            canonical: canonical.unwrap_or_else(|| uri.clone()),
            uri,
        })
    }
}

/// Whether `uri` is a folder, though its resolve has failed with `error`.
async fn is_folder_all_the_same(remote: &Remote, uri: &Uri, error: &Error) -> bool {
    let is_served = remote.operations(uri.scheme()).is_some();
    if !is_served || !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) {
        return false;
    }
    let is_folder = |found: Stat| found.kind == Kind::Directory;
    uri.is_root()
        || stat(remote.clone(), uri)
            .await
            .is_ok_and(|it| it.is_some_and(is_folder))
}

/// Returns the path from `folder` down to `uri`, if that is the folder or lies below it.
pub(super) fn relative_path(uri: &Uri, folder: &Uri) -> Option<PathBuf> {
    Some(OsStr::from_bytes(&uri.relative_to(folder)?).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link_text(folder: Option<&str>, link: &str, target: &str) -> Option<PathBuf> {
        let folder = folder.map(|uri| Folder {
            uri: Uri::parse(uri).unwrap(),
            canonical: Uri::parse(uri).unwrap(),
        });
        let layout = Layout {
            folder,
            mount_point: None,
        };
        layout.link_text(Path::new(link), &Uri::parse(target).unwrap())
    }

    #[test]
    fn a_link_is_given_relative_to_its_folder() {
        for (folder, link, target, text) in [
            (Some("/srv"), "a/link", "/srv/a/b", "b"),
            (Some("/srv"), "a/b/link", "/srv/c", "../../c"),
            (Some("/srv"), "link", "/srv", "."),
            (None, "file/srv/link", "/etc/hosts", "../etc/hosts"),
        ] {
            assert_eq!(link_text(folder, link, target), Some(text.into()), "{link}");
        }
    }

    #[test]
    fn no_link_leads_out_of_its_root() {
        for target in ["/etc/passwd", "/srv/../etc", "/srv2", "mem:///srv/a"] {
            assert_eq!(link_text(Some("/srv"), "link", target), None, "{target}");
        }
        assert_eq!(link_text(None, "mem/link", "home:///a"), None);
    }
}
