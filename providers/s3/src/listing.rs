//! Listings: of the buckets, of one directory, and of all the keys below one.

use std::collections::HashSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use alcove_guest::http::Request;
use alcove_guest::streaming::{ListPage, Page, PageEntry};
use alcove_guest::tree::is_name;
use alcove_guest::{Caller, Error, Metadata, Result, Uri, config_as};
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::S3;
use crate::address::{Address, Config};
use crate::answer::{Ask, parse};

/// The most keys that a store puts in one answer.
pub const MAX_KEYS: usize = 1000;

/// The answer to `ListObjectsV2`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Objects {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    /// It is `url` if the store has escaped the keys, as it was asked to.
    encoding_type: Option<String>,
    #[serde(default)]
    contents: Vec<Object>,
    #[serde(default)]
    common_prefixes: Vec<CommonPrefix>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Object {
    key: String,
    size: u64,
    last_modified: Option<String>,
    #[serde(rename = "ETag")]
    etag: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CommonPrefix {
    prefix: String,
}

/// The answer to `ListBuckets`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllBuckets {
    buckets: Buckets,
}

#[derive(Deserialize)]
struct Buckets {
    #[serde(default, rename = "Bucket")]
    all: Vec<Bucket>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Bucket {
    name: String,
}

impl ListPage for S3 {
    fn list_page(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        cursor: Option<&str>,
        limit: usize,
    ) -> Result<Page> {
        let address = Address::of(uri)?;
        if address.bucket.is_empty() {
            return list_buckets(cursor, limit);
        }

        let request = address.list_request(cursor, limit).query("delimiter", "/");
        let objects: Objects = parse(&request.ask()?)?;
        if cursor.is_none() && objects.is_empty() && !address.key.is_empty() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        let entries = objects.entries(&address, cursor.is_some())?;
        Ok(Page::new(entries, objects.next()?))
    }
}

impl Address {
    /// Returns the request for a page of the keys below this directory.
    pub fn list_request(&self, cursor: Option<&str>, limit: usize) -> Request {
        // XML cannot hold every character that a key can.
        let request = self.bucket_request("GET").query("encoding-type", "url");
        let request = request
            .query("list-type", 2)
            .query("max-keys", limit.min(MAX_KEYS))
            .query("prefix", self.prefix());
        match cursor {
            Some(cursor) => request.query("continuation-token", cursor),
            None => request,
        }
    }

    /// Whether it is the root, a bucket, or the prefix of some key. A bucket that is missing fails.
    pub fn is_directory(&self) -> Result<bool> {
        if self.bucket.is_empty() {
            return Ok(true);
        }
        let objects: Objects = parse(&self.list_request(None, 1).ask()?)?;
        Ok(self.key.is_empty() || !objects.is_empty())
    }
}

impl Objects {
    pub fn is_empty(&self) -> bool {
        self.contents.is_empty() && self.common_prefixes.is_empty() && !self.is_truncated
    }

    /// Returns the cursor of the page that follows.
    pub fn next(&self) -> Result<Option<String>> {
        if self.is_truncated && self.next_continuation_token.is_none() {
            return Err(Error::other(
                "the store cut a listing short, and gave no way to go on",
            ));
        }
        let token = self.next_continuation_token.clone();
        Ok(token.filter(|_| self.is_truncated))
    }

    /// Returns the rest of each key after the prefix of `directory`, unless no URI can name it. That
    /// of a marker ends in a slash, and that of the directory's own is empty.
    pub fn paths_in(&self, directory: &Address) -> impl Iterator<Item = String> {
        // An object that ends in a slash and has content is no marker.
        let is_nameable = |object: &&Object| object.size == 0 || !self.ends_in_slash(&object.key);
        let keys = self.contents.iter().filter(is_nameable);
        let paths = keys.filter_map(|object| self.rest_of(&object.key, directory));
        paths.filter(|path| path.split_terminator('/').all(is_name))
    }

    /// Returns the entries of a page that was listed with a delimiter.
    ///
    /// A key can be a prefix too. It is then shown as the file that a resolve finds.
    fn entries(&self, directory: &Address, is_later_page: bool) -> Result<Vec<PageEntry>> {
        let mut entries = Vec::new();
        for object in &self.contents {
            let name = self.rest_of(&object.key, directory);
            entries.extend(name.map(|name| PageEntry::new(name, object.metadata())));
        }
        let files: HashSet<_> = entries.iter().map(|entry| entry.name.clone()).collect();
        let prefixes = self.common_prefixes.iter();
        let folders: Vec<_> = prefixes
            .filter_map(|common| self.rest_of(&common.prefix, directory))
            .collect();
        let first_key = files.iter().chain(&folders).min();

        for folder in &folders {
            let name = folder.strip_suffix('/').unwrap_or_default();
            if !is_name(name) || files.contains(name) {
                continue;
            }
            // The key `a` sorts before the prefix `a/`, so it may have been in an earlier page.
            let may_be_earlier = is_later_page && first_key.is_some_and(|key| name < key.as_str());
            if !(may_be_earlier && is_file(&directory.inside(name))?) {
                entries.push(PageEntry::new(name, Metadata::directory()));
            }
        }
        entries.retain(|entry| is_name(&entry.name));
        Ok(entries)
    }

    fn ends_in_slash(&self, listed: &str) -> bool {
        listed.ends_with('/') || (self.is_escaped() && listed.ends_with("%2F"))
    }

    fn is_escaped(&self) -> bool {
        self.encoding_type.as_deref() == Some("url")
    }

    /// Returns `None` for a key that is not UTF-8, or is not in `directory`.
    fn rest_of(&self, listed: &str, directory: &Address) -> Option<String> {
        let mut key = listed.to_owned();
        if self.is_escaped() {
            let spaced = listed.replace('+', " ");
            key = percent_decode_str(&spaced).decode_utf8().ok()?.into_owned();
        }
        key.strip_prefix(&directory.prefix()).map(str::to_owned)
    }
}

impl Object {
    fn metadata(&self) -> Metadata {
        let mut metadata = Metadata::file(self.size);
        metadata.etag.clone_from(&self.etag);
        metadata.modified = self.last_modified.as_deref().and_then(whole_seconds);
        metadata
    }
}

fn is_file(address: &Address) -> Result<bool> {
    Ok(Error::optional(address.request("HEAD").ask())?.is_some())
}

/// A header has no fractions of a second, and a listing must agree with it.
fn whole_seconds(text: &str) -> Option<SystemTime> {
    let time = humantime::parse_rfc3339(text).ok()?;
    let seconds = time.duration_since(UNIX_EPOCH).ok()?.as_secs();
    Some(UNIX_EPOCH + Duration::from_secs(seconds))
}

fn list_buckets(cursor: Option<&str>, limit: usize) -> Result<Page> {
    let config: Config = config_as()?;
    let mut names = match config.buckets {
        Some(names) => names,
        None => {
            let listed: AllBuckets = parse(&Request::get(&config.url).path("/").ask()?)?;
            listed.buckets.all.into_iter().map(|it| it.name).collect()
        }
    };
    names.retain(|name| is_name(name));

    let as_entry = |name| PageEntry::new(name, Metadata::directory());
    Ok(Page::after(names.into_iter().map(as_entry), cursor, limit))
}
