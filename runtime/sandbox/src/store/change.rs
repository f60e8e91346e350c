//! The verbs that change a tree, each of which is one call of the guest.

use alcove_core::resource::{Group, Result, Transfer, Uri};

use super::call::SchemeCall;
use crate::abi::{borrow_caller, types};
use crate::pool::{Work, export_call};

impl SchemeCall<'_> {
    pub async fn delete(self, uri: &Uri, recursive: bool) -> Result<()> {
        let target = self.lower(uri)?;
        let work = export_call!(deleter.call_delete(borrow_caller(), &target, recursive));
        self.change(&[uri], work).await
    }

    pub async fn mkdir(self, uri: &Uri) -> Result<()> {
        let target = self.lower(uri)?;
        let work = export_call!(directory_maker.call_mkdir(borrow_caller(), &target));
        self.complete(Group::Write, work).await
    }

    pub async fn rename(self, source: &Uri, transfer: &Transfer) -> Result<()> {
        let from = self.lower(source)?;
        let to = self.lower(&transfer.destination)?;
        let fail_if_exists = transfer.fail_if_exists;

        let work = export_call!(mover.call_rename(borrow_caller(), &from, &to, fail_if_exists));
        self.change(&[source, &transfer.destination], work).await
    }

    pub async fn copy(self, source: &Uri, transfer: &Transfer) -> Result<()> {
        let from = self.lower(source)?;
        let to = self.lower(&transfer.destination)?;
        let fail_if_exists = transfer.fail_if_exists;

        let work = export_call!(copier.call_copy(borrow_caller(), &from, &to, fail_if_exists));
        self.change(&[&transfer.destination], work).await
    }

    /// Makes a call that changes `uris`, and holds their locks meanwhile.
    pub async fn change(
        self,
        uris: &[&Uri],
        work: impl Work<Result<(), types::Error>>,
    ) -> Result<()> {
        let guard = self.lock(uris).await?;
        let context = self.holding(&guard).context(Some(Group::Write));
        let returned = self.run(context, work).await?.accepted()?;

        // A job that the guest left to the host guards its own trees.
        drop(guard);
        returned.finish().await
    }
}
