//! The vocabulary that every other module speaks.

mod budget;
mod caller;
mod change;
mod content;
mod error;
mod limits;
mod locks;
mod operation;
mod own_files;
mod scope;
mod secure_url;
mod store;
mod text;
mod turns;
mod uri;
mod write;

pub(crate) use budget::{Allowance, Budget, Charged, Lease};
pub(crate) use caller::{Caller, Identity};
pub use change::ChangeKind;
pub(crate) use change::{Change, Feed, Inbox};
pub(crate) use content::sort_entries;
pub use content::{Content, Entry, Kind, Metadata};
pub use error::{Error, ErrorKind, Result};
pub use limits::Limits;
pub(crate) use limits::{Size, Span};
pub(crate) use locks::{Locks, TreeGuard, TreeLocks};
pub(crate) use operation::{Group, Operation, Operations};
pub(crate) use own_files::{OwnFiles, real_path};
pub(crate) use scope::{Filter, Scope};
pub(crate) use secure_url::secure_url;
pub(crate) use store::{Call, Description, Shape, Store, blocking};
pub(crate) use text::{keep_owner, printable, read_secret, read_text, replace_file, shortened};
pub(crate) use turns::{Priority, Turn, Turns};
pub(crate) use uri::Uri;
pub(crate) use write::Condition;
pub use write::{Write, WriteMode};
