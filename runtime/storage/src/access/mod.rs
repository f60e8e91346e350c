//! People, their roles and their grants.

mod edit;
mod folders;
pub mod fuzz;
mod grant;
mod model;
mod snapshot;
mod token;
mod users;

pub use self::folders::Folders;
pub use self::grant::is_built_in_subject;
pub use self::model::Table;
pub use self::token::{TokenHash, new_token};
pub use self::users::Users;

/// Who is at the other end of a connection. What they may do is looked up at each call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    Operator,
    /// With the token that they signed in with, so that replacing it signs them out.
    Person {
        id: std::sync::Arc<str>,
        token: Option<TokenHash>,
    },
    Nobody,
}

impl std::fmt::Display for Who {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Person { id, .. } => write!(f, "user:{id}"),
            Self::Nobody => f.write_str("nobody"),
        }
    }
}
