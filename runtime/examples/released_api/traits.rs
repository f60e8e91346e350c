//! The traits that each released type implements. Compiling this is the check.

use std::error::Error as StdError;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::panic::{RefUnwindSafe, UnwindSafe};

use alcove::{
    Builder, ChangeKind, Changed, Content, Entry, Error, ErrorKind, Files, Host, Kind, Limits,
    Metadata, Plugin, Session, Watch, Write, WriteMode,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Compiles only if the type meets the bounds.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// The auto traits that every released type has.
trait ThreadSafe: Send + Sync + Unpin + 'static {}

impl<T: Send + Sync + Unpin + 'static> ThreadSafe for T {}

/// All the auto traits, which a type has if it holds no lock and no trait object.
trait PlainData: ThreadSafe + UnwindSafe + RefUnwindSafe {}

impl<T: ThreadSafe + UnwindSafe + RefUnwindSafe> PlainData for T {}

implements!(Builder: ThreadSafe + Default);
implements!(Host: ThreadSafe + Clone);
implements!(Session: ThreadSafe + Clone);
implements!(Watch: ThreadSafe);

implements!(ChangeKind: PlainData + Copy + Debug + Eq + Serialize + DeserializeOwned);
implements!(Changed: PlainData + Clone + Debug + Eq + DeserializeOwned);
implements!(Content: PlainData + Clone + Debug);
implements!(Entry: PlainData + Clone + Debug + Eq);
implements!(Error: PlainData + Clone + Debug + Display + StdError);
implements!(ErrorKind: PlainData + Copy + Debug + Eq + Hash);
implements!(Files: PlainData + Clone + Debug + Default);
implements!(Kind: PlainData + Copy + Debug + Eq);
implements!(Limits: PlainData + Clone + Debug + Default + DeserializeOwned);
implements!(Metadata: PlainData + Clone + Debug);
implements!(Plugin: PlainData + Clone + Debug + DeserializeOwned);
implements!(Write: PlainData + Clone + Debug + Default);
implements!(WriteMode: PlainData + Copy + Debug + Default + Eq);

#[cfg(feature = "files-bridge")]
mod bridge {
    use alcove::bridge::{
        Bucket, Crypt, DirStore, Held, Homes, Storage, StoreSecret, TeamFolder, Teams,
    };

    use super::*;

    implements!(Bucket: ThreadSafe);
    implements!(Crypt: ThreadSafe);
    implements!(Held: ThreadSafe + Clone);
    implements!(Homes: ThreadSafe + Clone);
    implements!(Storage: ThreadSafe + Clone + From<DirStore> + From<Bucket> + From<Crypt>);
    implements!(Box<dyn Teams>: ThreadSafe);

    implements!(DirStore: PlainData + Clone);
    implements!(StoreSecret: PlainData + Clone + Serialize + DeserializeOwned);
    implements!(TeamFolder: PlainData + Clone + Debug);
}
