//! The traits that a provider implements, one for each operation.

use crate::{
    Caller, Change, Condition, Content, Description, Entry, Metadata, Operation, Progress, Result,
    Scope, Uri,
};

/// Serves `resourceRead`, the one operation that every provider must have.
pub trait Read {
    /// Returns the complete content. Fail as "not found" for a directory, as for a missing file.
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content>;
}

/// Serves `resourceList`.
pub trait List {
    /// Returns the entries of one directory, in any order.
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>>;
}

/// Serves `resourceResolve`.
///
/// Without it the host cannot honour `ifMatch` or `createOnly`, and refuses a write that has them.
pub trait Resolve {
    /// Returns the metadata of the resource at `uri`. Fail as "not found" if there is none.
    fn resolve(&mut self, caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata>;
}

/// Serves `resourceWrite`.
pub trait Write {
    /// Stores the complete content if `condition` holds. [`Condition::check`] gives the error for
    /// one that does not.
    ///
    /// The host turns an append or a splice into a read followed by such a write.
    fn write(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()>;
}

/// Serves `resourceDelete`.
pub trait Delete {
    /// Removes a file or a directory. Fail as "denied" for a directory that is not empty, unless
    /// `recursive` is set.
    fn delete(&mut self, caller: &Caller, uri: &Uri, recursive: bool) -> Result<()>;
}

/// Serves `resourceMkdir`.
pub trait Mkdir {
    /// Creates a directory and any missing parents. It is no error if the directory exists.
    fn mkdir(&mut self, caller: &Caller, uri: &Uri) -> Result<()>;
}

/// Serves `resourceMove`.
pub trait MoveTo {
    /// Renames a file or a tree within the scheme.
    ///
    /// With `fail_if_exists`, fail as "exists" if something is at `destination`.
    fn move_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
}

/// Serves `resourceCopy`.
pub trait CopyTo {
    /// Copies a file, or merges a tree into the destination, within the scheme.
    ///
    /// With `fail_if_exists`, fail as "exists" if something is at `destination`.
    fn copy_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
}

/// Supplies what clients are told about a scheme at the handshake.
pub trait Describe {
    /// Describes `scheme`. The host calls this once for each scheme, when it loads the plugin.
    fn describe(&mut self, scheme: &str) -> Description;
}

/// Opens part of a scheme to people who lack its grant.
pub trait Authorize {
    /// Returns true to allow a read that the grants would refuse. The host never calls this for a
    /// write.
    fn authorize(&mut self, reader: &Caller, uri: &Uri, operation: Operation) -> bool;
}

/// Serves `createResourceWatch`. The host keeps each watch's state, applies its globs and batches
/// its changes.
///
/// A provider that [announces](crate::announce) every change, and whose readers may all see the
/// same, needs only `impl Watch for MyProvider {}`.
pub trait Watch {
    /// Opens a watch if there is no cursor, and otherwise looks for changes since the cursor. The
    /// [`poll`](crate::poll) module can do this by comparing listings.
    ///
    /// An announcement in the scope brings the next poll forward. The default reports no change and
    /// asks for no further poll.
    fn poll(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        Ok(Progress::default())
    }

    /// Returns those of the announced changes that this reader may see. The default keeps them all.
    fn narrow(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        Ok(changes)
    }
}
