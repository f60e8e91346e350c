//! Encrypts any store of objects in rclone's crypt format, so that rclone can read it too.

mod blocks;
mod eme;
pub(super) mod fuzz;
mod names;

use std::array;
use std::path::Path;
use std::sync::Arc;

use alcove_core::resource::{Condition, Error, Kind, Result};
use alcove_core::sync::blocking;
use async_trait::async_trait;
use bytes::Bytes;

pub(super) use self::names::looks_encrypted;
use self::names::{NameCipher, has_version_stamp};
use super::Storage;
use super::format::{is_alcove_name, top_level_names};
use super::objects::{Found, Object, Objects, Stored};

/// The salt that rclone uses when it is given none.
const DEFAULT_SALT: &[u8] = b"\xa8\x0d\xf4\x3a\x8f\xbd\x03\x08\xa7\xca\xb8\x3e\x58\x1f\x86\xb1";

/// The largest object that is decrypted on the caller's own thread. Up to this size, that costs
/// less than a hop to another thread.
const MAX_INLINE_DECRYPT: usize = 16 * 1024;

/// Encrypts names and contents as an rclone crypt remote with its default settings does.
pub struct Crypt {
    inner: Arc<dyn Objects>,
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
        let mut nonce = blocks::Nonce::default();
        getrandom::fill(&mut nonce).map_err(Error::from_source)?;

        let key = self.content_key;
        let stored = blocking(move || blocks::encrypt(&key, &nonce, &plain)).await?;
        Ok(stored.into())
    }

    async fn decrypt_contents(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let key = self.content_key;
        if stored.len() <= MAX_INLINE_DECRYPT {
            return blocks::decrypt(&key, &stored);
        }
        blocking(move || blocks::decrypt(&key, &stored)).await
    }

    /// Whether a stored name at the top decrypts to one of Alcove's.
    fn decrypts_to_alcove_name(&self, stored_name: &str) -> bool {
        let name = self.names.decrypt(stored_name);
        name.is_some_and(|name| is_alcove_name(&name))
    }
}

#[async_trait]
impl Objects for Crypt {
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

    async fn head(&self, key: &str) -> Result<Option<Stored>> {
        let stored_key = self.names.encrypt(key)?;
        let object = self.inner.head(&stored_key).await?;
        Ok(object.map(|object| plain_metadata(key.to_owned(), object)))
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        check_file_name(key)?;
        let stored_key = self.names.encrypt(key)?;
        let stored = self.encrypt_contents(data).await?;
        self.inner.put(&stored_key, stored, condition).await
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

    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found> {
        let stored_folder = self.names.encrypt(folder)?;
        let mut requested = enough;
        loop {
            let stored = self
                .inner
                .list(&stored_folder, recursive, requested)
                .await?;
            let is_complete = stored.len() < requested;

            let names = self.names.clone();
            let listing = blocking(move || Ok(decrypt_listing(&names, stored))).await?;
            if is_complete || listing.len() >= enough {
                return Ok(listing);
            }

            // Some of the names were another program's, so more are needed to make up the number.
            requested = requested.saturating_mul(2);
        }
    }

    fn renames(&self) -> bool {
        self.inner.renames()
    }

    /// Neither a name nor a content depends on its folder, so nothing has to be encrypted again.
    async fn rename(&self, from: &str, to: &str, kind: Kind, fail_if_exists: bool) -> Result<()> {
        if kind == Kind::File {
            check_file_name(to)?;
        }
        let from = self.names.encrypt(from)?;
        let to = self.names.encrypt(to)?;
        self.inner.rename(&from, &to, kind, fail_if_exists).await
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

/// Refuses a file whose name holds a version stamp.
///
/// rclone leaves such a stamp in the clear, so it would look for the file under another key.
fn check_file_name(key: &str) -> Result<()> {
    let file_name = key.rsplit('/').next().unwrap_or(key);
    if has_version_stamp(file_name) {
        return Err(Error::invalid(
            "under crypt, a file's name cannot hold a stamp like -v2001-02-03-040506-123",
        ));
    }
    Ok(())
}

/// Returns the metadata of an encrypted object as callers see it, under its plain `key`.
fn plain_metadata(key: String, object: Stored) -> Stored {
    Stored {
        key,
        size: blocks::plain_size(object.size),
        ..object
    }
}

/// Decrypts a listing, and leaves out the names that `names` did not encrypt.
fn decrypt_listing(names: &NameCipher, stored: Found) -> Found {
    let objects = stored.objects.into_iter().filter_map(|object| {
        let key = names.decrypt(&object.key)?;
        Some(plain_metadata(key, object))
    });
    let folders = stored.folders.iter().filter_map(|key| names.decrypt(key));
    Found {
        objects: objects.collect(),
        folders: folders.collect(),
    }
}

#[cfg(test)]
mod tests {
    use sha2::{Digest, Sha256};

    use super::*;
    use crate::bridge::DirStore;

    fn crypt(salt: Option<&str>) -> Crypt {
        let directory = tempfile::tempdir().unwrap();
        let store = DirStore::open(directory.path()).unwrap();
        Crypt::new(store, "correct horse", salt).unwrap()
    }

    #[test]
    fn names_are_as_rclone_writes_them() {
        let cases = [
            (
                "home/memory/notes.md",
                "qbhafq3p7jb8eoe8jif1o4fd6c/hdedmaaletfb9nna0t9ogcbsg4/jnhq7odtqctqsrjjr9j6708l7s",
            ),
            (
                "0123456789abcdef",
                "vi5tuu66d9gcrbike3asef0togmifk1fngsqu38goaursbq67pp0",
            ),
            ("café.txt", "htlmbg5ba8erg7qjbr94g7o5dg"),
            (
                "a name that spans three AES blocks.txt",
                "9abkcn2jp8m7tvgshofomv4e627gogr6ri613tqioq3vh3hmq29bcbupudskprh04ihbq3v2ucfl8",
            ),
        ];

        let names = crypt(None).names;
        for (plain, stored) in cases {
            assert_eq!(names.encrypt(plain).unwrap(), stored);
            assert_eq!(names.decrypt(&stored.to_uppercase()).unwrap(), plain);
        }
    }

    #[test]
    fn a_salt_changes_names_as_it_does_in_rclone() {
        let names = crypt(Some("pepper")).names;
        assert_eq!(names.encrypt("home").unwrap(), "teftn4rmnkjmfau6gbmhsstee0");
    }

    #[test]
    fn contents_are_as_rclone_writes_them() {
        let stored = "52434c4f4e4500008afbfd36d218554296dbdf3fec159823a7645aa561a3234b\
                      6e03907c26047d052d396c1c48183ac57c67a5444a11";
        let stored = hex::decode(stored).unwrap();

        let plain = blocks::decrypt(&crypt(None).content_key, &stored).unwrap();
        assert_eq!(plain, b"hello\n");
    }

    #[test]
    fn the_largest_nonce_wraps_for_the_second_block() {
        let key = crypt(None).content_key;
        let stored = blocks::encrypt(&key, &[0xff; 24], &[0; 65_537]).unwrap();

        assert_eq!(
            hex::encode(Sha256::digest(stored)),
            "f4cb7538e49a2bbe2de85e17ffd285955b3553f9b8c07f8fbacc4c64a0ecb556"
        );
    }

    #[test]
    fn plain_and_stored_sizes_convert_both_ways() {
        let cases = [
            (0, 32),
            (1, 49),
            (65_536, 65_584),
            (65_537, 65_601),
            (4_194_304, 4_195_360),
        ];
        for (plain, stored) in cases {
            assert_eq!(blocks::stored_size(plain), stored);
            assert_eq!(blocks::plain_size(stored), plain);
        }
    }
}
