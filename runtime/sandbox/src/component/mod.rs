//! What can be learnt from a component's bytes, without compiling or running any of it.

mod declaration;
mod digest;
mod inspect;

pub use self::declaration::Declaration;
pub(crate) use self::declaration::damaged;
pub use self::digest::{check_pin, sha256};
pub use self::inspect::Inspection;
pub(crate) use self::inspect::check_wasi_version;
