//! Picks those of a folder's entries that a search reports or goes on to.
//!
//! A folder's files come before its subfolders, and each in the order of their names. So two
//! searches of one tree give their results in the same order.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use alcove_core::resource::{DetailedEntry, Error, Kind, Uri};

use crate::batch::{Found, FoundKind};
use crate::folder::Folder;
use crate::gitignore::GIT_FOLDER;
use crate::query::TargetKind;
use crate::step::{Output, Plan};

/// A listed name, with no more details than a search needs.
pub(crate) struct Entry {
    pub name: String,
    pub kind: Kind,
    pub is_link: bool,
    pub size: Option<u64>,
}

impl Entry {
    /// Returns an entry that is no link, and whose size is not known.
    pub fn plain(name: String, kind: Kind) -> Self {
        Self {
            name,
            kind,
            is_link: false,
            size: None,
        }
    }

    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.name.len()
    }

    pub fn is_file(&self) -> bool {
        self.kind != Kind::Directory && !self.is_link
    }

    /// Whether it is a folder to go into. A link could lead round in a circle.
    fn is_subfolder(&self) -> bool {
        self.kind == Kind::Directory && !self.is_link
    }

    /// Counts the entry, whose name has matched, and gives it as a result if names are wanted.
    pub fn report(self, plan: &Plan, uri: Uri, output: &mut Output) {
        let is_file = self.is_file();
        if is_file {
            output.totals.files += 1;
            output.totals.bytes = output.totals.bytes.saturating_add(self.size.unwrap_or(0));
        }

        if plan.target.kind == TargetKind::FileSizes {
            if is_file && self.size.is_none() {
                output.add_error(uri, Error::unsupported("the host gives no size for it"));
            }
            return;
        }
        output.add(Found {
            kind: match self.kind {
                Kind::Directory => FoundKind::Directory,
                _ => FoundKind::File,
            },
            resource: uri.to_string().into(),
            text: self.name,
            range: None,
            is_cut: false,
        });
    }
}

impl From<DetailedEntry> for Entry {
    fn from(entry: DetailedEntry) -> Self {
        Self {
            name: entry.name,
            kind: entry.kind,
            is_link: entry.is_link,
            size: entry.size,
        }
    }
}

/// The entries of a folder that a search goes on to, in order.
#[derive(Default)]
pub(crate) struct Selection {
    /// The files whose text is to be searched.
    pub files: Vec<Entry>,
    pub subfolders: Vec<String>,
}

impl Selection {
    /// Reports the names that match, and returns the entries that are to be searched further.
    pub fn of(folder: &Folder, mut entries: Vec<Entry>, plan: &Plan, output: &mut Output) -> Self {
        entries.sort_unstable_by(|a, b| {
            let by_kind = a.is_subfolder().cmp(&b.is_subfolder());
            by_kind.then_with(|| a.name.cmp(&b.name))
        });

        entries.dedup_by(|entry, earlier| {
            let is_repeated = entry.name == earlier.name;
            if is_repeated && entry.name.contains(char::REPLACEMENT_CHARACTER) {
                let error = Error::invalid("it has an entry whose name is not UTF-8");
                output.add_error(folder.uri().clone(), error);
            }
            is_repeated
        });

        let pattern = &plan.shared.pattern;
        let mut path = EntryPath::new(folder.uri(), &plan.root);
        let mut selection = Self::default();
        for entry in entries {
            if plan.shared.is_cancelled() {
                break;
            }
            if !Uri::is_name(entry.name.as_bytes()) {
                let error = Error::invalid(format!("it lists the name {:?}", entry.name));
                output.add_error(folder.uri().clone(), error);
                continue;
            }
            path.set_name(&entry.name);
            if !is_searched(folder, plan, &entry, &path, output) {
                continue;
            }

            if entry.is_subfolder() {
                selection.subfolders.push(entry.name.clone());
            }
            if !plan.filter.includes(path.below_root()) {
                continue;
            }
            if plan.target.kind == TargetKind::FileText {
                if entry.is_file() {
                    selection.files.push(entry);
                }
            } else if pattern.matches_name(&entry.name, path.below_root()) {
                let uri = folder.uri().child(&entry.name, plan.shape);
                entry.report(plan, uri, output);
            }
        }
        selection
    }
}

fn is_searched(
    folder: &Folder,
    plan: &Plan,
    entry: &Entry,
    path: &EntryPath,
    output: &mut Output,
) -> bool {
    let below_root = Path::new(OsStr::from_bytes(path.below_root()));
    if plan.filter.excludes(path.below_root())
        || entry.is_subfolder() && plan.filter.prunes(below_root)
    {
        return false;
    }
    if plan.target.include_ignored {
        return true;
    }
    if entry.name == GIT_FOLDER {
        return false;
    }
    let is_ignored = folder
        .rules()
        .ignore(plan, &path.bytes, entry.is_subfolder());
    output.totals.ignored += u64::from(is_ignored);
    !is_ignored
}

/// The path from the top of a scheme to each entry of one folder in turn.
struct EntryPath {
    bytes: Vec<u8>,
    root_length: usize,
    folder_length: usize,
}

impl EntryPath {
    fn new(folder: &Uri, root: &Uri) -> Self {
        let bytes = folder_path(folder);
        Self {
            root_length: folder_path(root).len(),
            folder_length: bytes.len(),
            bytes,
        }
    }

    fn set_name(&mut self, name: &str) {
        self.bytes.truncate(self.folder_length);
        self.bytes.extend_from_slice(name.as_bytes());
    }

    fn below_root(&self) -> &[u8] {
        &self.bytes[self.root_length..]
    }
}

/// Returns the names from the top of a scheme down to `folder`, each with a `/` after it.
pub(crate) fn folder_path(folder: &Uri) -> Vec<u8> {
    let mut path = Vec::with_capacity(folder.length_of_names() + 1);
    for name in folder.names() {
        path.extend_from_slice(name);
        path.push(b'/');
    }
    path
}
