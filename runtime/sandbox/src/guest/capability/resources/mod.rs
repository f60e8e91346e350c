//! The resources of other schemes, which a guest reaches as its caller through the import
//! `resources`.
//!
//! The plugin's grant travels with the caller, as one more rule that cuts their access down. So the
//! gate and the stores judge links and trees by it, as they do by a token.

mod calls;
mod entry;
mod followed;

use std::path::Path;
use std::sync::Arc;

use alcove_core::access::Narrowing;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::FairSemaphore;
use wasmtime::component::{HasSelf, Linker};

pub(super) use self::entry::ResourceEntry;
use self::entry::{RESOURCE, RESOURCE_WRITE, Root, narrowing_of};
pub(crate) use self::followed::FollowedResources;
use super::{Allow, Capability, Imports, PerPlugin, Sharing, list_line};
use crate::abi;
use crate::guest::data::Guest;
use crate::guest::permission::{Permission, Word};
use crate::guest::plugin::Plugin;
use crate::limits::ProviderLimits;
use crate::services::Services;

/// The most resources that a plugin may be watching for one person. Each watch of a provider can
/// open several on the next, so a stack would otherwise multiply them.
const MAX_FOLLOWED_PER_PERSON: usize = 1024;

impl Plugin {
    /// Lets it read `uri` and all below it, as far as its caller may. A bare scheme such as `home:`
    /// stands for all of that scheme.
    pub fn allow_resource(mut self, uri: impl Into<String>) -> Self {
        self.0.allow.resources.push(ResourceEntry {
            uri: uri.into(),
            write: false,
        });
        self
    }
}

impl Allow {
    /// Returns the URIs of the other resources that it grants. A bare scheme ends in its colon.
    pub fn resource_uris(&self) -> impl Iterator<Item = &str> {
        self.resources.iter().map(|entry| entry.uri.as_str())
    }
}

/// What all the instances of a plugin share of other resources.
pub(crate) struct ResourceGrant {
    /// It is `None` if no resource is granted.
    narrowing: Option<Arc<Narrowing>>,
    followed: FairSemaphore,
}

impl PerPlugin for ResourceGrant {
    fn load(allow: &Allow, _: &ProviderLimits, _: &Services) -> Result<Self> {
        Ok(Self {
            narrowing: narrowing_of(&allow.resources)?,
            followed: FairSemaphore::new(usize::MAX).per_person(MAX_FOLLOWED_PER_PERSON),
        })
    }
}

impl ResourceGrant {
    pub fn is_empty(&self) -> bool {
        self.narrowing.is_none()
    }
}

pub(super) struct Resources;

impl Capability for Resources {
    fn imports(&self) -> Imports {
        Imports {
            prefix: "alcove:provider/resources@",
            label: "resources",
        }
    }

    fn link(&self, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
        abi::provider::resources::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)
    }

    fn words(&self) -> &'static [Word] {
        &[RESOURCE, RESOURCE_WRITE]
    }

    fn parse_argument(&self, argument: &str) -> Result<String> {
        Ok(Root::parse(argument)?.to_string())
    }

    /// The error does not quote the value, as none about a plugin's config does.
    fn argument_from_config(&self, value: &str) -> Result<String> {
        self.parse_argument(value).map_err(|_| {
            Error::invalid("it is not a URI such as home:///archives, with no query or glob")
        })
    }

    fn permissions(&self, allow: &Allow) -> Vec<Permission> {
        let entries = allow.resources.iter();
        entries.filter_map(ResourceEntry::permission).collect()
    }

    /// A grant covers all that is below it, and one to write covers reading.
    fn covers(&self, allow: &Allow, permission: &Permission) -> bool {
        match narrowing_of(&allow.resources) {
            Ok(Some(narrowing)) => ResourceEntry::granting(permission).is_within(narrowing),
            _ => false,
        }
    }

    fn line_granting(&self, allow: &Allow, permission: &Permission) -> String {
        let mut entries = allow.resources.clone();
        entries.push(ResourceEntry::granting(permission));
        list_line("resources", &entries)
    }

    /// The host of `provider check` serves nothing but scratch data, so any URI can be granted.
    fn add_stand_in(&self, allow: &mut Allow, permission: &Permission, _: &Path) -> Result<()> {
        allow.resources.push(ResourceEntry::granting(permission));
        Ok(())
    }

    fn sharing(&self, _: &Allow) -> Sharing {
        Sharing::AsCaller
    }

    fn acts_as_caller(&self, allow: &Allow) -> bool {
        !allow.resources.is_empty()
    }
}
