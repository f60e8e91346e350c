//! The import `files` in a build without the bridge. It is still linked, and always refuses.

use alcove_core::resource::{Error, Result};
use alcove_storage::access::Table;

use crate::abi::provider::files::{self, Info, Object, Place};
use crate::abi::types::Condition;
use crate::guest::data::Guest;
use crate::services::Services;

/// Without the bridge, no files are kept for anybody.
pub(crate) async fn has_home(_: &Services, _: Table, _: &str) -> Result<bool> {
    Ok(false)
}

/// Defines functions that refuse. Each takes a place and a path, and then the arguments listed.
macro_rules! refuse {
    ($($name:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        async fn $name(&mut self, _: Place, _: String, $(_: $argument),*) -> Result<$output> {
            Err(Error::denied("this Alcove was built without the files-bridge feature"))
        }
    )*};
}

impl files::Host for Guest {
    refuse! {
        read() -> Object;
        stat() -> Info;
        list(bool) -> Vec<Info>;
        write(Vec<u8>, Condition) -> String;
        delete(Condition, bool) -> ();
        mkdir() -> ();
        rename(String, bool) -> ();
        copy(String, bool) -> ();
        defer_delete() -> ();
        defer_rename(String, bool) -> ();
        defer_copy(String, bool) -> ();
        defer_watch() -> ();
        index_get() -> Object;
        index_put(Vec<u8>, Condition) -> String;
        index_list() -> Vec<Info>;
        index_delete(Condition) -> ();
    }
}
