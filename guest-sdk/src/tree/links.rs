//! Following the symbolic links in a tree that a provider makes up, such as an archive.

use crate::{Kind, Result};

/// The most links on the way to one resource, as on Linux.
const MAX_LINKS: usize = 40;

/// A tree that has symbolic links in it.
///
/// Paths are relative and `/`-separated, and the top's own is empty. The two required methods get
/// only paths that lead through no link.
pub trait Links {
    /// Returns the kind of what is at `path`, or `None` if nothing is.
    fn kind_at(&mut self, path: &str) -> Result<Option<Kind>>;

    /// Returns the text of the link at `path`. An empty text leads nowhere.
    fn target_of(&mut self, path: &str) -> Result<String>;

    /// Returns the path that leads to the same place as `path` by way of no link. A link that is
    /// the last name is followed only with `follow_last`.
    ///
    /// It is `None` if nothing is there, as for a link that leads out of the tree or in a circle.
    /// Where it differs from `path`, your resolve must give its URI as
    /// [`Metadata::uri`](crate::Metadata::uri).
    fn real_path(&mut self, path: &str, follow_last: bool) -> Result<Option<String>> {
        let mut real_path = String::new();
        let mut kind = Kind::Directory;
        // The next name is at the end.
        let mut pending: Vec<String> = path.rsplit('/').map(str::to_owned).collect();
        let mut links = 0;

        while let Some(name) = pending.pop() {
            if kind != Kind::Directory || (name == ".." && real_path.is_empty()) {
                return Ok(None);
            }
            let next_path = match name.as_str() {
                "" | "." => continue,
                ".." => real_path.rsplit_once('/').unwrap_or_default().0.to_owned(),
                _ => super::join(&real_path, &name),
            };

            match self.kind_at(&next_path)? {
                None => return Ok(None),
                Some(Kind::Symlink) if follow_last || !pending.is_empty() => {
                    let target = self.target_of(&next_path)?;
                    links += 1;
                    if links > MAX_LINKS || target.is_empty() || target.starts_with('/') {
                        return Ok(None);
                    }
                    pending.extend(target.rsplit('/').map(str::to_owned));
                }
                Some(found) => {
                    kind = found;
                    real_path = next_path;
                }
            }
        }
        Ok(Some(real_path))
    }
}
