//! Takes out of a store's answers the names and the facts that their caller may not have.

use alcove_core::access::{Access, MAX_JUDGED_INLINE, Reach};
use alcove_core::resource::{
    Caller, Confinement, Description, DetailedEntry, Entry, Kind, Metadata, Operation, Result,
    Scan, Shape, Uri, confine_scan,
};
use alcove_core::sync::blocking;

use super::gate::{Ground, Pass};

/// What an entry's name is taken to add to its folder's URI, in bytes.
const NAME_BYTES: usize = 128;

/// Judges what a store says of one resource and of its entries. It owns all that it needs, so
/// that it can go to another thread.
#[derive(Clone)]
pub(super) struct Sieve {
    caller: Caller,
    shape: Shape,
    confinement: Confinement,
    uri: Uri,
    pass: Pass,
}

impl Sieve {
    pub fn new(caller: &Caller, description: &Description, uri: &Uri, pass: Pass) -> Self {
        Self {
            caller: caller.clone(),
            shape: description.shape,
            confinement: description.confinement,
            uri: uri.clone(),
            pass,
        }
    }

    pub fn pass(&self) -> &Pass {
        &self.pass
    }

    pub fn access(&self) -> Access<'_> {
        self.caller.access().with_shape(self.shape)
    }

    /// Returns the URI of an entry, as the caller would write it.
    pub fn entry_uri(&self, name: &str) -> Uri {
        self.uri.child(name, self.shape)
    }

    /// Keeps those of `entries` that the caller sees of the listing that was made on `ground`.
    pub async fn keep_listed(&self, ground: Ground, mut entries: Vec<Entry>) -> Result<Vec<Entry>> {
        if self.lists_all(ground) {
            return Ok(entries);
        }
        self.inline_if_few(entries.len(), move |sieve| {
            entries.retain(|entry| sieve.lists(ground, &entry.name, entry.kind));
            entries
        })
        .await
    }

    /// Does the same for a page, and strips the details that the caller may not have. Each entry
    /// comes with its index in the store's page.
    pub async fn keep_detailed(
        &self,
        ground: Ground,
        entries: Vec<DetailedEntry>,
    ) -> Result<Vec<(usize, DetailedEntry)>> {
        self.inline_if_few(entries.len(), move |sieve| {
            let indexed = entries.into_iter().enumerate();
            indexed
                .filter(|(_, entry)| sieve.lists(ground, &entry.name, entry.kind))
                .map(|(index, entry)| (index, sieve.stripped_entry(ground, entry)))
                .collect()
        })
        .await
    }

    /// Holds a scan to what the caller may list and read below the resource.
    pub fn confine(&self, scan: Scan) -> Scan {
        let access = self.access();
        let operations = [Operation::List, Operation::Get];
        if operations
            .iter()
            .all(|&it| access.allows_tree(it, &self.uri))
        {
            return scan;
        }
        let sieve = self.clone();
        confine_scan(scan, move |operation, path| {
            sieve.access().reach(operation, &sieve.entry_uri(path))
        })
    }

    /// Returns what the caller may know of the resource, which its store calls `canonical`.
    pub fn stripped_metadata(&self, metadata: Metadata, canonical: &Uri) -> Metadata {
        let shows_facts = |uri| self.shows_facts(self.pass.ground().access(self.access()), uri);
        if metadata.kind != Kind::Directory || shows_facts(&self.uri) && shows_facts(canonical) {
            return metadata;
        }
        Metadata::new(metadata.uri, Kind::Directory)
    }

    /// Whether a folder's size, times and etag can tell of nothing that is hidden in it.
    fn shows_facts(&self, access: Access, folder: &Uri) -> bool {
        let reaches = [Operation::Resolve, Operation::List].map(|it| access.reach(it, folder));
        let ungranted = access.without_need_of_grants();
        reaches.contains(&Reach::Allowed) && ungranted.allows_tree(Operation::Resolve, folder)
    }

    /// Whether [`Self::lists`] holds of any name, as it does in most folders.
    fn lists_all(&self, ground: Ground) -> bool {
        let access = ground.access(self.access());
        let mut folders = self.folders();
        self.pass.grounds().next() == Some(ground)
            && folders.all(|folder| access.allows_tree(Operation::List, folder))
    }

    fn lists(&self, ground: Ground, name: &str, kind: Kind) -> bool {
        let is_listed_on = |ground: Ground| {
            let access = ground.access(self.access());
            self.uris_of(name)
                .all(|uri| access.reach(Operation::List, &uri).shows(kind))
        };
        // Where there are two listings, each name belongs to the first that may show it.
        self.pass.grounds().find(|&it| is_listed_on(it)) == Some(ground)
    }

    fn stripped_entry(&self, ground: Ground, entry: DetailedEntry) -> DetailedEntry {
        let access = ground.access(self.access());
        let ungranted = access.without_need_of_grants();
        let is_folder = entry.kind == Kind::Directory;

        // A grant to list covers the details, but a policy may still deny them.
        let shows_details = |uri: Uri| match entry.kind {
            Kind::Directory => self.shows_facts(access, &uri),
            _ => ungranted.allows(Operation::Resolve, &uri),
        };
        // The entry does not say which folder a link leads to, so it could be any.
        let could_be_any_folder = is_folder && entry.is_link;
        if self.uris_of(&entry.name).all(shows_details)
            && !(could_be_any_folder && access.may_hide_in(self.uri.scheme()))
        {
            return entry;
        }

        let is_way_down = !access.allows(Operation::List, &self.entry_uri(&entry.name));
        let mut bare = DetailedEntry::new(entry.name, entry.kind);
        bare.is_link = entry.is_link && !is_way_down;
        bare
    }

    /// Whether an entry's details could be those of a resource that is out of reach.
    pub fn must_ask_of_aliases(&self) -> bool {
        let access = self.pass.access(self.access());
        self.confinement == Confinement::MayHaveAliases
            && !access.allows_everywhere(Operation::Resolve, self.uri.scheme())
    }

    /// Returns the URIs of an entry: below the folder as it was given, and below its canonical URI.
    fn uris_of(&self, name: &str) -> impl Iterator<Item = Uri> {
        self.folders().map(move |it| it.child(name, self.shape))
    }

    fn folders(&self) -> impl Iterator<Item = &Uri> {
        std::iter::once(&self.uri).chain(&self.pass.canonical)
    }

    async fn inline_if_few<T: Send + 'static>(
        &self,
        count: usize,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        if count * (self.uri.length_of_names() + NAME_BYTES) <= MAX_JUDGED_INLINE {
            return Ok(work(self));
        }
        let sieve = self.clone();
        blocking(move || Ok(work(&sieve))).await
    }
}
