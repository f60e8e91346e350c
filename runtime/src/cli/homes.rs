//! The config's `[homes]` table, which says where Homes and team folders are stored.
//!
//! The table is parsed even in a build without the `files-bridge` feature, so that the refusal can
//! name the feature.

use std::path::{Path, PathBuf};

#[cfg(feature = "files-bridge")]
use alcove_core::fs::{read_secret, real_path};
use alcove_core::resource::{Error, Result};
use alcove_core::units::TimeSpan;
#[cfg(feature = "files-bridge")]
use alcove_storage::bridge::{Bucket, Crypt, DirStore, Held, Homes, RefreshTokens, Storage};
use serde::Deserialize;

use crate::Builder;

/// The region of an S3 bucket whose config names none.
#[cfg(feature = "files-bridge")]
const DEFAULT_S3_REGION: &str = "us-east-1";

/// The `[homes]` table.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(
    not(feature = "files-bridge"),
    expect(dead_code, reason = "it is read only to be refused")
)]
pub(super) struct HomesConfig {
    #[serde(default)]
    store: Store,
    /// The directory of the store `dir`. The default is `homes` in the data directory.
    path: Option<PathBuf>,
    /// The URL of a bucket.
    url: Option<String>,
    /// The folder of the bucket that holds the store. The default is all of the bucket.
    prefix: Option<String>,
    /// The file that holds a bucket's credential.
    credential: Option<PathBuf>,
    /// A file of certificate authorities to trust when connecting to a bucket.
    ca_file: Option<PathBuf>,
    /// The region of an S3 bucket.
    region: Option<String>,
    crypt: Option<CryptConfig>,
    /// How long what is overwritten or deleted is kept. By default it is not.
    history: Option<TimeSpan>,
}

/// The kind of storage: a local directory, or a bucket of one of three clouds.
#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Store {
    #[default]
    Dir,
    Azure,
    Gcs,
    S3,
}

/// The `[homes.crypt]` table, which has everything encrypted before it is stored.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CryptConfig {
    password_file: PathBuf,
    salt_file: Option<PathBuf>,
}

/// How far a command goes in opening the store.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Opening {
    /// It makes the store if need be, and finishes what a crash left undone.
    Serve,
    /// It refuses what a start would, and leaves the store as it is.
    Check,
    /// It only reads, and checks nothing first.
    #[cfg(feature = "files-bridge")]
    Look,
}

impl HomesConfig {
    /// Returns every path that the table names. All of them count among the daemon's own files.
    pub fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let mut paths = Vec::new();
        paths.extend(&mut self.path);
        paths.extend(&mut self.credential);
        paths.extend(&mut self.ca_file);
        if let Some(crypt) = &mut self.crypt {
            paths.push(&mut crypt.password_file);
            paths.extend(&mut crypt.salt_file);
        }
        paths
    }
}

#[cfg(not(feature = "files-bridge"))]
impl HomesConfig {
    /// Fails if there is a table, since this build has no Homes.
    pub async fn add_to(
        table: Option<Self>,
        builder: Builder,
        _data_dir: &Path,
        _opening: Opening,
    ) -> Result<Builder> {
        if table.is_none() {
            return Ok(builder);
        }
        Err(Error::invalid(
            "[homes] needs an Alcove that was built with the files-bridge feature",
        ))
    }
}

#[cfg(feature = "files-bridge")]
impl HomesConfig {
    /// Opens the Homes and gives them to `builder`, with every path of the table protected.
    pub async fn add_to(
        table: Option<Self>,
        mut builder: Builder,
        data_dir: &Path,
        opening: Opening,
    ) -> Result<Builder> {
        let Some(mut table) = table else {
            return Ok(builder.homes(Self::default().open(data_dir, opening).await?));
        };
        let opened = table.open(data_dir, opening).await;
        let homes = opened.map_err(|error| error.context("[homes]"))?;

        for path in table.paths_mut() {
            builder = builder.protect(path);
        }
        if let Some(credential) = &table.credential {
            // A refreshed credential is written to this draft first.
            builder = builder.protect(real_path(credential).with_added_extension("draft"));
        }
        Ok(builder.homes(homes))
    }

    pub async fn open(&self, data_dir: &Path, opening: Opening) -> Result<Homes> {
        let mut storage = self.open_storage(data_dir, opening)?;
        if let Some(crypt) = &self.crypt {
            storage = crypt.wrap(storage)?;
        }

        match opening {
            Opening::Serve => {
                let homes = Homes::open(storage).await?;
                match self.history {
                    Some(TimeSpan(retention)) => homes.with_history(retention).await,
                    None => Ok(homes),
                }
            }
            Opening::Check => {
                let homes = Homes::unchecked(storage);
                homes.check().await?;
                Ok(homes)
            }
            Opening::Look => Ok(Homes::unchecked(storage)),
        }
    }

    /// Opens the directory or the bucket, and refuses any key that its kind of store does not take.
    fn open_storage(&self, data_dir: &Path, opening: Opening) -> Result<Storage> {
        if self.region.is_some() && self.store != Store::S3 {
            return Err(Error::invalid("only the store \"s3\" takes a region"));
        }

        let ca_file = self.ca_file.as_deref();
        let tokens = match opening {
            Opening::Serve | Opening::Check => RefreshTokens::Use,
            Opening::Look => RefreshTokens::Spare,
        };
        let bucket = match self.store {
            Store::Dir => return Ok(self.open_directory(data_dir, opening)?.into()),
            Store::Azure => {
                let (url, credential) = self.bucket_url_and_credential()?;
                Bucket::azure(url, Held::open(credential, ca_file, tokens)?, ca_file)?
            }
            Store::Gcs => {
                let (url, credential) = self.bucket_url_and_credential()?;
                Bucket::gcs(url, Held::open(credential, ca_file, tokens)?, ca_file)?
            }
            Store::S3 => {
                let (url, credential) = self.bucket_url_and_credential()?;
                let region = self.region.as_deref().unwrap_or(DEFAULT_S3_REGION);
                let keys = Held::open_s3(credential, ca_file, tokens)?;
                Bucket::s3_with(url, region, keys, ca_file)?
            }
        };
        match &self.prefix {
            Some(prefix) => Ok(bucket.with_prefix(prefix)?.into()),
            None => Ok(bucket.into()),
        }
    }

    fn open_directory(&self, data_dir: &Path, opening: Opening) -> Result<DirStore> {
        if self.url.is_some()
            || self.prefix.is_some()
            || self.credential.is_some()
            || self.ca_file.is_some()
        {
            return Err(Error::invalid(
                "the store \"dir\" takes a path, and no url, credential, ca_file or prefix",
            ));
        }

        let path = self.path.clone().unwrap_or_else(|| data_dir.join("homes"));
        match opening {
            Opening::Serve => DirStore::open(path),
            Opening::Check | Opening::Look => DirStore::inspect(&path),
        }
    }

    fn bucket_url_and_credential(&self) -> Result<(&str, &Path)> {
        match (&self.url, &self.credential) {
            (Some(url), Some(credential)) if self.path.is_none() => Ok((url, credential)),
            _ => Err(Error::invalid(
                "a bucket takes a url and a credential, and no path",
            )),
        }
    }
}

#[cfg(feature = "files-bridge")]
impl CryptConfig {
    /// Reads the secrets, and returns `storage` with encryption in front of it.
    fn wrap(&self, storage: Storage) -> Result<Storage> {
        let salt = self.salt_file.as_deref().map(read_secret).transpose()?;
        let password = read_secret(&self.password_file)?;
        Ok(Crypt::new(storage, &password, salt.as_deref())?.into())
    }
}
