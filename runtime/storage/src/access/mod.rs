//! People, their roles and their grants, as the users file records them.
//!
//! [`Users`] stands for the file on the disk. It gives out a snapshot, in which a token or an id is
//! looked up, and it applies edits under a lock. A person has roles, a role is a list of grants,
//! and a grant such as `file:read` allows some operations on one subject, usually a scheme.

mod authority;
mod edit;
mod folders;
pub mod fuzz;
mod grant;
mod members;
mod model;
mod names;
mod person;
mod problems;
mod row;
mod snapshot;
mod token;
mod users;

use std::fmt::{self, Display};
use std::sync::Arc;

pub use self::folders::Folders;
pub use self::grant::is_built_in_subject;
pub use self::members::AddedMember;
pub use self::model::{Table, team_of};
pub use self::snapshot::UsersSnapshot;
pub use self::token::{TokenHash, new_token};
pub use self::users::Users;
pub(crate) use self::users::{FileStamp, acquire_lock_file};
use crate::tokens::Token;

/// Who is at the other end of a connection.
///
/// It holds no grants. Those are looked up at each call, so that a change to the users file takes
/// effect on connections that are already open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Who {
    /// Whoever runs the host.
    Operator,
    /// A person of the users file.
    Person {
        id: Arc<str>,
        /// The token that they signed in with, so that replacing it signs them out. It is `None`
        /// if an embedding program signed them in.
        token: Option<TokenHash>,
    },
    /// The holder of a token that `token create` made.
    Token(Arc<Token>),
    /// A client that has not signed in.
    Nobody,
}

impl Who {
    /// Returns the token that they signed in with, if `token create` made it.
    pub fn token(&self) -> Option<&Arc<Token>> {
        match self {
            Self::Token(token) => Some(token),
            _ => None,
        }
    }

    /// Returns whom they act as, which for a token is its maker.
    pub fn principal(&self) -> &Self {
        self.token().map_or(self, |token| token.maker())
    }
}

/// Shows a token as its maker. Budgets go by this text, so a token shares its maker's.
impl Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("operator"),
            Self::Person { id, .. } => write!(f, "user:{id}"),
            Self::Token(token) => token.maker().fmt(f),
            Self::Nobody => f.write_str("nobody"),
        }
    }
}
