//! The `files` import in a build without the bridge: still linked, and always refused.

use crate::Services;
use crate::abi::files::{self, Info, Object, Place};
use crate::abi::types::{Condition, Error};
use crate::guest::Guest;
use alcove_core::resource::Result;
use alcove_storage::access::Table;

pub(super) async fn has_home(_: &Services, _: Table, _: &str) -> Result<bool> {
    Ok(false)
}

macro_rules! refuse {
    ($($name:ident($($argument:ty),*) -> $answer:ty;)*) => {$(
        async fn $name(&mut self, _: Place, _: String, $(_: $argument),*) -> Result<$answer, Error> {
            Err(Error::Denied("this Alcove was built without the files-bridge feature".to_owned()))
        }
    )*};
}

impl files::Host for Guest {
    refuse! {
        read() -> Object;
        stat() -> Info;
        write(Vec<u8>, Condition) -> String;
        delete(Condition, bool) -> ();
        mkdir() -> ();
        rename(String, bool) -> ();
        copy(String, bool) -> ();
        defer_delete() -> ();
        defer_rename(String, bool) -> ();
        defer_copy(String, bool) -> ();
        defer_watch() -> ();
        list(bool) -> Vec<Info>;
        index_get() -> Object;
        index_put(Vec<u8>, Condition) -> String;
        index_list() -> Vec<Info>;
        index_delete(Condition) -> ();
    }
}
