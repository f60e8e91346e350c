//! A copy of the rows in one provider's Home, which a listing and few reads bring up to date.
//!
//! The SDK's `Records` keeps each row as the file `records/<id>.json`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::Policy;
use alcove_core::resource::{Error, Kind, Limits, Result};
use alcove_core::sync::blocking;
use alcove_core::units::Size;
use alcove_storage::bridge::{Homes, Info, Owner, ScopedStore};
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::row;

const DIRECTORY: &str = "records";

/// The largest file that the provider writes. A larger one is damaged, and is not fetched.
const MAX_ROW_SIZE: Size = Size(256 * 1024);

/// How many rows are read at once. Each takes a connection to a bucket.
const CONCURRENT_READS: usize = 16;

/// How far apart two writes may be and still get the same time in a listing.
const TIME_RESOLUTION: Duration = Duration::from_secs(2);

/// The rows of one provider.
pub(super) struct StoredRows {
    /// The provider's first scheme.
    pub scheme: String,
    homes: Homes,
    home: ScopedStore,
    /// The rows by id.
    pub rows: BTreeMap<String, StoredRow>,
    has_been_listed: bool,
}

#[derive(Default)]
pub(super) struct StoredRow {
    /// What it said when it could last be read. It is `None` for a row of another kind.
    pub policy: Option<Arc<Policy>>,
    /// Why what is stored at present cannot be used.
    pub fault: Option<Error>,
    /// The file that was last fetched.
    fetched: Option<Fetched>,
}

/// What tells one content of a file from another.
#[derive(PartialEq)]
enum Stamp {
    Version(String),
    /// This is all that the listings of some buckets give.
    SizeAndTime(u64, Option<u64>),
}

struct Fetched {
    stamp: Stamp,
    /// When a listing first showed the stamp.
    first_seen: Instant,
    /// Whether any later write is sure to change the stamp. With a size and a time, that holds only
    /// of a fetch that began [`TIME_RESOLUTION`] after they were first seen.
    is_final: bool,
}

impl Stamp {
    fn of(file: &Info) -> Self {
        match &file.version {
            Some(version) => Self::Version(version.clone()),
            None => Self::SizeAndTime(file.size, file.modified_ns),
        }
    }
}

/// A row's file, fetched and parsed.
struct Content {
    version: String,
    policy: Result<Option<Policy>>,
}

impl StoredRows {
    pub fn new(scheme: &str, homes: &Homes, host_limits: &Limits) -> Self {
        // What the host allows its callers must not make rows unreadable that are stored already.
        let mut limits = Limits::default();
        limits.entries = limits.entries.max(host_limits.entries);
        limits.resource = MAX_ROW_SIZE;
        let homes = homes.clone().for_host(&limits, None);

        let owner = Owner::Provider(scheme.to_ascii_lowercase());
        Self {
            scheme: scheme.to_owned(),
            home: homes.home(owner, Size(0)),
            homes,
            rows: BTreeMap::new(),
            has_been_listed: false,
        }
    }

    /// Lists the rows, and reads those that may have changed. What it has read is kept if it is
    /// cancelled. A row that cannot be read is no error here, but has a fault.
    pub async fn update(&mut self) -> Result<()> {
        let files = self.list().await?;
        let listed_at = Instant::now();

        let ids: HashSet<_> = files.iter().filter_map(id_of).collect();
        self.check_listing_is_true(&ids).await?;
        self.rows.retain(|id, _| ids.contains(id.as_str()));

        let mut reads = Vec::new();
        for file in &files {
            let Some(id) = id_of(file) else {
                continue;
            };
            let stamp = Stamp::of(file);
            if !self.rows.get(id).is_some_and(|row| row.is_at(&stamp)) {
                let read = read(self.home.clone(), file.path.clone());
                reads.push(async move { (id, stamp, read.await) });
            }
        }

        let mut reads = stream::iter(reads).buffer_unordered(CONCURRENT_READS);
        while let Some((id, stamp, content)) = reads.next().await {
            let row = self.rows.entry(id.to_owned()).or_default();
            match content {
                Ok(Some(content)) => row.replace(content, stamp, listed_at),
                Ok(None) => {
                    self.rows.remove(id);
                }
                Err(error) => {
                    row.fetched = None;
                    row.fault = Some(error);
                }
            }
        }
        self.has_been_listed = true;
        Ok(())
    }

    async fn list(&self) -> Result<Vec<Info>> {
        let listing = self.home.list(DIRECTORY, /* recursive */ false).await;
        Ok(Error::optional(listing)?.unwrap_or_default())
    }

    /// Fails if rows are missing from a listing though nobody deleted them. A store on a
    /// disk also lists nothing when it has gone, which must not lift every policy.
    async fn check_listing_is_true(&self, listed: &HashSet<&str>) -> Result<()> {
        let has_lost_rows = self.rows.keys().any(|id| !listed.contains(id.as_str()));
        if has_lost_rows {
            self.homes.check_present().await?;
        }
        if listed.is_empty() && (has_lost_rows || !self.has_been_listed) {
            let found = Error::optional(self.home.stat(DIRECTORY).await)?;
            if found.is_some_and(|found| found.kind == Kind::File) {
                return Err(Error::failed(format!(
                    "/{DIRECTORY} in the provider's Home is a file"
                )));
            }
        }
        Ok(())
    }
}

impl StoredRow {
    fn is_at(&self, stamp: &Stamp) -> bool {
        let fetched = self.fetched.as_ref();
        fetched.is_some_and(|fetched| fetched.is_final && fetched.stamp == *stamp)
    }

    /// Takes the content that was fetched after a listing gave the stamp `listed`.
    fn replace(&mut self, content: Content, listed: Stamp, listed_at: Instant) {
        let first_seen = match &self.fetched {
            Some(fetched) if fetched.stamp == listed => fetched.first_seen,
            _ => listed_at,
        };
        let (stamp, is_final) = match listed {
            // The file may have changed between the listing and the fetch.
            Stamp::Version(_) => (Stamp::Version(content.version), true),
            Stamp::SizeAndTime(..) => (listed, listed_at - first_seen >= TIME_RESOLUTION),
        };
        self.fetched = Some(Fetched {
            stamp,
            first_seen,
            is_final,
        });

        match content.policy {
            Ok(policy) => {
                self.policy = policy.map(Arc::new);
                self.fault = None;
            }
            Err(error) => self.fault = Some(error),
        }
    }
}

/// Returns `None` if the file has been deleted since it was listed.
async fn read(home: ScopedStore, path: String) -> Result<Option<Content>> {
    let Some(object) = Error::optional(home.read(&path).await)? else {
        return Ok(None);
    };
    blocking(move || {
        Ok(Some(Content {
            policy: row::parse_stored(&object.data),
            version: object.version,
        }))
    })
    .await
}

/// Returns the id of the row in `file`, or `None` if it is not a row's.
fn id_of(file: &Info) -> Option<&str> {
    let name = file.path.strip_prefix(DIRECTORY)?.strip_prefix('/')?;
    let id = name.strip_suffix(".json")?;
    // No id begins with a dot, and what other programs leave beside a file often does.
    (file.kind == Kind::File && !name.starts_with('.')).then_some(id)
}
