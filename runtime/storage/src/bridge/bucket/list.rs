//! Lists a folder of a bucket, whole or in pages.

use alcove_core::resource::{Error, ErrorKind, PageRequest, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::list::PaginatedListOptions;

use super::metadata::Metadata;
use super::{Bucket, request_failed};
use crate::bridge::objects::{Backend, Depth, Listing, ListingPage, ObjectInfo};

/// The most names that one page of a listing asks for. S3 returns no more than this.
const MAX_PAGE_SIZE: usize = 1000;

/// The number of HEADs that one page has under way at a time. Each takes a connection.
const CONCURRENT_HEADS: usize = 16;

impl Bucket {
    /// Lists until there are `enough` names, with only what a listing says of each object.
    pub(super) async fn list_names(
        &self,
        folder: &str,
        depth: Depth,
        enough: usize,
    ) -> Result<Listing> {
        let mut listing = Listing::default();
        let mut token = None;
        loop {
            let page = self.request_page(folder, depth, enough, token).await?;
            listing.objects.extend(page.listing.objects);
            listing.folders.extend(page.listing.folders);

            token = page.next;
            if token.is_none() || listing.len() >= enough {
                return Ok(listing);
            }
        }
    }

    /// Lists one page. A listing has no metadata, so each object costs a HEAD.
    pub(super) async fn list_details(
        &self,
        folder: &str,
        page: PageRequest,
    ) -> Result<ListingPage> {
        let token = page.cursor.map(|cursor| token_in(&cursor, folder));
        let ListingPage { mut listing, next } = self
            .request_page(folder, Depth::Children, page.limit, token.transpose()?)
            .await?;

        // A console's placeholder for the folder itself is listed under the folder's own key.
        let is_child = |key: &str| key.rsplit_once('/').unwrap_or_default().0 == folder;
        listing.objects.retain(|object| is_child(&object.key));
        listing.folders.retain(|key| is_child(key));

        let details: Vec<Option<ObjectInfo>> = stream::iter(listing.objects)
            .map(|object| self.details_of(object))
            .buffer_unordered(CONCURRENT_HEADS)
            .try_collect()
            .await?;
        listing.objects = details.into_iter().flatten().collect();

        let next = next.map(|token| cursor_for(&token, folder));
        Ok(ListingPage { listing, next })
    }

    /// Returns all that is known of a listed object, or `None` if it has gone since.
    async fn details_of(&self, listed: ObjectInfo) -> Result<Option<ObjectInfo>> {
        match self.head(&listed.key).await {
            // Another program may have written a name that we would not ask for.
            Err(error) if error.is(ErrorKind::Invalid) => Ok(Some(listed)),
            result => result,
        }
    }

    /// Asks for one page. The `next` that it returns is the server's own token.
    async fn request_page(
        &self,
        folder: &str,
        depth: Depth,
        limit: usize,
        page_token: Option<String>,
    ) -> Result<ListingPage> {
        self.object_path(folder)?;
        let prefix = match folder {
            "" => None,
            _ => Some(format!("{folder}/")),
        };
        let delimiter = match depth {
            Depth::Children => Some("/"),
            Depth::Recursive => None,
        };
        let options = PaginatedListOptions {
            delimiter: delimiter.map(Into::into),
            max_keys: Some(limit.min(MAX_PAGE_SIZE)),
            page_token,
            ..PaginatedListOptions::default()
        };

        let page = self.cloud_store.list_paginated(prefix.as_deref(), options);
        let page = page.await.map_err(request_failed)?;

        let objects = page.result.objects.into_iter();
        let objects = objects.map(|object| self.describe(object, &Metadata::new()));
        let folders = page.result.common_prefixes.into_iter().map(String::from);
        Ok(ListingPage {
            listing: Listing {
                objects: objects.collect(),
                folders: folders.collect(),
            },
            next: page.page_token.filter(|token| !token.is_empty()),
        })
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
