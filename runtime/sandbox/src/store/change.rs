//! The verbs that change a tree, each of which is one call of the guest.
//!
//! Where a tree is judged first, its locks are held until the change is whole. A job that the guest
//! leaves to the host guards its own trees, but only from the moment that it begins.

use alcove_core::resource::{Confinement, Group, Operation, Result, Transfer, Uri};

use super::call::SchemeCall;
use super::trees::Share;
use crate::abi::{borrow_caller, types};
use crate::pool::{Work, export_call};

impl SchemeCall<'_> {
    pub async fn delete(self, uri: &Uri, recursive: bool) -> Result<()> {
        let target = self.lower(uri)?;
        let work = export_call!(deleter.call_delete(borrow_caller(), &target, recursive));
        if !recursive || !self.must_judge_members(uri) {
            return self.change(&[uri], work).await;
        }

        let guard = self.lock(&[uri]).await?;
        let locked = self.holding(&guard);
        Box::pin(locked.judge_delete(uri)).await?;
        locked.complete_write(work).await
    }

    pub async fn mkdir(self, uri: &Uri) -> Result<()> {
        let work = self.mkdir_work(uri)?;
        if self.scheme.description().confinement == Confinement::ByStore {
            return self.complete_write(work).await;
        }
        // A hidden folder must not appear in a tree that has been judged and is about to change.
        self.change(&[uri], work).await
    }

    pub fn mkdir_work(self, uri: &Uri) -> Result<impl Work<Result<(), types::Error>> + use<>> {
        let target = self.lower(uri)?;
        Ok(export_call!(
            directory_maker.call_mkdir(borrow_caller(), &target)
        ))
    }

    pub async fn rename(self, source: &Uri, transfer: &Transfer) -> Result<()> {
        let from = self.lower(source)?;
        let to = self.lower(&transfer.destination)?;
        let fail_if_exists = transfer.fail_if_exists;

        let work = export_call!(mover.call_rename(borrow_caller(), &from, &to, fail_if_exists));
        let ends = [source, &transfer.destination];
        if !ends.iter().any(|end| self.must_judge_members(end)) {
            return self.change(&ends, work).await;
        }

        let guard = self.lock(&ends).await?;
        let locked = self.holding(&guard);
        Box::pin(locked.judge_transfer(Operation::Move, source, transfer)).await?;
        locked.complete_write(work).await
    }

    pub async fn copy(self, source: &Uri, transfer: &Transfer) -> Result<()> {
        let work = self.copy_work(source, transfer)?;
        let ends = [source, &transfer.destination];
        if !ends.iter().any(|end| self.must_judge_members(end)) {
            return self.change(&[&transfer.destination], work).await;
        }

        let guard = self.lock(&ends).await?;
        let locked = self.holding(&guard);
        match Box::pin(locked.judge_transfer(Operation::Copy, source, transfer)).await? {
            Share::Whole => locked.complete_write(work).await,
            Share::Parts(parts) => Box::pin(locked.copy_parts(source, transfer, &parts)).await,
        }
    }

    pub fn copy_work(
        self,
        source: &Uri,
        transfer: &Transfer,
    ) -> Result<impl Work<Result<(), types::Error>> + use<>> {
        let from = self.lower(source)?;
        let to = self.lower(&transfer.destination)?;
        let fail_if_exists = transfer.fail_if_exists;
        Ok(export_call!(copier.call_copy(
            borrow_caller(),
            &from,
            &to,
            fail_if_exists
        )))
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
