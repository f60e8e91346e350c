//! Runs a WASI component as a store. This is the only crate that knows Wasmtime.
//!
//! This crate is internal. The crate `alcove` re-exports the part of it that is stable.
//!
//! The modules are in layers, and each uses only those before it:
//!
//! 1. `bundled`, `limits` and `source` say where a component comes from and what bounds it.
//! 2. `abi` has the bindings that are generated from the WIT.
//! 3. `engine` compiles components, and bounds the time, memory and log output of any guest.
//! 4. `services` is what a host lends to its providers.
//! 5. `guest` has the capabilities: what a plugin is granted, and the imports that it calls.
//! 6. `component` reads what a component says of itself, without running it.
//! 7. `pool` has the instances of one build, and the calls that wait for one.
//! 8. `provider` loads a plugin, and replaces its build while it serves.
//! 9. `store` turns a verb into calls of the guest's exports.
//!
//! Only the files of `guest` depend on each other in a loop, and that module says why.

mod abi;
mod bundled;
mod component;
mod engine;
mod guest;
mod limits;
mod pool;
mod provider;
mod services;
mod source;
mod store;

pub use self::bundled::{Privilege, is_bundled_scheme};
pub use self::component::{Declaration, Inspection, check_pin, sha256};
pub use self::engine::{Cause, Compiler, MemoryBudget, compile_for_parent};
pub use self::guest::{Allow, Incident, Permission, Plugin, Remedy};
pub use self::limits::ProviderLimits;
pub use self::provider::{
    ConfigKey, ConfigSchema, NamedBy, PermissionStatus, Provider, Status, check_scheme,
};
pub use self::services::{Pipeline, PolicyEnforcer, Services};
pub use self::source::{Source, bundled_providers};
