//! The guest's side of the sandbox: what a plugin is granted, and the imports that it calls.
//!
//! What a guest can reach is known at three stages, each with its type:
//!
//! - [`Allow`] is what a [`Plugin`]'s entry in the config grants.
//! - [`PluginGrants`] is the same once it has been checked. All of a provider's instances share it.
//! - [`Guest`] is the data of one instance's store, on which the imports are implemented.
//!
//! Each of the three holds a part of every capability, and every capability is written in terms of
//! the three. That is the one loop among this crate's modules, and it ends at this folder.

mod allow;
mod announcements;
mod capability;
mod context;
mod data;
mod deadline;
mod deferred;
mod grants;
mod imports;
mod incidents;
mod open_streams;
mod permission;
mod plugin;
mod tenant;

pub(crate) use self::announcements::{Announcement, Announcements};
pub use self::capability::Allow;
pub(crate) use self::capability::{FollowedResources, import_label, scan_home};
pub(crate) use self::context::{CallContext, ReadPurpose, Subject};
pub(crate) use self::data::Guest;
pub(crate) use self::deferred::Deferred;
pub(crate) use self::grants::PluginGrants;
pub(crate) use self::imports::linker;
pub(crate) use self::incidents::Incidents;
pub use self::incidents::{Incident, Remedy};
pub(crate) use self::open_streams::{Delivery, Sink, Source};
pub use self::permission::Permission;
pub use self::plugin::Plugin;
pub(crate) use self::plugin::Settings;
pub(crate) use self::tenant::Tenant;
