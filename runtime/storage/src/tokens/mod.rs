//! The tokens that `token create` makes: narrowed, named, expiring and revocable.
//!
//! A [`Token`] acts as its [`Maker`], cut down by its own narrowing and by that of each token that
//! it was made from. [`Tokens`] holds them all in memory, and keeps their hashes in a file.

mod changes;
pub mod fuzz;
mod record;
mod store;
mod table;
#[cfg(test)]
mod tests;
mod token;

pub use self::changes::Issued;
pub use self::record::{Maker, Record, Terms};
pub use self::store::Tokens;
pub use self::token::{Token, is_narrowed_token};
