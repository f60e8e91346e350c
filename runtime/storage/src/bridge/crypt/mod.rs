//! rclone's crypt format, over any store.

mod blocks;
pub(super) mod fuzz;
pub(super) mod names;

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use self::names::{Names, has_version_stamp};
use super::Storage;
use super::format::is_ours;
use super::objects::{Found, Object, Objects, Stored};
use alcove_core::resource::{Condition, Error, Kind, Result};
use alcove_core::sync::blocking;

const DEFAULT_SALT: &[u8] = b"\xa8\x0d\xf4\x3a\x8f\xbd\x03\x08\xa7\xca\xb8\x3e\x58\x1f\x86\xb1";
/// Opening less than this costs less than a hop to another thread.
const INLINE: usize = 16 * 1024;

/// Encrypts names and contents as an rclone crypt remote with its default settings does.
pub struct Crypt {
    inner: Arc<dyn Objects>,
    key: blocks::Key,
    names: Arc<Names>,
}

impl Crypt {
    /// `salt` is rclone's `password2`. Neither is obscured. Blocks for some tens of milliseconds.
    pub fn new(inner: impl Into<Storage>, password: &str, salt: Option<&str>) -> Result<Self> {
        if password.is_empty() {
            return Err(Error::invalid("the crypt password is empty"));
        }
        let (salt, mut keys) = (
            salt.filter(|salt| !salt.is_empty())
                .map_or(DEFAULT_SALT, str::as_bytes),
            [0; 80],
        );
        let cost = scrypt::Params::new(14, 8, 1).map_err(Error::failed)?;
        scrypt::scrypt(password.as_bytes(), salt, &cost, &mut keys).map_err(Error::failed)?;
        let names = Names::new(
            std::array::from_fn(|at| keys[32 + at]),
            std::array::from_fn(|at| keys[64 + at]),
        );
        Ok(Self {
            inner: inner.into().0,
            key: std::array::from_fn(|at| keys[at]),
            names: Arc::new(names),
        })
    }

    async fn seal(&self, data: Bytes) -> Result<Bytes> {
        let key = self.key;
        let mut nonce = blocks::Nonce::default();
        getrandom::fill(&mut nonce).map_err(Error::failed)?;
        blocking(move || blocks::seal(&key, &nonce, &data))
            .await
            .map(Bytes::from)
    }
}

fn check_file_name(key: &str) -> Result<()> {
    if key.rsplit('/').next().is_some_and(has_version_stamp) {
        return Err(Error::invalid(
            "under crypt, a file's name cannot hold a stamp like -v2001-02-03-040506-123",
        ));
    }
    Ok(())
}

/// Leaves out the names that are not ours.
fn decrypted(names: &Names, found: Found) -> Found {
    let open = |object: Stored| {
        Some(Stored {
            key: names.decrypt(&object.key)?,
            size: blocks::plain_size(object.size),
            ..object
        })
    };
    let folders = found
        .folders
        .iter()
        .filter_map(|folder| names.decrypt(folder))
        .collect();
    Found {
        objects: found.objects.into_iter().filter_map(open).collect(),
        folders,
    }
}

#[async_trait]
impl Objects for Crypt {
    async fn get(&self, key: &str, largest: u64) -> Result<Option<Object>> {
        let Some(Object { data, version }) = self
            .inner
            .get(&self.names.encrypt(key)?, blocks::stored_size(largest))
            .await?
        else {
            return Ok(None);
        };
        let key = self.key;
        let data = if data.len() <= INLINE {
            blocks::open(&key, &data)?
        } else {
            blocking(move || blocks::open(&key, &data)).await?
        };
        Ok(Some(Object { data, version }))
    }

    async fn head(&self, key: &str) -> Result<Option<Stored>> {
        let found = self.inner.head(&self.names.encrypt(key)?).await?;
        Ok(found.map(|found| Stored {
            key: key.to_owned(),
            size: blocks::plain_size(found.size),
            ..found
        }))
    }

    async fn put(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        check_file_name(key)?;
        self.inner
            .put(&self.names.encrypt(key)?, self.seal(data).await?, condition)
            .await
    }

    async fn put_record(&self, key: &str, data: Bytes, condition: Condition) -> Result<String> {
        self.inner
            .put_record(&self.names.encrypt(key)?, self.seal(data).await?, condition)
            .await
    }

    async fn delete(&self, key: &str, version: Option<&str>) -> Result<()> {
        self.inner.delete(&self.names.encrypt(key)?, version).await
    }

    async fn list(&self, folder: &str, recursive: bool, enough: usize) -> Result<Found> {
        let (folder, mut asked) = (self.names.encrypt(folder)?, enough);
        loop {
            let (stored, names) = (
                self.inner.list(&folder, recursive, asked).await?,
                self.names.clone(),
            );
            let is_all = stored.len() < asked;
            let found = blocking(move || Ok(decrypted(&names, stored))).await?;
            if is_all || found.len() >= enough {
                return Ok(found);
            }
            // Some were another program's.
            asked = asked.saturating_mul(2);
        }
    }

    fn renames(&self) -> bool {
        self.inner.renames()
    }

    /// Neither a name nor a content depends on the folder that it is in, so nothing is encrypted again.
    async fn rename(&self, from: &str, to: &str, kind: Kind, fail_if_exists: bool) -> Result<()> {
        if kind == Kind::File {
            check_file_name(to)?;
        }
        self.inner
            .rename(
                &self.names.encrypt(from)?,
                &self.names.encrypt(to)?,
                kind,
                fail_if_exists,
            )
            .await
    }

    fn deletes_atomically(&self) -> bool {
        self.inner.deletes_atomically()
    }

    /// With a wrong password every Home would look empty.
    async fn probe(&self) -> Result<()> {
        self.inner.probe().await?;
        let top = super::format::top_names(&*self.inner).await?;
        if top
            .iter()
            .any(|name| self.names.decrypt(name).is_some_and(|name| is_ours(&name)))
        {
            Ok(())
        } else if top.iter().any(|name| is_ours(name)) {
            Err(Error::invalid(
                "the store of Homes is not encrypted: remove `crypt`, or copy the Homes over with rclone",
            ))
        } else if top.iter().any(|name| names::decode(name).is_some()) {
            Err(Error::invalid(
                "the crypt password or salt is not the one that the store of Homes was encrypted with",
            ))
        } else {
            Ok(())
        }
    }

    fn directory(&self) -> Option<&Path> {
        self.inner.directory()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bridge::DirStore;

    fn crypt(salt: Option<&str>) -> Crypt {
        Crypt::new(
            DirStore::open(tempfile::tempdir().unwrap().path()).unwrap(),
            "correct horse",
            salt,
        )
        .unwrap()
    }

    #[test]
    fn names_are_as_rclone_writes_them() {
        let names = crypt(None).names;
        for (plain, stored) in [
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
        ] {
            assert_eq!(names.encrypt(plain).unwrap(), stored);
            assert_eq!(names.decrypt(&stored.to_uppercase()).unwrap(), plain);
        }
        assert_eq!(
            crypt(Some("pepper")).names.encrypt("home").unwrap(),
            "teftn4rmnkjmfau6gbmhsstee0"
        );
    }

    #[test]
    fn contents_are_as_rclone_writes_them() {
        use sha2::Digest;

        let key = crypt(None).key;
        let hello = "52434c4f4e4500008afbfd36d218554296dbdf3fec159823a7645aa561a3234b6e03907c26047d052d396c1c48183ac57c67a5444a11";
        assert_eq!(
            blocks::open(&key, &hex::decode(hello).unwrap()).unwrap(),
            b"hello\n"
        );
        let wrapped = sha2::Sha256::digest(blocks::seal(&key, &[0xff; 24], &[0; 65_537]).unwrap());
        assert_eq!(
            hex::encode(wrapped),
            "f4cb7538e49a2bbe2de85e17ffd285955b3553f9b8c07f8fbacc4c64a0ecb556"
        );
        for (plain, stored) in [
            (0, 32),
            (1, 49),
            (65_536, 65_584),
            (65_537, 65_601),
            (4_194_304, 4_195_360),
        ] {
            assert_eq!(
                (blocks::stored_size(plain), blocks::plain_size(stored)),
                (stored, plain)
            );
        }
    }
}
