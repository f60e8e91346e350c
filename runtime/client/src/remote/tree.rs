//! Any host as the tree that a search walks.

use alcove_core::resource::{ByteRange, ByteStream, Error, Metadata, Page, Result, Uri};
use alcove_core::sync::{ConnectionBudget, Reserved};
use alcove_search::{FileContent, Tree};
use async_trait::async_trait;
use futures_util::{StreamExt, stream};

use super::{Remote, Symlinks, parse_metadata};
use crate::uri::{as_directory, child_uri};

/// The number of reads in flight for one group of files.
const MAX_CONCURRENT_READS: usize = 8;

pub(super) struct RemoteTree {
    remote: Remote,
    budget: ConnectionBudget,
}

impl RemoteTree {
    pub fn new(remote: Remote, budget: ConnectionBudget) -> Self {
        Self { remote, budget }
    }

    async fn read(&self, uri: String) -> FileContent {
        let value = self.remote.read(&uri).await?.data;
        let reservation = self.budget.reserve(value.len()).await?;
        Ok(Reserved { value, reservation })
    }
}

#[async_trait]
impl Tree for RemoteTree {
    async fn resolve(&self, uri: &Uri) -> Result<Metadata> {
        let uri = spelled(uri);
        let response = self.remote.resolve_with(&uri, Symlinks::Follow).await?;
        Ok(parse_metadata(&uri, &response))
    }

    /// The one page has all of the entries.
    async fn list_page(&self, folder: &Uri, _: Option<String>) -> Result<Reserved<Page>> {
        let folder = spelled(folder);
        let listing = self.remote.list_with_details(&folder, Symlinks::NoFollow);
        Ok(Reserved {
            value: Page::new(listing.await?, None),
            ..Reserved::default()
        })
    }

    async fn read_files(&self, folder: &Uri, names: &[String]) -> Result<Vec<FileContent>> {
        let folder = spelled(folder);
        let uris: Vec<_> = names.iter().map(|name| child_uri(&folder, name)).collect();
        let reads = stream::iter(uris).map(|uri| self.read(uri));
        Ok(reads.buffered(MAX_CONCURRENT_READS).collect().await)
    }

    async fn open(&self, uri: &Uri) -> Result<ByteStream> {
        let download = self.remote.download(&spelled(uri), ByteRange::ALL).await?;
        Ok(download.body)
    }

    async fn check_usable(&self, error: &Error) -> Result<()> {
        self.remote.check_connection(error).await
    }
}

fn spelled(uri: &Uri) -> String {
    as_directory(&uri.to_string())
}
