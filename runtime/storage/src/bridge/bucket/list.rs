//! Lists a folder of a bucket, whole or in pages.
//!
//! Other programs write keys that are no file of a Home. A console's empty `trip/` stands for its
//! folder. So does a key such as `in//a`, which is passed over, since no URL is sure to reach it.

use alcove_core::resource::{Error, PageRequest, Result};
use alcove_core::sync::blocking;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::Method;

use super::failure::bucket_failed;
use super::list_xml::RawPage;
use super::{Bucket, Cloud};
use crate::bridge::objects::{Backend, Depth, Listing, ListingPage, ObjectInfo, ancestors};

/// The most names that one page of a listing asks for. S3 returns no more than this.
pub(in crate::bridge) const MAX_PAGE_SIZE: usize = 1000;

/// The largest page that is read, in bytes. It has room for the longest keys, escaped.
const MAX_PAGE_BYTES: u64 = 16 << 20;

/// The largest page that is parsed on the caller's own thread.
const MAX_INLINE_PAGE_BYTES: usize = 16 * 1024;

/// The number of HEADs that one page has under way at a time. Each takes a connection.
const CONCURRENT_HEADS: usize = 16;

/// The most keys of other programs that the log tells of.
const MAX_LOGGED_KEYS: usize = 100;

impl Bucket {
    /// Lists until there are `enough` names, with only what a listing says of each object.
    pub(super) async fn list_names(
        &self,
        folder: &str,
        depth: Depth,
        enough: usize,
    ) -> Result<Listing> {
        let start = self.start_of_keys_in(folder)?;
        let mut listing = Listing::default();
        let mut page = self.request_page(&start, depth, enough, None).await?;
        loop {
            let token = page.next.take();
            self.add_page(&mut listing, page);
            if token.is_none() || listing.len() >= enough {
                return Ok(listing);
            }
            page = self
                .request_page(&start, depth, MAX_PAGE_SIZE, token)
                .await?;
        }
    }

    /// Lists one page. A listing has no metadata, so each object costs a HEAD.
    pub(super) async fn list_details(
        &self,
        folder: &str,
        request: PageRequest,
    ) -> Result<ListingPage> {
        let start = self.start_of_keys_in(folder)?;
        let token = request.cursor.map(|cursor| token_in(&cursor, folder));
        let mut page = self
            .request_page(&start, Depth::Children, request.limit, token.transpose()?)
            .await?;
        let next = page.next.take().map(|token| cursor_for(&token, folder));
        let mut listing = Listing::default();
        self.add_page(&mut listing, page);

        // An object that has gone since is left out.
        let details: Vec<Option<ObjectInfo>> = stream::iter(listing.objects)
            .map(|object| async move { self.head(&object.key).await })
            .buffer_unordered(CONCURRENT_HEADS)
            .try_collect()
            .await?;
        listing.objects = details.into_iter().flatten().collect();
        Ok(ListingPage { listing, next })
    }

    /// Returns the bucket's name, and asks for it if its URL does not end in that.
    pub(super) async fn name(&self) -> Result<&str> {
        let asking = self.address.name.get_or_try_init(|| async {
            let start = &self.address.prefix;
            let page = self.request_page(start, Depth::Children, 1, None).await?;
            let is_plain = |name: &String| name.bytes().all(|byte| byte.is_ascii_graphic());
            let name = page.bucket_name.filter(is_plain);
            name.ok_or_else(|| bucket_failed("its listing does not give its name"))
        });
        Ok(asking.await?)
    }

    /// Returns what the keys in `folder` start with in the bucket.
    pub(super) fn start_of_keys_in(&self, folder: &str) -> Result<String> {
        let prefix = &self.address.prefix;
        if folder.is_empty() {
            return Ok(prefix.clone());
        }
        self.check_key(folder)?;
        Ok(format!("{prefix}{folder}/"))
    }

    /// Asks for one page of the keys that begin with `start`, which has the bucket's prefix.
    pub(super) async fn request_page(
        &self,
        start: &str,
        depth: Depth,
        limit: usize,
        token: Option<String>,
    ) -> Result<RawPage> {
        let request = self.request_at("a listing", Method::GET, None);
        let (mut request, limit_name, token_name) = match self.cloud {
            Cloud::Azure => {
                let request = request.query("restype", "container").query("comp", "list");
                (request, "maxresults", "marker")
            }
            _ => (
                request.query("list-type", "2"),
                "max-keys",
                "continuation-token",
            ),
        };
        request = request.query(limit_name, &limit.min(MAX_PAGE_SIZE).to_string());
        if !start.is_empty() {
            request = request.query("prefix", start);
        }
        if depth == Depth::Children {
            request = request.query("delimiter", "/");
        }
        if let Some(token) = &token {
            request = request.query(token_name, token);
        }
        // S3 takes keys that XML cannot hold.
        if let Cloud::S3 { .. } = self.cloud {
            request = request.query("encoding-type", "url");
        }

        let answer = self.send(&request.max_answer(MAX_PAGE_BYTES)).await;
        let xml = answer.map_err(|failure| failure.report())?.body;
        let parse = match self.cloud {
            Cloud::Azure => RawPage::parse_azure,
            Cloud::Gcs | Cloud::S3 { .. } => RawPage::parse_s3,
        };
        let page = match xml.len() {
            ..=MAX_INLINE_PAGE_BYTES => parse(&xml)?,
            _ => blocking(move || parse(&xml)).await?,
        };

        let strays = page.keys().any(|key| !key.starts_with(start));
        if strays || (token.is_some() && page.next == token) {
            return Err(bucket_failed("it listed other keys than were asked for"));
        }
        Ok(page)
    }

    fn add_page(&self, listing: &mut Listing, page: RawPage) {
        let prefix_length = self.address.prefix.len();
        for stored in page.prefixes {
            let key = &stored[prefix_length..];
            self.add_folder(listing, key.strip_suffix('/').unwrap_or(key));
        }

        for object in page.objects {
            let key = &object.key[prefix_length..];
            if self.check_key(key).is_ok() {
                let e_tag = object.e_tag.as_deref();
                let version = self.version_from(e_tag, object.generation.as_deref());
                let written = object.written.map(|time| time.as_nanosecond());
                listing.objects.push(ObjectInfo {
                    size: object.size,
                    modified_ns: written.and_then(|nanos| nanos.try_into().ok()),
                    ..ObjectInfo::new(key.to_owned(), version)
                });
            } else if object.size == 0 && object.key.ends_with('/') {
                self.add_folder(listing, key.strip_suffix('/').unwrap_or(key));
            } else {
                self.pass_over(listing, key);
            }
        }
    }

    fn add_folder(&self, listing: &mut Listing, folder: &str) {
        if self.check_key(folder).is_err() {
            self.pass_over(listing, folder);
        } else if listing.folders.last().is_none_or(|last| last != folder) {
            listing.folders.push(folder.to_owned());
        }
    }

    /// Lists the nearest folder above `key` in its place.
    fn pass_over(&self, listing: &mut Listing, key: &str) {
        let is_new = {
            let mut logged = self.passed_over.lock();
            !key.is_empty() && logged.len() < MAX_LOGGED_KEYS && logged.insert(key.to_owned())
        };
        if is_new {
            tracing::warn!("the bucket's key {key:?} can be no file's, and is passed over");
        }

        if let Some(folder) = ancestors(key).rfind(|it| self.check_key(it).is_ok()) {
            self.add_folder(listing, folder);
        }
    }
}

/// Returns the server's token behind a checksum, so that a wrong cursor is refused as such rather
/// than as a failure of the bucket. The listing's prefix keeps a forged one in its folder.
fn cursor_for(token: &str, folder: &str) -> String {
    let checksum = crc32fast::hash(format!("{folder}/{token}").as_bytes());
    format!("{checksum:08x}.{token}")
}

fn token_in(cursor: &str, folder: &str) -> Result<String> {
    match cursor.split_once('.') {
        Some((_, token)) if cursor_for(token, folder) == cursor => Ok(token.to_owned()),
        _ => Err(Error::invalid(
            "the cursor is not from a listing of this folder",
        )),
    }
}
