//! A trait an operation.

use crate::{
    Caller, Change, Condition, Content, Description, Entry, Metadata, Operation, Progress, Result,
    Scope, Uri,
};

/// `resourceRead`: the one operation that every provider has.
pub trait Read {
    /// The whole content. A directory, like a missing file, is "not found".
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content>;
}

/// `resourceList`
pub trait List {
    /// The entries of one directory, in any order.
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>>;
}

/// `resourceResolve`. Without it the host cannot honour `ifMatch` or `createOnly`, and refuses them.
pub trait Resolve {
    /// What `uri` is.
    fn resolve(&mut self, caller: &Caller, uri: &Uri, follow_links: bool) -> Result<Metadata>;
}

/// `resourceWrite`
pub trait Write {
    /// Stores the whole content if `condition` holds. The host turns an append or a splice into
    /// a read and such a write.
    fn write(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()>;
}

/// `resourceDelete`
pub trait Delete {
    /// Removes a file or an empty directory. Any other directory is "denied" unless `recursive`.
    fn delete(&mut self, caller: &Caller, uri: &Uri, recursive: bool) -> Result<()>;
}

/// `resourceMkdir`
pub trait Mkdir {
    /// Makes a directory and the parents that it needs. One that is there already is no error.
    fn mkdir(&mut self, caller: &Caller, uri: &Uri) -> Result<()>;
}

/// `resourceMove`
pub trait MoveTo {
    /// Renames a file or a tree within the scheme.
    fn move_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
}

/// `resourceCopy`
pub trait CopyTo {
    /// Copies a file, or merges a tree into the destination, within the scheme.
    fn copy_to(
        &mut self,
        caller: &Caller,
        source: &Uri,
        destination: &Uri,
        fail_if_exists: bool,
    ) -> Result<()>;
}

/// What clients are told at the handshake.
pub trait Describe {
    /// Asked once for each scheme, when the plugin is loaded.
    fn describe(&mut self, scheme: &str) -> Description;
}

/// Opens part of a scheme to people who lack its grant.
pub trait Authorize {
    /// True lets a read through that the grants would refuse. It is never asked of a write.
    fn authorize(&mut self, reader: &Caller, uri: &Uri, operation: Operation) -> bool;
}

/// `createResourceWatch`. The host keeps each watch's state, and does the globs and the batches.
///
/// A provider that [announces](crate::announce) every change, and whose readers may all see the
/// same, needs only `impl Watch for MyProvider {}`.
pub trait Watch {
    /// Opens a watch (no cursor), or looks for changes since the cursor; see [`poll`](crate::poll).
    /// An announcement in the scope brings the next poll forward.
    fn poll(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        Ok(Progress::default())
    }

    /// Keeps those of the announced changes that this reader may see. By default, all.
    fn narrow(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        Ok(changes)
    }
}
