//! The `[homes]` table.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Builder;
use alcove_core::resource::{Error, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(
    not(feature = "files-bridge"),
    expect(dead_code, reason = "it is read only to be refused")
)]
pub(super) struct HomesConfig {
    #[serde(default)]
    store: Store,
    path: Option<PathBuf>,
    url: Option<String>,
    credential: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    region: Option<String>,
    crypt: Option<CryptConfig>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Store {
    #[default]
    Dir,
    Azure,
    Gcs,
    S3,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CryptConfig {
    password_file: PathBuf,
    salt_file: Option<PathBuf>,
}

impl HomesConfig {
    /// All of them are among the daemon's own files.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let crypt = self.crypt.iter_mut().flat_map(|crypt| {
            [&mut crypt.password_file]
                .into_iter()
                .chain(&mut crypt.salt_file)
        });
        self.path
            .iter_mut()
            .chain(&mut self.credential)
            .chain(&mut self.ca_file)
            .chain(crypt)
    }

    #[cfg(not(feature = "files-bridge"))]
    pub async fn add_to(self, _: Builder, _: &Path) -> Result<Builder> {
        Err(Error::invalid(
            "[homes] needs an Alcove that was built with the files-bridge feature",
        ))
    }

    #[cfg(feature = "files-bridge")]
    pub async fn add_to(mut self, builder: Builder, data_dir: &Path) -> Result<Builder> {
        let homes = async { alcove_storage::bridge::Homes::open(self.storage(data_dir)?).await };
        let homes = homes.await.map_err(|error| error.context("[homes]"))?;
        // A refreshed credential is written there first.
        let draft = self
            .credential
            .as_ref()
            .map(|file| alcove_core::fs::real_path(file).with_added_extension("draft"));
        Ok(self
            .paths()
            .map(|path| path.clone())
            .chain(draft)
            .fold(builder, Builder::protect)
            .homes(homes))
    }

    #[cfg(feature = "files-bridge")]
    fn storage(&self, data_dir: &Path) -> Result<alcove_storage::bridge::Storage> {
        use alcove_core::fs::read_secret;
        use alcove_storage::bridge::{Bucket, Crypt, DirStore, Held, Storage};

        let ca_file = self.ca_file.as_deref();
        let storage: Storage = match (self.store, &self.path, &self.url, &self.credential) {
            (store, ..) if self.region.is_some() && store != Store::S3 => {
                return Err(Error::invalid("only the store \"s3\" takes a region"));
            }
            (Store::Dir, path, None, None) if ca_file.is_none() => {
                DirStore::open(path.clone().unwrap_or_else(|| data_dir.join("homes")))?.into()
            }
            (Store::Dir, ..) => {
                return Err(Error::invalid(
                    "the store \"dir\" takes a path, and no url, credential or ca_file",
                ));
            }
            (Store::Azure, None, Some(url), Some(file)) => {
                Bucket::azure(url, Held::from_file(file, ca_file)?, ca_file)?.into()
            }
            (Store::Gcs, None, Some(url), Some(file)) => {
                Bucket::gcs(url, Held::from_file(file, ca_file)?, ca_file)?.into()
            }
            (Store::S3, None, Some(url), Some(file)) => Bucket::s3(
                url,
                self.region.as_deref().unwrap_or("us-east-1"),
                file,
                ca_file,
            )?
            .into(),
            _ => {
                return Err(Error::invalid(
                    "a bucket takes a url and a credential, and no path",
                ));
            }
        };
        let Some(crypt) = &self.crypt else {
            return Ok(storage);
        };
        let salt = crypt.salt_file.as_deref().map(read_secret).transpose()?;
        Ok(Crypt::new(
            storage,
            &read_secret(&crypt.password_file)?,
            salt.as_deref(),
        )?
        .into())
    }
}
