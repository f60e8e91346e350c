//! `zip:` shows each archive under its root as a read-only directory.
//!
//! The root is the mount `/archives`, or the resource that `config.root` names.
//! `zip:///a.zip/docs/x.txt` is the member `docs/x.txt` of the file `a.zip` there.

// `tests/fuzz/providers` builds this crate as a program, whose `main` is the fuzzer's.
#![cfg_attr(fuzzing, no_main)]

mod archive;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod index;
mod location;
mod names;
mod settings;
mod streaming;
mod tar;
mod watch;
mod zip;

use alcove_guest::streaming::SetAttributes;
use alcove_guest::tree::join;
use alcove_guest::{
    Caller, Content, Describe, Description, Entry, Error, ErrorKind, Kind, List, Metadata, Read,
    Resolve, Result, Uri, memory_limit,
};

use self::archive::Archive;
use self::location::{ArchiveFile, Location};
use self::settings::Settings;
use self::zip::PausedReads;

/// The archives that are kept beside the last may take one part in this many of the provider's
/// memory, for each instance.
const CACHE_MEMORY_FRACTION: u64 = 16;

/// The provider of `zip:`.
#[derive(Default)]
struct Zip {
    /// The archives that were used last, with the most recent at the end. They are kept because
    /// reading an archive's index is most of a call's cost.
    cached: Vec<Archive>,
    paused: PausedReads,
}

alcove_guest::export!(
    Zip: Read, List, Resolve, Describe, Watch, ReadRange, ListPage, SetAttributes;
    schemes = ["zip"],
    stateless,
    asks = ["dir:/archives", "resource:config.root"],
    config_schema = include_str!("../config.schema.json")
);

impl Zip {
    /// Returns the archive in `file`, which is a cached one unless the file has changed.
    fn open(&mut self, settings: &Settings, file: &ArchiveFile) -> Result<&mut Archive> {
        if let Some(index) = self.cached.iter().position(|cached| cached.is_of(file)) {
            let archive = self.cached.remove(index);
            return Ok(self.cached.push_mut(archive));
        }

        // Room is made first, so that two large archives are never in memory at once.
        let room = memory_limit() / CACHE_MEMORY_FRACTION;
        while self.cached.iter().map(Archive::weight).sum::<u64>() > room {
            self.cached.remove(0);
        }
        Ok(self.cached.push_mut(Archive::open(settings, file)?))
    }
}

impl Read for Zip {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let settings = Settings::load()?;
        let Location::InArchive { file, member_path } = location::locate(&settings.root, uri)?
        else {
            return Err(is_directory_error(uri));
        };
        let archive = self.open(&settings, &file)?;
        let entry = archive.find_file(&member_path)?;
        Ok(archive.read(&member_path, entry)?.into())
    }
}

impl List for Zip {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        let settings = Settings::load()?;
        let (file, member_path) = match location::locate(&settings.root, uri)? {
            Location::Directory(path) => {
                let names = location::list(&settings.root, &path)?;
                return Ok(names.into_iter().map(Entry::directory).collect());
            }
            Location::InArchive { file, member_path } => (file, member_path),
        };

        let archive = self.open(&settings, &file)?;
        let directory = archive.find_directory(&member_path)?;
        let children = archive.index().children(&directory, None);
        let mut entries: Vec<_> = children
            .map(|(name, member)| Entry::new(name, member.kind()))
            .collect();

        // As on a disk, a link is listed as what it leads to.
        for entry in entries.iter_mut().filter(|it| it.kind == Kind::Symlink) {
            let path = join(&directory, &entry.name);
            // A link that dangles, or that cannot be read, is listed all the same.
            if let Ok((_, target)) = archive.find(&path, /* follow */ true) {
                entry.kind = target.kind();
            }
        }
        Ok(entries)
    }
}

impl Resolve for Zip {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let settings = Settings::load()?;
        let root = &settings.root;
        let location = match location::locate(root, uri) {
            // A link that leads to nothing which is shown here can only be told of as a link.
            Err(error) if !follow_links && error.kind() != ErrorKind::Invalid => {
                return location::link_metadata(root, uri).ok_or(error);
            }
            location => location?,
        };

        // An archive is itself a directory, and need not be opened to say so.
        let mut metadata = Metadata::directory();
        let mut canonical = Uri::root(uri.scheme()).join(&root.canonical_path(location.path())?);
        if let Location::InArchive { file, member_path } = &location
            && !member_path.is_empty()
        {
            let archive = self.open(&settings, file)?;
            let (real_path, member) = archive.find(member_path, follow_links)?;
            metadata = member.metadata();
            canonical = canonical.join(&real_path);
        }

        // The host needs this to keep a link from leading a caller out of their reach.
        if canonical.path() != uri.path() {
            metadata.uri = Some(canonical);
        }
        Ok(metadata)
    }
}

impl SetAttributes for Zip {}

impl Describe for Zip {
    fn describe(&mut self, _scheme: &str) -> Description {
        Description::tree("Archives").summary("The inside of zip and tar archives, read-only.")
    }
}

fn is_directory_error(uri: &Uri) -> Error {
    Error::not_found(format!("{uri} is a directory; list it instead"))
}
