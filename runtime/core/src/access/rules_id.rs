//! Tells whether two calls are for the same caller under the same rules.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Caller;

/// Stands for one person or token, with the grants and the policies of one moment. What was read
/// under it may be shown under an equal one, and under no other.
///
/// The rules are compared by their addresses, since a change replaces them whole. This keeps them
/// alive, so that no later rules can have the same address.
#[derive(Clone)]
pub struct RulesId(Caller);

impl RulesId {
    pub fn of(caller: &Caller) -> Self {
        Self(caller.clone().without_delegation())
    }

    fn addresses(&self) -> [usize; 3] {
        let caller = &self.0;
        [
            address_of(&caller.person),
            address_of(&caller.token),
            address_of(&caller.policies),
        ]
    }
}

fn address_of<T: ?Sized>(rules: &Option<Arc<T>>) -> usize {
    rules.as_ref().map_or(0, |rules| Arc::as_ptr(rules).addr())
}

impl PartialEq for RulesId {
    fn eq(&self, other: &Self) -> bool {
        self.addresses() == other.addresses()
    }
}

impl Eq for RulesId {}

impl Hash for RulesId {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.addresses().hash(state);
    }
}
