//! Any host as the tree that a search walks.

use alcove_core::resource::{ByteRange, ByteStream, Error, Metadata, Page, Result, Uri};
use alcove_core::sync::{ConnectionBudget, Reserved};
use alcove_search::Tree;
use async_trait::async_trait;

use super::{Remote, Symlinks, parse_metadata};
use crate::uri::as_directory;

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

    async fn read(&self, uri: &Uri) -> Result<Reserved<Vec<u8>>> {
        let value = self.remote.read(&spelled(uri)).await?.data;
        let reservation = self.budget.reserve(value.len()).await?;
        Ok(Reserved { value, reservation })
    }

    fn concurrent_reads(&self) -> usize {
        MAX_CONCURRENT_READS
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
