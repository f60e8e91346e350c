//! Which changes the console offers at a resource, so that it draws no button that cannot work.

use alcove_core::resource::{Caller, Operation, Uri};

use crate::host::Host;

impl Host {
    /// Returns the changes that the scheme has, and that the caller's rules and teams allow at
    /// `uri`. No store is asked, so this tells nothing of what exists, and a change may still fail.
    pub(crate) async fn allowed_changes(&self, caller: &Caller, uri: &Uri) -> Vec<Operation> {
        let Some(scheme) = self.inner.router.scheme(uri.scheme()) else {
            return Vec::new();
        };
        let description = scheme.store.description();
        let access = caller.access().with_shape(description.shape);

        let mut changes = Vec::new();
        for operation in description.operations.iter() {
            if operation.changes()
                && access.allows(operation, uri)
                && self.ask_team(caller, operation, uri).await.is_ok()
            {
                changes.push(operation);
            }
        }
        changes
    }
}
