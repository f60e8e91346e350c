//! `zip:` shows each archive under the `/archives` mount as a read-only directory.
//!
//! `zip:///a.zip/docs/x.txt` is the member `docs/x.txt` of the file `/archives/a.zip`.

mod archive;
mod inflate;
mod mount;
mod streaming;
mod watch;

use std::path::Path;

use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, Kind, List, Metadata, Read, Resolve,
    Result, Uri,
};

use self::archive::Archive;
use self::inflate::PausedReads;
use self::mount::Location;

/// The provider of `zip:`.
#[derive(Default)]
struct Zip {
    /// The archive that was opened last. It is kept because reading an archive's index is most of
    /// a call's cost.
    cached: Option<Archive>,
    paused: PausedReads,
}

alcove_guest::export!(
    Zip: Read, List, Resolve, Describe, Watch, ReadRange, ListPage;
    schemes = ["zip"], stateless, asks = ["dir:/archives"]
);

impl Zip {
    /// Returns the archive at `path`, which is the cached one unless its file has changed.
    fn open(&mut self, path: &Path) -> Result<&mut Archive> {
        // Any other cached archive is dropped here, so that two are never in memory at once.
        let reusable = self.cached.take().filter(|cached| cached.is_current(path));
        let archive = match reusable {
            Some(archive) => archive,
            None => Archive::open(path)?,
        };
        Ok(self.cached.insert(archive))
    }

    /// Returns the archive `file`, or fails as "not found" unless it has this directory.
    fn open_directory(&mut self, uri: &Uri, file: &Path, member_path: &str) -> Result<&Archive> {
        let archive = self.open(file)?;
        if archive.find(member_path)?.kind() != Kind::Directory {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        Ok(archive)
    }
}

impl Read for Zip {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        match mount::locate(uri)? {
            Location::Directory(_) => Err(is_directory_error(uri)),
            Location::InArchive { file, member_path } => {
                let data = self.open(&file)?.read(&member_path)?;
                Ok(data.into())
            }
        }
    }
}

impl List for Zip {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        match mount::locate(uri)? {
            Location::Directory(directory) => {
                let names = mount::list(&directory)?;
                Ok(names.into_iter().map(Entry::directory).collect())
            }
            Location::InArchive { file, member_path } => {
                let children = self
                    .open_directory(uri, &file, &member_path)?
                    .children(&member_path, None)
                    .map(|(name, member)| Entry::new(name, member.kind()));
                Ok(children.collect())
            }
        }
    }
}

impl Resolve for Zip {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let location = match mount::locate(uri) {
            // A link that leads to nothing which is shown here can only be told of as a link.
            Err(_) if !follow_links && uri.query().is_none() && mount::is_link(uri) => {
                let mut metadata = Metadata::directory();
                metadata.kind = Kind::Symlink;
                return Ok(metadata);
            }
            location => location?,
        };

        let mut metadata = match &location {
            Location::InArchive { file, member_path } if !member_path.is_empty() => {
                self.open(file)?.find(member_path)?.metadata()
            }
            // An archive is itself a directory, and need not be opened to say so.
            Location::InArchive { .. } | Location::Directory(_) => Metadata::directory(),
        };
        metadata.uri = mount::canonical_uri(uri, &location)?;
        Ok(metadata)
    }
}

impl Describe for Zip {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Archives").summary("The inside of zip archives, read-only.")
    }
}

fn is_directory_error(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is a directory; list it instead"))
}
