//! Directories of the host, which are mounted in the guest's WASI filesystem.

mod cached;
mod filesystem;
mod listing;
mod mount;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use alcove_core::fs::{OwnFiles, real_path};
use alcove_core::resource::{Error, Result};
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;

pub(super) use self::mount::Mount;
pub(super) use self::source::open_file;
use super::{Allow, Capability, Imports, quoted};
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;
use crate::guest::permission::{Permission, Word};
use crate::guest::plugin::Plugin;
use crate::services::Services;

/// `dir:PATH` asks for a directory to read, at that path in the guest.
const DIR: Word = Word::with_argument("dir").of_files();

/// `dir-write:PATH` asks for one to read and write.
const DIR_WRITE: Word = Word::with_argument("dir-write").of_files();

/// The interface, at the version that `wasmtime-wasi` links. Tests fail when that moves on.
const FILESYSTEM_TYPES: &str = "wasi:filesystem/types@0.2.12";

/// What advice has in the place of a directory of the host, which only the operator can choose. A
/// real path would be pasted as it is, and would hand the plugin whatever happens to be there.
const HOST_PLACEHOLDER: &str = "YOUR_DIRECTORY";

/// What advice has in the place of the guest's path, for a plugin that does not ask for one.
const GUEST_PLACEHOLDER: &str = "PATH_IN_THE_GUEST";

impl Plugin {
    /// Mounts a directory read-only at the path `guest`.
    pub fn allow_dir(mut self, host: impl Into<PathBuf>, guest: impl Into<String>) -> Self {
        self.0.allow.dirs.push(Mount {
            host: host.into(),
            guest: guest.into(),
            write: false,
            local_device: None,
        });
        self
    }
}

impl Permission {
    /// Returns the path in the guest, if this is about a directory.
    pub fn mount_path(&self) -> Option<&str> {
        Dirs.words().contains(&self.word).then_some(&self.argument)
    }

    /// Whether `granted` is all or a part of what this asks for.
    pub fn includes(&self, granted: &Self) -> bool {
        let is_below = |path| Path::new(&granted.argument).starts_with(path);
        self == granted || (self.word == granted.word && self.mount_path().is_some_and(is_below))
    }
}

impl Allow {
    /// Mounts `host` at `guest`, writable if one of `asks` wants that. Returns the line of config
    /// that grants this mount alone, or `None` if it was there already.
    pub fn add_mount(
        &mut self,
        asks: &[Permission],
        guest: &str,
        host: &Path,
    ) -> Result<Option<String>> {
        if let Some(present) = self.dirs.iter().find(|mount| mount.guest == guest) {
            if real_path(&present.host) == host {
                return Ok(None);
            }
            return Err(Error::invalid(format!(
                "it has a directory at {guest} already: change that in the config"
            )));
        }
        let writable = Permission::new(DIR_WRITE, guest);
        let mut mount = mount_granting(&writable, host);
        mount.write = asks.iter().any(|ask| ask.includes(&writable));

        let line = format!("dirs = [{}]", inline_table(&mount));
        self.dirs.push(mount);
        Ok(Some(line))
    }
}

pub(super) struct Dirs;

impl Capability for Dirs {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "wasi:filesystem/",
            label: "dirs",
        }
    }

    /// Replaces those of WASI's own functions that are not safe, quick or helpful enough as they are.
    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        linker.allow_shadowing(true);

        let mut types = linker.instance(FILESYSTEM_TYPES)?;
        listing::link(&mut types)?;
        filesystem::link(&mut types)?;
        cached::link(&mut types)?;
        preopens::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;

        linker.allow_shadowing(false);
        Ok(())
    }

    fn configure_wasi(&self, grants: &PluginGrants, wasi: &mut WasiCtxBuilder) -> Result<()> {
        for mount in &grants.allow.dirs {
            mount.preopen(wasi)?;
        }
        Ok(())
    }

    fn words(&self) -> &'static [Word] {
        &[DIR, DIR_WRITE]
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let mut permissions = Vec::new();
        for mount in &allow.dirs {
            let word = if mount.write { DIR_WRITE } else { DIR };
            permissions.push(Permission::new(word, &mount.guest));
        }
        permissions
    }

    /// A mount that can be written covers a request to read it too. So does one below the path that
    /// is asked for, by which an operator grants no more than the plugin needs.
    fn covers(&self, allow: &Allow, permission: &Permission) -> bool {
        let only_reads = permission.word == DIR;
        let is_there = |mount: &Mount| Path::new(&mount.guest).starts_with(&permission.argument);
        let covers = |mount: &Mount| is_there(mount) && (mount.write || only_reads);
        allow.dirs.iter().any(covers)
    }

    fn line_granting(&self, allow: &Allow, permission: &Permission) -> String {
        let wanted = mount_granting(permission, Path::new(HOST_PLACEHOLDER));

        let mut mounts = allow.dirs.clone();
        match mounts.iter_mut().find(|mount| mount.guest == wanted.guest) {
            Some(mount) => mount.write |= wanted.write,
            None => mounts.push(wanted),
        }

        let tables: Vec<_> = mounts.iter().map(inline_table).collect();
        format!("dirs = [{}]", tables.join(", "))
    }

    fn needs_operator_value(&self) -> bool {
        true
    }

    fn lend_for_trial(&self, allow: &Allow, trial: &mut Allow) {
        trial.dirs = allow.dirs.clone();
        for mount in &mut trial.dirs {
            mount.write = false;
        }
    }

    fn add_stand_in(
        &self,
        allow: &mut Allow,
        permission: &Permission,
        scratch: &Path,
    ) -> Result<()> {
        fs::create_dir(scratch).map_err(Error::at(scratch))?;
        allow.dirs.push(mount_granting(permission, scratch));
        Ok(())
    }

    fn paths_mut<'a>(&self, allow: &'a mut Allow) -> Vec<&'a mut PathBuf> {
        allow.dirs.iter_mut().map(|mount| &mut mount.host).collect()
    }

    fn exposed_file(&self, allow: &Allow, own_files: &OwnFiles) -> Option<PathBuf> {
        let mut mounts = allow.dirs.iter();
        mounts.find_map(|mount| mount.overlap_with(own_files).ok()?)
    }

    fn canonicalize(&self, allow: &mut Allow, services: &Services) -> Result<()> {
        for mount in &mut allow.dirs {
            mount.canonicalize(&services.own_files.load())?;
        }
        Ok(())
    }
}

/// Returns the mount of the directory `host` that grants `permission`.
fn mount_granting(permission: &Permission, host: &Path) -> Mount {
    Mount {
        host: host.to_owned(),
        guest: permission.argument.clone(),
        write: permission.word == DIR_WRITE,
        local_device: None,
    }
}

/// Returns `mount` as it is written in the config.
fn inline_table(mount: &Mount) -> String {
    let host = quoted(&mount.host.to_string_lossy());
    let guest = quoted(&mount.guest);
    let write = mount.write;
    format!("{{ host = {host}, guest = {guest}, write = {write} }}")
}

/// Logs how to grant a guest that looks for its mounts those that it asks for.
fn log_lack_of_mounts(grants: &PluginGrants) {
    let mut wanted = grants.asks();
    wanted.retain(|ask| Dirs.words().contains(&ask.word));

    for permission in &wanted {
        grants.deny(permission);
    }
    if wanted.is_empty() {
        let any_mount = Permission::new(DIR, GUEST_PLACEHOLDER);
        let denial = "it looked for a directory, and neither asks for one nor is granted one";
        grants.log_denial(denial, &any_mount.config_line());
    }
}

impl preopens::Host for Guest {
    /// Returns WASI's list of mounts. If that is empty, the log says how to grant one.
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Resource<Descriptor>, String)>> {
        // Some languages look at start-up, whether or not they will open a file.
        let is_starting = self.context.is_none();
        if self.grants.allow.dirs.is_empty() && !is_starting {
            log_lack_of_mounts(&self.grants);
        }
        preopens::Host::get_directories(&mut self.filesystem())
    }
}
