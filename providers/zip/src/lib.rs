//! `zip:`, which shows each archive under the `/archives` mount as a directory.

mod archive;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use alcove_guest::poll::Listing;
use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, ErrorKind, Kind, List, Metadata,
    Progress, Read, Resolve, Result, Scope, Uri, Watch,
};

use self::archive::Archive;

const MOUNT: &str = "/archives";
const POLL: Duration = Duration::from_secs(1);

/// The archive that was opened last is kept, since reading its index is most of a call's cost.
#[derive(Default)]
struct Zip(Option<Archive>);

alcove_guest::export!(Zip: Read, List, Resolve, Describe, Watch; schemes = ["zip"], stateless, asks = ["dir:/archives"]);

enum Place {
    /// A real directory of the mount.
    Folder(PathBuf),
    /// An archive, and a path in it.
    Inside(PathBuf, String),
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    Archives,
    Members,
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|extension| {
        ["zip", "jar", "whl", "epub"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    })
}

fn locate(uri: &Uri) -> Result<Place> {
    let mut real = PathBuf::from(MOUNT);
    if !real.is_dir() {
        return Err(Error::denied(format!(
            "no directory is mounted at {MOUNT}: grant one under allow.dirs"
        )));
    }
    let path = uri.refuse_query()?.path();
    let mut names = path.split('/').filter(|name| !name.is_empty());
    while let Some(name) = names.next() {
        real.push(name);
        match fs::metadata(&real) {
            Ok(found) if found.is_dir() => {}
            Ok(found) if found.is_file() && is_archive(&real) => {
                return Ok(Place::Inside(real, names.collect::<Vec<_>>().join("/")));
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Err(error.into());
            }
            _ => {
                return Err(Error::not_found(format!(
                    "{uri}: {name} is neither a directory nor an archive"
                )));
            }
        }
    }
    Ok(Place::Folder(real))
}

/// The names of the directories and archives in `folder`.
fn browsable(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // A linked directory could lead round in a circle.
        if entry.file_type()?.is_dir() || (is_archive(&entry.path()) && entry.path().is_file()) {
            names.extend(entry.file_name().into_string());
        }
    }
    Ok(names)
}

impl Zip {
    fn open(&mut self, path: &Path) -> Result<&mut Archive> {
        let kept = self.0.take().filter(|kept| kept.is_current(path));
        Ok(self.0.insert(kept.map_or_else(|| Archive::open(path), Ok)?))
    }

    fn listing(&mut self, scope: &Scope, depth: Depth) -> Result<Listing> {
        let mut listing = Listing::new(scope);
        self.survey(scope, "", depth, &mut listing)
            .map(|()| listing)
    }

    /// An archive has a version of its own, so that one which is replaced is reported as updated.
    fn survey(
        &mut self,
        scope: &Scope,
        way: &str,
        depth: Depth,
        listing: &mut Listing,
    ) -> Result<()> {
        let descend = scope.recursive || way.is_empty();
        let child = |name: &str| {
            if way.is_empty() {
                name.to_owned()
            } else {
                format!("{way}/{name}")
            }
        };
        match Error::optional(locate(&scope.root.join(way)))? {
            Some(Place::Folder(folder)) => {
                listing.add(way, ());
                for name in if descend {
                    browsable(&folder)?
                } else {
                    Vec::new()
                } {
                    match self.survey(scope, &child(&name), depth, listing) {
                        // Such as `lost+found`, or a folder that has just gone.
                        Err(error)
                            if matches!(error.kind(), ErrorKind::Denied | ErrorKind::NotFound) => {}
                        surveyed => surveyed?,
                    }
                }
            }
            Some(Place::Inside(file, inner)) => {
                if inner.is_empty() || depth == Depth::Archives {
                    listing.add(way, archive::stamp(&file).ok());
                }
                // One that is still being written has no members yet.
                if descend
                    && depth == Depth::Members
                    && let Ok(archive) = self.open(&file)
                {
                    let members = archive
                        .below(&inner)
                        .filter(|(name, _)| scope.recursive || !name.contains('/'));
                    members.for_each(|(name, member)| listing.add(child(name), member.etag()));
                    archive
                        .find(&inner)
                        .iter()
                        .filter(|_| !inner.is_empty())
                        .for_each(|own| listing.add(way, own.etag()));
                }
            }
            None => {}
        }
        Ok(())
    }
}

impl Read for Zip {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        match locate(uri)? {
            Place::Inside(file, inner) => Ok(self.open(&file)?.read(&inner)?.into()),
            Place::Folder(_) => Err(Error::not_found(format!(
                "{uri} is a directory; list it instead"
            ))),
        }
    }
}

impl List for Zip {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        match locate(uri)? {
            Place::Folder(folder) => Ok(browsable(&folder)?
                .into_iter()
                .map(Entry::directory)
                .collect()),
            Place::Inside(file, inner) => {
                let archive = self.open(&file)?;
                if archive.find(&inner)?.metadata().kind != Kind::Directory {
                    return Err(Error::not_found(format!("{uri} is not a directory")));
                }
                let children = archive
                    .below(&inner)
                    .filter(|(name, _)| !name.contains('/'));
                Ok(children
                    .map(|(name, member)| Entry::new(name, member.metadata().kind))
                    .collect())
            }
        }
    }
}

impl Resolve for Zip {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        match locate(uri)? {
            Place::Inside(file, inner) if !inner.is_empty() => {
                Ok(self.open(&file)?.find(&inner)?.metadata())
            }
            _ => Ok(Metadata::directory()),
        }
    }
}

impl Describe for Zip {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Archives").summary("The inside of zip archives, read-only.")
    }
}

impl Watch for Zip {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        // The cursor begins with a digest of the archives' stamps, so that a quiet poll opens none.
        let mut digest = DefaultHasher::new();
        self.listing(scope, Depth::Archives)?
            .since(None, POLL)
            .cursor
            .hash(&mut digest);
        let (digest, before) = (
            digest.finish().to_le_bytes(),
            cursor.and_then(<[u8]>::split_first_chunk),
        );
        let mut progress = Progress::default();
        match before {
            Some((same, members)) if *same == digest => {
                (progress.cursor, progress.poll_again) = (members.to_vec(), Some(POLL))
            }
            _ => {
                progress = self
                    .listing(scope, Depth::Members)?
                    .since(before.map(|(_, members)| members), POLL)
            }
        }
        progress.cursor.splice(..0, digest);
        Ok(progress)
    }
}
