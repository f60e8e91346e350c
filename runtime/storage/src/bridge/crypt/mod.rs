//! Encrypts any store of objects in rclone's crypt format, so that rclone can read it too.

mod blocks;
mod eme;
pub(super) mod fuzz;
mod names;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::array;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Attributes, ByteRange, Condition, Error, Kind, PageRequest, Result};
use alcove_core::sync::{ConnectionBudget, blocking};
use async_trait::async_trait;
use bytes::Bytes;

use self::blocks::run_cipher;
pub(super) use self::names::looks_encrypted;
use self::names::{NameCipher, has_version_stamp};
use self::writer::CryptWriter;
use super::Storage;
use super::format::{is_alcove_name, top_level_names};
use super::history::is_in_history;
use super::objects::{
    Backend, Depth, Listing, ListingPage, NewObject, Object, ObjectInfo, ObjectStream,
    ObjectWriter, Prepared, Surroundings, ancestors,
};

/// The salt that rclone uses when it is given none.
const DEFAULT_SALT: &[u8] = b"\xa8\x0d\xf4\x3a\x8f\xbd\x03\x08\xa7\xca\xb8\x3e\x58\x1f\x86\xb1";

/// Encrypts names and contents as an rclone crypt remote with its default settings does.
pub struct Crypt {
    inner: Arc<dyn Backend>,
    content_key: blocks::Key,
    names: Arc<NameCipher>,
}

/// The secrets that are derived from the password, in the order that scrypt gives them.
struct Keys {
    content_key: blocks::Key,
    name_key: [u8; 32],
    name_tweak: [u8; 16],
}

impl Keys {
    fn derive(password: &str, salt: &[u8]) -> Result<Self> {
        // The format fixes the cost at N = 2^14, r = 8 and p = 1.
        let cost = scrypt::Params::new(14, 8, 1).map_err(Error::from_source)?;
        let mut bytes = [0; 80];
        scrypt::scrypt(password.as_bytes(), salt, &cost, &mut bytes).map_err(Error::from_source)?;

        Ok(Self {
            content_key: array::from_fn(|index| bytes[index]),
            name_key: array::from_fn(|index| bytes[32 + index]),
            name_tweak: array::from_fn(|index| bytes[64 + index]),
        })
    }
}

impl Crypt {
    /// Wraps `inner`. It blocks for some tens of milliseconds while it derives the keys.
    ///
    /// `salt` is rclone's `password2`. Both it and the password are plain text, and not obscured as
    /// they are in rclone's configuration.
    pub fn new(inner: impl Into<Storage>, password: &str, salt: Option<&str>) -> Result<Self> {
        if password.is_empty() {
            return Err(Error::invalid("the crypt password is empty"));
        }
        let salt = match salt {
            None | Some("") => DEFAULT_SALT,
            Some(salt) => salt.as_bytes(),
        };
        let keys = Keys::derive(password, salt)?;

        let Storage(inner) = inner.into();
        Ok(Self {
            inner,
            content_key: keys.content_key,
            names: Arc::new(NameCipher::new(keys.name_key, keys.name_tweak)),
        })
    }

    /// Encrypts with a new random nonce.
    async fn encrypt_contents(&self, plain: Bytes) -> Result<Bytes> {
        let nonce = blocks::random_nonce()?;
        let key = self.content_key;
        let stored = run_cipher(plain.len(), move || blocks::encrypt(&key, &nonce, &plain)).await?;
        Ok(stored.into())
    }

    async fn decrypt_contents(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let key = self.content_key;
        run_cipher(stored.len(), move || blocks::decrypt(&key, &stored)).await
    }

    /// Decrypts a listing, and leaves out the names that another password or program wrote.
    async fn decrypt_listing(&self, stored: Listing) -> Result<Listing> {
        let names = self.names.clone();
        blocking(move || Ok(plain_listing(&names, stored))).await
    }

    /// Returns a new object as the inner store gets it. Its origin names a person.
    fn stored_object(&self, object: &NewObject) -> Result<NewObject> {
        let origin = object.origin.as_ref();
        Ok(NewObject {
            size: object.size.map(blocks::stored_size),
            attributes: object.attributes,
            origin: origin.map(|it| self.names.encrypt(it)).transpose()?,
        })
    }

    /// Returns an object as the inner store knows it.
    fn stored_info(&self, object: &ObjectInfo) -> Result<ObjectInfo> {
        Ok(ObjectInfo {
            key: self.names.encrypt(&object.key)?,
            size: blocks::stored_size(object.size),
            origin: None,
            ..object.clone()
        })
    }

    /// Whether a stored name at the top decrypts to one of Alcove's.
    fn decrypts_to_alcove_name(&self, stored_name: &str) -> bool {
        let name = self.names.decrypt(stored_name);
        name.is_some_and(|name| is_alcove_name(&name))
    }

    /// Refuses a key that would give a file, or a new folder, a name that holds a version stamp.
    ///
    /// rclone leaves such a stamp in the clear, so it would look for the file under another key.
    async fn check_new_key(&self, key: &str) -> Result<()> {
        let is_stamped = |key: &&str| key.rsplit('/').next().is_some_and(has_version_stamp);
        let Some(stamped) = ancestors(key).chain([key]).rfind(is_stamped) else {
            return Ok(());
        };
        // An earlier release made such folders, and their files must still be of use.
        if stamped != key
            && (is_in_history(key) || self.list(stamped, Depth::Children, 1).await?.len() > 0)
        {
            return Ok(());
        }
        Err(Error::invalid(
            "under crypt, a name cannot hold a stamp like -v2001-02-03-040506-123",
        ))
    }
}

#[async_trait]
impl Backend for Crypt {
    async fn get(&self, key: &str, max_size: u64) -> Result<Option<Object>> {
        let stored_key = self.names.encrypt(key)?;
        let max_stored_size = blocks::stored_size(max_size);
        let Some(object) = self.inner.get(&stored_key, max_stored_size).await? else {
            return Ok(None);
        };

        Ok(Some(Object {
            data: self.decrypt_contents(object.data).await?,
            version: object.version,
        }))
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let stored_key = self.names.encrypt(key)?;
        let object = self.inner.head(&stored_key).await?;
        Ok(object.map(|object| plain_metadata(&self.names, key.to_owned(), object)))
    }

    async fn surroundings(&self, key: &str, has_folder: bool) -> Result<Option<Surroundings>> {
        let stored_key = self.names.encrypt(key)?;
        self.inner.surroundings(&stored_key, has_folder).await
    }

    fn has_room_for_key(&self, key: &str) -> bool {
        let stored_key = self.names.encrypt(key);
        stored_key.is_ok_and(|stored_key| self.inner.has_room_for_key(&stored_key))
    }

    fn is_worth_creating_blindly(&self, key: &str) -> bool {
        let stored_key = self.names.encrypt(key);
        stored_key.is_ok_and(|stored_key| self.inner.is_worth_creating_blindly(&stored_key))
    }

    async fn put_object(
        &self,
        key: &str,
        data: Bytes,
        object: NewObject,
        condition: Condition,
    ) -> Result<String> {
        self.check_new_key(key).await?;
        let stored_key = self.names.encrypt(key)?;
        let stored_object = self.stored_object(&object)?;
        let stored = self.encrypt_contents(data).await?;
        self.inner
            .put_object(&stored_key, stored, stored_object, condition)
            .await
    }

    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        let stored_key = self.names.encrypt(key)?;
        let stored = self.encrypt_contents(data).await?;
        self.inner.put_record(&stored_key, stored, condition).await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        let stored_key = self.names.encrypt(key)?;
        self.inner.delete(&stored_key, version).await
    }

    async fn delete_placeholder(&self, folder: &str) -> Result<()> {
        let stored_folder = self.names.encrypt(folder)?;
        self.inner.delete_placeholder(&stored_folder).await
    }

    async fn list(&self, folder: &str, depth: Depth, enough: usize) -> Result<Listing> {
        let stored_folder = self.names.encrypt(folder)?;
        let mut requested = enough;
        loop {
            let stored = self.inner.list(&stored_folder, depth, requested).await?;
            let is_complete = stored.len() < requested;

            let listing = self.decrypt_listing(stored).await?;
            if is_complete || listing.len() >= enough {
                return Ok(listing);
            }

            // Some of the names were another program's, so more are needed to make up the number.
            requested = requested.saturating_mul(2);
        }
    }

    async fn open(&self, key: &str, range: ByteRange) -> Result<Option<ObjectStream>> {
        let stored_key = self.names.encrypt(key)?;
        let opened = reader::open(&*self.inner, &self.content_key, &stored_key, range).await?;
        Ok(opened.map(|ObjectStream { info, body }| ObjectStream {
            info: plain_metadata(&self.names, key.to_owned(), info),
            body,
        }))
    }

    async fn create(
        &self,
        key: &str,
        object: NewObject,
        budget: Option<&ConnectionBudget>,
    ) -> Result<Box<dyn ObjectWriter>> {
        self.check_new_key(key).await?;
        let stored_key = self.names.encrypt(key)?;
        let stored_object = self.stored_object(&object)?;

        let reservation = writer::reserve(&object, budget).await?;
        let inner = self
            .inner
            .create(&stored_key, stored_object, budget)
            .await?;
        let writer = CryptWriter::new(inner, &self.content_key, reservation)?;
        Ok(Box::new(writer))
    }

    /// A content does not depend on its name, so it is copied as it is stored.
    async fn prepare_copy(
        &self,
        source: &ObjectInfo,
        key: &str,
        object: &NewObject,
    ) -> Result<Option<Box<dyn Prepared>>> {
        self.check_new_key(key).await?;
        let source = self.stored_info(source)?;
        let key = self.names.encrypt(key)?;
        let object = self.stored_object(object)?;
        self.inner.prepare_copy(&source, &key, &object).await
    }

    async fn duplicate(&self, source: &ObjectInfo, key: &str) -> Result<bool> {
        let source = self.stored_info(source)?;
        let key = self.names.encrypt(key)?;
        self.inner.duplicate(&source, &key).await
    }

    async fn list_page(&self, folder: &str, page: PageRequest) -> Result<ListingPage> {
        let stored_folder = self.names.encrypt(folder)?;
        let stored = self.inner.list_page(&stored_folder, page).await?;
        Ok(ListingPage {
            listing: self.decrypt_listing(stored.listing).await?,
            next: stored.next,
        })
    }

    async fn set_attributes(
        &self,
        key: &str,
        version: &str,
        attributes: Attributes,
    ) -> Result<Option<String>> {
        let stored_key = self.names.encrypt(key)?;
        self.inner
            .set_attributes(&stored_key, version, attributes)
            .await
    }

    fn start_sweeping(&self) {
        self.inner.start_sweeping();
    }

    async fn finish_uploads(&self) {
        self.inner.finish_uploads().await;
    }

    fn supports_rename(&self) -> bool {
        self.inner.supports_rename()
    }

    /// Neither a name nor a content depends on its folder, so nothing has to be encrypted again.
    async fn rename(&self, from: &str, to: &str, kind: Kind, condition: Condition) -> Result<()> {
        self.check_new_key(to).await?;
        let from = self.names.encrypt(from)?;
        let to = self.names.encrypt(to)?;
        self.inner.rename(&from, &to, kind, condition).await
    }

    async fn set_origin(&self, object: &ObjectInfo, origin: &str) -> Result<()> {
        let object = self.stored_info(object)?;
        let origin = self.names.encrypt(origin)?;
        self.inner.set_origin(&object, &origin).await
    }

    async fn check_origins(&self) -> Result<()> {
        self.inner.check_origins().await
    }

    fn deletes_atomically(&self) -> bool {
        self.inner.deletes_atomically()
    }

    /// Also refuses a store that is plain or has another password, where every Home would look
    /// empty.
    async fn probe(&self) -> Result<()> {
        self.inner.probe().await?;

        let names = top_level_names(&*self.inner).await?;
        if names.iter().any(|name| self.decrypts_to_alcove_name(name)) {
            return Ok(());
        }
        if names.iter().any(|name| is_alcove_name(name)) {
            return Err(Error::invalid(
                "the store of Homes is not encrypted: \
                 remove `crypt`, or copy the Homes over with rclone",
            ));
        }
        if names.iter().any(|name| looks_encrypted(name)) {
            return Err(Error::invalid(
                "the crypt password or salt is not the one that the store of Homes \
                 was encrypted with",
            ));
        }
        Ok(())
    }

    fn directory(&self) -> Option<&Path> {
        self.inner.directory()
    }
}

/// Returns the metadata of an encrypted object as callers see it, under its plain `key`.
fn plain_metadata(names: &NameCipher, key: String, object: ObjectInfo) -> ObjectInfo {
    ObjectInfo {
        key,
        origin: object.origin.and_then(|origin| names.decrypt(&origin)),
        size: blocks::plain_size(object.size),
        ..object
    }
}

/// Returns a listing as callers see it, without the names that `names` did not encrypt.
fn plain_listing(names: &NameCipher, stored: Listing) -> Listing {
    let objects = stored.objects.into_iter().filter_map(|object| {
        let key = names.decrypt(&object.key)?;
        Some(plain_metadata(names, key, object))
    });
    let folders = stored.folders.iter().filter_map(|key| names.decrypt(key));
    Listing {
        objects: objects.collect(),
        folders: folders.collect(),
    }
}
