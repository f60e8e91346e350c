//! A copy that leaves members out. A guest copies only whole trees, so the host makes each folder
//! that loses something, and has the guest copy the rest into it.

use alcove_core::resource::{Error, Group, Operation, Result, Transfer, Uri};

use super::call::SchemeCall;
use super::trees::{Parts, Share};

impl SchemeCall<'_> {
    /// Copies `parts` of the folder `source`. The caller holds the locks of both ends.
    pub async fn copy_parts(self, source: &Uri, transfer: &Transfer, parts: &Parts) -> Result<()> {
        let destination = &transfer.destination;
        if !self.has(Operation::Mkdir) || !self.has(Operation::Resolve) {
            return Err(self.refusal(Operation::Copy, source));
        }

        // A mkdir takes what a copy would refuse.
        if source.overlaps(destination) {
            return Err(Error::invalid(format!(
                "{source} cannot go onto or into itself, or onto a folder above it"
            )));
        }
        if let Some(parent) = destination.parent() {
            self.resolve_target(&parent).await?;
        }
        if transfer.fail_if_exists
            && Error::optional(self.resolve_target(destination).await)?.is_some()
        {
            return Err(Error::exists(format!("{destination} already exists")));
        }

        self.make_folder(destination).await?;
        let copied = self.copy_entries(source, destination, parts).await;
        copied.map_err(|error| error.after_partial_change("only a part was copied"))
    }

    async fn copy_entries(self, source: &Uri, destination: &Uri, parts: &Parts) -> Result<()> {
        let shape = self.scheme.description().shape;
        for (name, share) in &parts.entries {
            // A quick call never yields by itself.
            tokio::task::coop::consume_budget().await;
            let from = source.child(name, shape);
            let to = destination.child(name, shape);
            match share {
                Share::Nothing => {}
                Share::Whole => {
                    let transfer = Transfer {
                        destination: to,
                        fail_if_exists: false,
                    };
                    let work = self.copy_work(&from, &transfer)?;
                    self.complete(Group::Write, work).await?;
                }
                Share::Parts(parts) => {
                    self.make_folder(&to).await?;
                    Box::pin(self.copy_entries(&from, &to, parts)).await?;
                }
            }
        }
        Ok(())
    }

    async fn make_folder(self, uri: &Uri) -> Result<()> {
        self.complete(Group::Write, self.mkdir_work(uri)?).await
    }
}
