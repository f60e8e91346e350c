//! People, their roles and their grants.

mod edit;
mod folders;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod grant;
mod model;
mod roster;
mod token;
mod users;

pub(crate) use self::folders::Folders;
pub(crate) use self::grant::is_built_in_subject;
pub(crate) use self::model::Table;
pub(crate) use self::token::{TokenHash, new_token};
pub(crate) use self::users::Users;

/// Who is at the other end of a connection. What they may do is looked up at each call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Who {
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
