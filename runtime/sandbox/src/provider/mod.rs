//! A plugin in service: loading it, and replacing its build while it serves.

mod build;
mod config_schema;
mod load;
mod manifest;
mod schema;
mod scheme_info;
mod scheme_names;
mod status;

pub use self::config_schema::{ConfigKey, ConfigSchema};
pub use self::load::Provider;
pub(crate) use self::manifest::Manifest;
pub use self::scheme_names::{NamedBy, check_scheme};
pub use self::status::{PermissionStatus, Status};
