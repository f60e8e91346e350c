//! The bridge's calls as JSON, for sandboxes that are not components.
//!
//! The JSON is a released format, which `docs/files-bridge.md` describes. An embedder answers a
//! call with [`serve`]. The host uses [`HomeRequest`] step by step instead, because it also checks
//! grants, keeps the audit log and bounds the bytes in flight.

mod history;
mod request;
mod response;

use alcove_core::resource::{Call, Error, Kind, Result};
use alcove_core::sync::{Reserved, blocking};

pub use self::history::HistoryRequest;
pub use self::request::HomeRequest;
use self::request::WireAction;
use self::response::WireResponse;
use super::{Homes, ScopedStore};

/// Answers one JSON call for the Home and teams of `person`, whom you have signed in yourself: no
/// `home:` grant is checked. `Host::homes` has a host's limits and teams.
/// `docs/files-bridge.md` lists the calls.
pub async fn serve(homes: &Homes, person: &str, call: Vec<u8>) -> Result<Vec<u8>> {
    let request = blocking(move || HomeRequest::parse(&call)).await?;
    let team = request.team.as_deref();
    let store = homes.for_person(Some(person), team).await?;

    let response = request.apply(store).await?;
    blocking(move || Ok(response.encode())).await
}

/// The answer to a [`HomeRequest`].
pub struct HomeReply {
    pub json: Reserved<Vec<u8>>,
    /// The size of the file that was read, which the caller is charged for.
    pub bytes_read: usize,
}

impl HomeRequest {
    /// Carries out the request as far as its caller may, within the call's budget.
    pub async fn perform(self, homes: &Homes, call: &Call) -> Result<HomeReply> {
        let caller = &call.caller;
        let team = self.team.as_deref();
        let action = self.action.home_action();
        let store = homes.named_by(caller, team, action).await?;
        let _permit = if action.changes() {
            None
        } else {
            Some(homes.read_permits.acquire(caller.fairness_key()).await)
        };

        let response = self.apply(store).await?;
        let reservation = call.budget.try_reserve(response.estimated_size())?;
        let bytes_read = response.bytes_read();
        // The reservation goes with the bytes, since the thread runs on if this call is dropped.
        let encode = move || {
            let value = response.encode();
            Ok(Reserved { value, reservation })
        };
        let json = blocking(encode).await?;
        Ok(HomeReply { json, bytes_read })
    }

    /// Makes the call on `store`. To read, list or delete what is not there is no error.
    async fn apply(self, store: ScopedStore) -> Result<WireResponse> {
        let target = self.target.as_str();
        let destination = self.destination.as_str();

        match self.action {
            WireAction::Read => WireResponse::object(store.read(target).await),
            WireAction::Stat => WireResponse::entry(store.stat(target).await),
            WireAction::Write => {
                let version = store.write(target, self.data, self.condition).await?;
                Ok(WireResponse::Version(version))
            }
            WireAction::Delete => {
                let recursive = self.recursive.unwrap_or(false);
                Error::optional(store.delete(target, self.condition, recursive).await)?;
                Ok(WireResponse::Deleted)
            }
            WireAction::Mkdir => {
                store.mkdir(target).await?;
                Ok(WireResponse::Done)
            }
            WireAction::Rename => {
                store
                    .rename(target, destination, self.fail_if_exists)
                    .await?;
                Ok(WireResponse::Done)
            }
            WireAction::Copy => {
                store.copy(target, destination, self.fail_if_exists).await?;
                Ok(WireResponse::Done)
            }
            WireAction::List => list(&store, target, self.recursive).await,
            WireAction::IndexGet => WireResponse::object(store.index_get(target).await),
            WireAction::IndexPut => {
                let version = store.index_put(target, self.data, self.condition).await?;
                Ok(WireResponse::Version(version))
            }
            WireAction::IndexList => Ok(WireResponse::Entries(store.index_list(target).await?)),
            WireAction::IndexDelete => {
                Error::optional(store.index_delete(target, self.condition).await)?;
                Ok(WireResponse::Deleted)
            }
        }
    }
}

/// Lists `folder`. A call that leaves `recursive` out gets every file below it, and no directories.
async fn list(store: &ScopedStore, folder: &str, recursive: Option<bool>) -> Result<WireResponse> {
    let listed = store.list(folder, recursive.unwrap_or(true)).await;
    let mut entries = Error::optional(listed)?.unwrap_or_default();
    if recursive.is_none() {
        entries.retain(|entry| entry.kind == Kind::File);
    }
    Ok(WireResponse::Entries(entries))
}
