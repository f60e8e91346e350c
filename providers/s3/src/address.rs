//! The bucket and the key that a URI names, and the requests that are about them.

use alcove_guest::http::Request;
use alcove_guest::tree::join;
use alcove_guest::{Error, Result, Uri, config_as};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Config {
    pub url: String,
    /// The only buckets that are shown.
    pub buckets: Option<Vec<String>>,
}

#[derive(Clone)]
pub struct Address {
    url: String,
    /// It is empty for the root of the scheme.
    pub bucket: String,
    /// It is empty for a bucket. It ends in a slash only for a marker.
    pub key: String,
}

impl Address {
    pub fn of(uri: &Uri) -> Result<Self> {
        Self::of_path(&uri.refuse_query()?.path())
    }

    /// Fails as "not found" for the root and for a bucket, which are no files.
    pub fn of_file(uri: &Uri) -> Result<Self> {
        let address = Self::of(uri)?;
        if address.key.is_empty() {
            return Err(Error::not_found(format!("{uri} is not a file in a bucket")));
        }
        Ok(address)
    }

    pub fn of_path(path: &str) -> Result<Self> {
        let Config { url, buckets } = config_as()?;
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        if !bucket.is_empty() && buckets.is_some_and(|shown| !shown.iter().any(|it| it == bucket)) {
            return Err(Error::not_found(format!(
                "{bucket} is not among the plugin's config.buckets"
            )));
        }
        Ok(Self {
            url,
            bucket: bucket.to_owned(),
            key: key.to_owned(),
        })
    }

    pub fn path(&self) -> String {
        join(&self.bucket, &self.key)
    }

    /// Returns what the keys inside this directory start with.
    pub fn prefix(&self) -> String {
        if self.key.is_empty() {
            return String::new();
        }
        format!("{}/", self.key)
    }

    /// Returns the address of the object whose key is this directory's prefix and then `rest`.
    pub fn inside(&self, rest: &str) -> Self {
        self.with_key(self.prefix() + rest)
    }

    /// Returns the directories between the bucket and this, with the nearest first.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let ends = self.key.rmatch_indices('/');
        ends.map(|(end, _)| self.with_key(self.key[..end].to_owned()))
    }

    pub fn request(&self, method: &str) -> Request {
        self.bucket_request(method).path(&self.key)
    }

    pub fn bucket_request(&self, method: &str) -> Request {
        Request::new(method, &self.url).segment(&self.bucket)
    }

    /// Returns the value of the header that names this as the source of a copy.
    pub fn as_copy_source(&self) -> String {
        Request::get("").path(&self.path()).url().to_owned()
    }

    fn with_key(&self, key: String) -> Self {
        Self {
            key,
            ..self.clone()
        }
    }
}
