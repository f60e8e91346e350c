use std::fmt::{self, Display};
use std::sync::Arc;

/// A signed-in person, as they stand when a call begins.
pub trait Identity: Send + Sync {
    fn id(&self) -> &str;
    fn memberships(&self) -> &[String];
    /// The membership that their use is charged to.
    fn primary(&self) -> Option<&str>;
    fn can(&self, subject: &str, operation: &str) -> bool;
}

/// Whoever a call is made for.
#[derive(Clone)]
pub enum Caller {
    /// No grant limits the operator.
    Operator,
    Person(Arc<dyn Identity>),
}

impl Caller {
    pub fn person(&self) -> Option<&dyn Identity> {
        match self {
            Self::Operator => None,
            Self::Person(person) => Some(&**person),
        }
    }

    pub fn id(&self) -> Option<&str> {
        self.person().map(Identity::id)
    }

    /// Whose share of a scarce thing the call draws on. No person has the operator's, which is empty.
    pub fn fairness_key(&self) -> &str {
        self.id().unwrap_or_default()
    }

    pub fn can(&self, subject: &str, operation: &str) -> bool {
        self.person()
            .is_none_or(|person| person.can(subject, operation))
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
