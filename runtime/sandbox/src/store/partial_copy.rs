//! A copy that leaves members out. A guest copies only whole trees, so the host makes each folder
//! that loses something, and has the guest copy the rest into it.

use alcove_core::resource::{Error, Operation, Result, Transfer, Uri};
use alcove_core::sync::Reservation;
use tokio::task::coop::consume_budget;

use super::call::SchemeCall;

/// What such a copy takes of its source.
#[derive(Default)]
pub(super) struct Parts {
    /// Each folder comes just before what is below it.
    pub steps: Vec<Step>,
    /// It pays for the names.
    pub reservation: Reservation,
}

/// What is done for one member of the source.
pub(super) struct Step {
    /// It is 1 for an entry of the source itself.
    depth: usize,
    name: String,
    pub action: Action,
}

pub(super) enum Action {
    CopyWhole,
    MakeFolder,
}

impl Step {
    /// Returns the step that copies a member whole.
    pub fn new(depth: usize, name: String) -> Self {
        Self {
            depth,
            name,
            action: Action::CopyWhole,
        }
    }
}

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
        // These are the folders that hold the member at hand, at each end.
        let mut folders = vec![(source.clone(), destination.clone())];

        for step in &parts.steps {
            // A quick call never yields by itself.
            consume_budget().await;
            folders.truncate(step.depth);
            let (from_folder, to_folder) = &folders[step.depth - 1];
            let from = from_folder.child(&step.name, shape);
            let to = to_folder.child(&step.name, shape);

            match step.action {
                Action::CopyWhole => {
                    let transfer = Transfer {
                        destination: to,
                        fail_if_exists: false,
                    };
                    let work = self.copy_work(&from, &transfer)?;
                    self.complete_write(work).await?;
                }
                Action::MakeFolder => {
                    self.make_folder(&to).await?;
                    folders.push((from, to));
                }
            }
        }
        Ok(())
    }

    async fn make_folder(self, uri: &Uri) -> Result<()> {
        self.complete_write(self.mkdir_work(uri)?).await
    }
}
