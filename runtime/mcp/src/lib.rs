//! Alcove's tools and resources for a model, over the Model Context Protocol (MCP).
//!
//! They are written once, against a [`Backend`]. `alcovectl mcp` supplies a connection to any host,
//! and the daemon's `/mcp` supplies its own pipeline. Neither the tools nor the transports have a
//! rule of access. This crate is internal.
//!
//! Whatever a tool returns goes into a model's context, so each answer is bounded. One that is cut
//! begins with a note that says how to go on.

mod backend;
mod content;
mod edit;
pub mod fuzz;
mod instructions;
mod resources;
mod server;
mod spelling;
mod tools;
mod transport;

pub use self::backend::Backend;
pub use self::server::Access;
pub use self::transport::{MAX_REQUEST, respond_over_http, serve_stdio};
