//! The traits that each released type implements.

use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use alcove_guest::files::{Home, InTeam, Info, Object};
use alcove_guest::http::{Request, Response};
use alcove_guest::poll::Listing;
use alcove_guest::records::{Edit, Records, Save};
use alcove_guest::{
    Authorize, Caller, Change, ChangeKind, Condition, Content, CopyTo, Delete, Describe,
    Description, Entry, Error, ErrorKind, Kind, Level, List, Metadata, Mkdir, MoveTo, Operation,
    Progress, Read, Resolve, Scope, Uri, Watch, Write,
};

use crate::records::Task;

/// Compiles only if the type meets the bounds.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: ?Sized + $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// The auto traits, which every released type has.
trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

implements!(Caller<'static>: AutoTraits);
implements!(Change: AutoTraits + Clone + Debug + Eq);
implements!(ChangeKind: AutoTraits + Copy + Debug + Eq);
implements!(Condition: AutoTraits + Clone + Debug + Eq);
implements!(Content: AutoTraits + Clone + Debug + Eq);
implements!(Content: From<Vec<u8>> + From<String> + for<'a> From<&'a str>);
implements!(Description: AutoTraits + Clone + Debug);
implements!(Entry: AutoTraits + Clone + Debug + Eq + From<Info>);
implements!(Error: AutoTraits + Clone + Debug + Display + Eq + StdError + From<io::Error>);
implements!(ErrorKind: AutoTraits + Copy + Debug + Eq);
implements!(Kind: AutoTraits + Copy + Debug + Eq + Hash);
implements!(Level: AutoTraits + Copy + Debug + Eq);
implements!(Metadata: AutoTraits + Clone + Debug + Eq + From<Info>);
implements!(Operation: AutoTraits + Copy + Debug + Eq);
implements!(Progress: AutoTraits + Clone + Debug + Default + Eq);
implements!(Scope: AutoTraits + Clone + Debug + Eq);
implements!(Uri: AutoTraits + Clone + Debug + Display + Hash + Ord + FromStr<Err = Error>);

implements!(Home: AutoTraits + Clone + Debug + From<InTeam>);
implements!(InTeam: AutoTraits + Clone + Debug + Deref<Target = Home>);
implements!(Info: AutoTraits + Clone + Debug);
implements!(Object: AutoTraits + Clone + Debug);

implements!(Request: AutoTraits + Clone + Debug);
implements!(Response: AutoTraits + Clone + Debug);

implements!(Listing: AutoTraits);

implements!(Edit: AutoTraits + Clone + Debug);
implements!(Save<'static, Task>: AutoTraits);
implements!(Records<Task>: AutoTraits + Default);
implements!(Records<Task>: Read + List + Resolve + Write + Delete + Describe + Authorize + Watch);

// Each operation can be a trait object.
implements!(dyn Read: Read);
implements!(dyn List: List);
implements!(dyn Resolve: Resolve);
implements!(dyn Write: Write);
implements!(dyn Delete: Delete);
implements!(dyn Mkdir: Mkdir);
implements!(dyn MoveTo: MoveTo);
implements!(dyn CopyTo: CopyTo);
implements!(dyn Describe: Describe);
implements!(dyn Authorize: Authorize);
implements!(dyn Watch: Watch);
