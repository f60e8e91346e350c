//! Who a call is made for: the operator, or a person with grants.

use std::fmt::{self, Display};
use std::sync::Arc;

/// A signed-in person, as the users file described them when a call began.
pub trait Identity: Send + Sync {
    /// Returns the person's id in the users file.
    fn id(&self) -> &str;

    /// Returns the person's memberships, each written `team`, `team:*` or `team:project`.
    fn memberships(&self) -> &[String];

    /// Returns the membership that the person's usage is charged to.
    fn primary(&self) -> Option<&str>;

    /// Whether the person holds a grant that covers `subject:operation`.
    fn can(&self, subject: &str, operation: &str) -> bool;
}

/// Whoever a call is made for.
#[derive(Clone)]
pub enum Caller {
    /// Whoever runs the host. The operator needs no grants.
    Operator,
    /// A signed-in person, whose grants limit the call.
    Person(Arc<dyn Identity>),
}

impl Caller {
    /// Returns the person, or `None` for the operator.
    pub fn person(&self) -> Option<&dyn Identity> {
        match self {
            Self::Operator => None,
            Self::Person(person) => Some(person.as_ref()),
        }
    }

    /// Returns the person's id, or `None` for the operator.
    pub fn id(&self) -> Option<&str> {
        self.person().map(Identity::id)
    }

    /// Returns the name under which the caller queues at a
    /// [`FairSemaphore`](crate::sync::FairSemaphore).
    ///
    /// The operator's is the empty string, which cannot be a person's id.
    pub fn fairness_key(&self) -> &str {
        self.id().unwrap_or_default()
    }

    /// Whether the caller is the operator, or holds a grant that covers `subject:operation`.
    pub fn can(&self, subject: &str, operation: &str) -> bool {
        match self {
            Self::Operator => true,
            Self::Person(person) => person.can(subject, operation),
        }
    }
}

impl Display for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => write!(f, "user:{id}"),
            None => f.write_str("operator"),
        }
    }
}
