//! `wasi:http`, to the granted origins alone. The host adds the credential to each request, so the
//! guest never has it.

mod address;
mod entry;
mod fetch;
mod grant;
mod outbound;
mod request;

use std::path::PathBuf;

use alcove_core::fs::OwnFiles;
use alcove_core::resource::Result;
use wasmtime::component::Linker;

pub(super) use self::entry::HttpEntry;
use self::entry::{HTTP, line_with, parse_origin};
pub(super) use self::fetch::fetch;
pub(super) use self::grant::HttpGrant;
pub(super) use self::outbound::HttpState;
use super::{Allow, Capability, Imports};
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;
use crate::guest::permission::{Permission, Word};
use crate::guest::plugin::Plugin;

impl Plugin {
    /// Grants it requests to an origin such as `https://api.example.com`.
    pub fn allow_http(mut self, origin: impl Into<String>) -> Self {
        self.0.allow.http.push(HttpEntry::new(origin));
        self
    }
}

pub(super) struct Http;

impl Capability for Http {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "wasi:http/",
            label: "http",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
    }

    fn words(&self) -> &'static [Word] {
        &[HTTP]
    }

    fn parse_argument(&self, argument: &str) -> Result<String> {
        parse_origin(argument)
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let entries = allow.http.iter();
        entries
            .filter_map(|entry| parse_origin(&entry.origin).ok())
            .map(|origin| Permission::new(HTTP, origin))
            .collect()
    }

    fn line_granting(&self, allow: &Allow, permission: &Permission) -> String {
        line_with(&allow.http, HttpEntry::new(&permission.argument))
    }

    fn paths_mut<'a>(&self, allow: &'a mut Allow) -> Vec<&'a mut PathBuf> {
        let entries = allow.http.iter_mut();
        entries.flat_map(|entry| &mut entry.bearer_file).collect()
    }

    fn add_own_files(&self, allow: &Allow, own_files: &mut OwnFiles) {
        for entry in &allow.http {
            if let Some(file) = &entry.bearer_file {
                own_files.add(file);
            }
        }
    }

    fn reread_secrets(&self, grants: &PluginGrants) -> Result<()> {
        grants.states.http.reread_secrets()
    }
}
