//! The trait that every store of objects implements, and the rules for its keys.
//!
//! A key is a list of names joined by `/`, none of them empty. A folder is only a prefix that keys
//! have in common, and the top of the store is the folder whose key is empty.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, Condition, Error, Kind, PageRequest, Reason, Result, Scan,
};
use alcove_core::sync::ConnectionBudget;
use async_trait::async_trait;
use bytes::Bytes;

use super::{Bucket, Crypt, DirStore};

/// The longest key, in bytes. It is S3's limit, and holds for every store so that Homes can move
/// between them.
const MAX_KEY_LENGTH: usize = 1024;

/// The longest name in a key, in bytes. It is the limit of most disks.
const MAX_NAME_LENGTH: usize = 255;

/// The contents of an object, and the version that they were read at.
pub struct Object {
    pub data: Vec<u8>,
    pub version: String,
}

/// The metadata of an object.
#[derive(Clone)]
pub(super) struct ObjectInfo {
    pub key: String,
    pub size: u64,
    /// Some buckets give no version in a listing.
    pub version: Option<String>,
    /// Its modification time, in nanoseconds since the Unix epoch. That is the time of its last
    /// write, unless the writer gave another. [`Backend::list`] may give the former either way.
    pub modified_ns: Option<u64>,
    /// Whether it is marked as a program. [`Backend::list`] may leave this out.
    pub executable: bool,
    /// What it was given as [`NewObject::origin`]. Only [`Backend::head`] is sure to give it.
    pub origin: Option<String>,
}

impl ObjectInfo {
    /// Describes an object of which only the key and the version are known.
    pub fn new(key: String, version: Option<String>) -> Self {
        Self {
            key,
            size: 0,
            version,
            modified_ns: None,
            executable: false,
            origin: None,
        }
    }

    /// Describes an object with no content that is not in the store.
    pub fn stand_in(key: String) -> Self {
        Self::new(key, Some(String::new()))
    }

    pub fn is_stand_in(&self) -> bool {
        self.version.as_deref() == Some("")
    }

    /// Returns the attributes that give another object the same time and executable bit.
    pub fn attributes(&self) -> Attributes {
        let mut attributes = Attributes::new().executable(self.executable);
        let since_epoch = self.modified_ns.map(Duration::from_nanos);
        attributes.modified = since_epoch.map(|elapsed| UNIX_EPOCH + elapsed);
        attributes
    }
}

/// One version of an object, open for reading.
pub(super) struct ObjectStream {
    /// It has a version, and the size of the whole object.
    pub info: ObjectInfo,
    /// The bytes of that version which were asked for.
    pub body: ByteStream,
}

/// What is known of an object before its content is written.
#[derive(Clone, Default)]
pub(super) struct NewObject {
    /// The exact size of the content, if the writer knows it.
    pub size: Option<u64>,
    /// An attribute that is `None` gets its default: the present time, and not a program.
    pub attributes: Attributes,
    /// A short text with no slash, in which the history says when and by whom it was written.
    pub origin: Option<String>,
}

impl NewObject {
    pub fn with(attributes: Attributes) -> Self {
        Self {
            attributes,
            ..Self::default()
        }
    }
}

/// The whole content of an object, which nobody can see yet.
#[async_trait]
pub(super) trait Prepared: Send {
    /// Makes the content the object's if `condition` holds, and returns its version.
    ///
    /// If the condition does not hold, this may be called again with another.
    async fn commit(&mut self, condition: Condition) -> Result<String>;
}

/// An object that is being written, and that nobody can see yet.
///
/// Dropping it, even in the middle of a call, removes all that was written. What a killed daemon
/// was writing is removed after a later start.
#[async_trait]
pub(super) trait ObjectWriter: Prepared {
    /// Adds a chunk, of any size, to the content.
    async fn write(&mut self, chunk: Bytes) -> Result<()>;

    /// Ends the content, and does the slow part of storing it. The caller holds no lock yet.
    /// Only then may it be committed.
    async fn finish(&mut self) -> Result<()>;
}

/// What a write must know of a key before it makes an object there.
pub(super) struct Surroundings {
    /// What has the key already.
    pub kind: Option<Kind>,
    /// Whether the folder that the key is in holds anything.
    pub has_folder: bool,
}

/// Part of the listing of the objects and folders that are directly in one folder.
#[derive(Default)]
pub(super) struct ListingPage {
    /// Each object has its version and its attributes.
    pub listing: Listing,
    /// The cursor of the next page, or `None` if this is the last.
    pub next: Option<String>,
}

/// How far down a listing goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// The objects and the folders that are directly in the folder.
    Children,
    /// Every object under the folder.
    Recursive,
}

impl Depth {
    /// Returns the depth that a caller's `recursive` option asks for.
    pub fn from_recursive(recursive: bool) -> Self {
        if recursive {
            Self::Recursive
        } else {
            Self::Children
        }
    }
}

/// The listing of a folder, in no particular order.
#[derive(Default)]
pub(super) struct Listing {
    pub objects: Vec<ObjectInfo>,
    /// The keys of the folders in it, with no slash at the end. Any listing may also have the
    /// folders that only another program's objects make, at any depth and the listed one included.
    pub folders: Vec<String>,
}

impl Listing {
    /// Returns the number of objects and folders together.
    pub fn len(&self) -> usize {
        self.objects.len() + self.folders.len()
    }
}

/// A store of versioned objects, with conditional writes.
///
/// A condition that does not hold gives an error of the kind `Exists` or `Conflict`.
#[async_trait]
pub(super) trait Backend: Send + Sync {
    /// Reads an object. It refuses one of more than `max_size` bytes without fetching it.
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>>;

    /// Returns the metadata of an object.
    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>>;

    /// Whether `key` is short enough for the store.
    fn has_room_for_key(&self, key: &str) -> bool {
        check_key(key).is_ok()
    }

    /// Whether it pays to try to create an object at `key` without first looking at what is there.
    ///
    /// Only a store that itself refuses a file and a folder of one name may say so. It answers from
    /// what it knows at once, and may be wrong.
    fn is_worth_creating_blindly(&self, _key: &str) -> bool {
        false
    }

    /// Looks at `key` and at its folder together, unless the caller knows that it `has_folder`.
    ///
    /// It returns `None` if the store cannot, or gains nothing by it.
    async fn surroundings(&self, _key: &str, _has_folder: bool) -> Result<Option<Surroundings>> {
        Ok(None)
    }

    /// Writes an object if `condition` holds, and returns its new version.
    async fn put_object(
        &self,
        key: &str,
        data: Bytes,
        object: NewObject,
        condition: Condition,
    ) -> Result<String>;

    /// Does what [`Self::put_object`] does, for an object with no attributes.
    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.put_object(key, data, NewObject::default(), condition)
            .await
    }

    /// Deletes an object, which must be at `version` if one is given.
    ///
    /// An object that is not there is no error, whatever the version.
    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()>;

    /// Deletes the object with which a cloud's console shows `folder`, if there is one.
    async fn delete_placeholder(&self, _folder: &str) -> Result<()> {
        Ok(())
    }

    /// Lists `folder`. It may stop once it has `enough` names, and it may return more.
    async fn list(&self, folder: &str, depth: Depth, enough: usize) -> Result<Listing>;

    /// Opens a range of an object.
    async fn open(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>>;

    /// Begins to write an object. The writer reserves from `budget` what it holds beyond a chunk.
    async fn create(
        &self,
        key: &str,
        object: NewObject,
        budget: Option<&ConnectionBudget>,
    ) -> Result<Box<dyn ObjectWriter>>;

    /// Prepares a copy of `source` at `key` without reading it, or returns `None` if the store
    /// cannot. This or the commit fails if the source is no longer at its version.
    async fn prepare_copy(
        &self,
        _source: &ObjectInfo,
        _key: &str,
        _object: &NewObject,
    ) -> Result<Option<Box<dyn Prepared>>> {
        Ok(None)
    }

    /// Keeps `source` with its attributes at `key`, which nobody else writes, just before it is
    /// replaced or deleted. It returns `false` if the store has no cheaper way than a copy.
    async fn duplicate(&self, _source: &ObjectInfo, _key: &str) -> Result<bool> {
        Ok(false)
    }

    /// Lists one page of a folder. Whatever its cursor, it lists nothing outside that folder.
    async fn list_page(&self, folder: &str, page: PageRequest) -> Result<ListingPage>;

    /// Runs `scan` in an owner's folder, if objects are plain files, and returns the bytes it read.
    async fn scan(&self, _folder: &str, _scan: Scan) -> Result<usize> {
        Ok(0)
    }

    /// Changes the attributes of an object in place, and returns its new version. The object must
    /// be at `version`.
    ///
    /// It returns `None` if the store cannot, and the object must then be written again.
    async fn set_attributes(
        &self,
        _key: &str,
        _version: &str,
        _attributes: Attributes,
    ) -> Result<Option<String>> {
        Ok(None)
    }

    /// Writes a job's record as [`Self::put`] does, but takes none of a credential's headroom.
    ///
    /// A record is small and soon deleted, but it is saved many times, and a job that cannot save
    /// it cannot end.
    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.put(key, data, condition).await
    }

    /// Whether the store supports [`Self::rename`].
    fn supports_rename(&self) -> bool {
        false
    }

    /// Moves an object or a whole folder in one step. Only an object can be replaced, and
    /// `condition` must hold for it.
    async fn rename(
        &self,
        _from: &str,
        _to: &str,
        _kind: Kind,
        _condition: Condition,
    ) -> Result<()> {
        Err(Error::unsupported("this store cannot rename"))
    }

    /// Gives a new origin to an object that a rename has brought, if it is still at its version.
    async fn set_origin(&self, _object: &ObjectInfo, _origin: &str) -> Result<()> {
        Ok(())
    }

    /// Fails if the store cannot keep the origin of an object.
    async fn check_origins(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a delete of one version can never remove a newer one.
    fn deletes_atomically(&self) -> bool {
        true
    }

    /// Checks, at start-up, that the store keeps the promises above.
    async fn probe(&self) -> Result<()> {
        Ok(())
    }

    /// Starts to look for the uploads that a killed daemon left, and to remove them.
    fn start_sweeping(&self) {}

    /// Waits, at shutdown, until what dropped writers had written has been removed.
    async fn finish_uploads(&self) {}

    /// Returns the store's local directory, if it has one. It is one of the daemon's own files.
    fn directory(&self) -> Option<&Path> {
        None
    }
}

/// Where Homes are kept: a [`DirStore`], a [`Bucket`], or a [`Crypt`] over either.
#[derive(Clone)]
pub struct Storage(pub(super) Arc<dyn Backend>);

impl From<DirStore> for Storage {
    fn from(store: DirStore) -> Self {
        Self(Arc::new(store))
    }
}

impl From<Bucket> for Storage {
    fn from(store: Bucket) -> Self {
        Self(store.into_shared())
    }
}

impl From<Crypt> for Storage {
    fn from(store: Crypt) -> Self {
        Self(Arc::new(store))
    }
}

/// Refuses a key that is too long, or that has a name that is too long, for some store.
pub(super) fn check_key(key: &str) -> Result<()> {
    if key.len() > MAX_KEY_LENGTH || key.split('/').any(|name| name.len() > MAX_NAME_LENGTH) {
        return Err(Error::name_too_long(format!(
            "as stored, \
             a name may have {MAX_NAME_LENGTH} bytes and a path {MAX_KEY_LENGTH}"
        )));
    }
    Ok(())
}

/// Refuses a caller's path or team that is longer than any key, before a message can quote it.
pub fn check_length(text: &str) -> Result<()> {
    if text.len() > MAX_KEY_LENGTH {
        return Err(Error::name_too_long(format!(
            "a path or a team may have {MAX_KEY_LENGTH} bytes"
        )));
    }
    Ok(())
}

/// Refuses to read an object of more than `max_size` bytes.
pub(super) fn check_size(size: u64, max_size: u64) -> Result<()> {
    if size > max_size {
        let message = format!("it has {size} bytes, too many to read (limits.resource)");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }
    Ok(())
}

/// Returns `folder/name`, without the slash if either is empty.
pub(super) fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() || name.is_empty() {
        format!("{folder}{name}")
    } else {
        format!("{folder}/{name}")
    }
}

/// Returns the folders above `path`, from the top down, without the top itself.
pub(super) fn ancestors(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

/// Adds the folders above `path` to `folders`, from the bottom up.
///
/// It stops at the first that is in the set already. A caller who puts a folder in the set by other
/// means must therefore call this for that folder too.
pub(super) fn add_ancestors<'a>(folders: &mut HashSet<&'a str>, path: &'a str) {
    for folder in ancestors(path).rev() {
        let is_new = folders.insert(folder);
        if !is_new {
            break;
        }
    }
}
