//! `files` and `file-streams` in a build without the bridge. They are linked, and always refuse.

use alcove_core::resource::{Error, Result, Scan, Uri};
use alcove_storage::access::Table;
use wasmtime::component::Resource;

use crate::abi::provider::file_streams;
use crate::abi::provider::files::{self, Info, Object, Place};
use crate::abi::streams::{Attributes, Details, Opened, Page, Range, Sink, Space, Upload};
use crate::abi::types::{Condition, Kind};
use crate::guest::data::Guest;
use crate::guest::{CallContext, PluginGrants};
use crate::services::Services;

/// Without the bridge, no files are kept for anybody.
pub(crate) async fn has_home(_: &Services, _: Table, _: &str) -> Result<bool> {
    Ok(false)
}

pub(crate) async fn scan_home(
    _: &PluginGrants,
    _: &CallContext,
    _: &Uri,
    _: Scan,
) -> Result<usize> {
    Err(no_bridge())
}

/// Defines functions that refuse. Each takes a place and a path, and then the arguments listed.
macro_rules! refuse {
    ($($name:ident($($argument:ty),*) -> $output:ty;)*) => {$(
        async fn $name(&mut self, _: Place, _: String, $(_: $argument),*) -> Result<$output> {
            Err(no_bridge())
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
        defer_mkdir() -> ();
        defer_rename(String, bool) -> ();
        defer_copy(String, bool) -> ();
        defer_watch() -> ();
        index_get() -> Object;
        index_put(Vec<u8>, Condition) -> String;
        index_list() -> Vec<Info>;
        index_delete(Condition) -> ();
    }
}

impl file_streams::Host for Guest {
    refuse! {
        open(Range) -> Opened;
        create(Upload) -> Resource<Sink>;
        stat() -> (Kind, Details);
        list_page(Option<String>, u32) -> Page;
        set_attributes(Attributes) -> ();
        put(Vec<u8>, Condition) -> String;
        begin_put(Upload) -> Resource<Sink>;
        read_version(String) -> Object;
        open_version(String, Range) -> Opened;
    }

    async fn get_space(&mut self, _: Place) -> Result<Space> {
        Err(no_bridge())
    }
}

fn no_bridge() -> Error {
    Error::denied("this Alcove was built without the files-bridge feature")
}
