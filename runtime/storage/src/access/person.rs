//! A person with the grants of all their roles, arranged for the checks that every call makes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use alcove_core::access::{Caller, Identity, Roots};

use super::TokenHash;
use super::grant::Grant;
use super::model::{User, UsersFile};

/// The grants of one role, which everybody who has the role shares.
pub(super) struct Role {
    /// Those that have no path.
    whole: Arc<[Grant]>,
    by_path: Arc<Roots>,
}

impl Role {
    pub fn new(grants: BTreeSet<Grant>) -> Self {
        let mut whole = Vec::new();
        let mut by_path = Roots::default();
        for grant in grants {
            match &grant.root {
                Some(root) => by_path.insert(root, grant.operations()),
                None => whole.push(grant),
            }
        }
        Self {
            whole: whole.into(),
            by_path: Arc::new(by_path),
        }
    }
}

/// A person's record, with the token and the roles parsed.
pub(super) struct Person {
    pub user: User,
    /// It is `None` if the record has no token or a malformed one. No token then signs them in.
    pub token: Option<TokenHash>,
    whole_grants: Vec<Arc<[Grant]>>,
    path_grants: Vec<Arc<Roots>>,
}

impl Person {
    /// `all_roles` has every role by its id. A role that does not exist gives the person nothing.
    pub fn new(user: &User, all_roles: &HashMap<&str, Role>) -> Self {
        let mut person = Self {
            user: user.clone(),
            token: user.token.as_deref().and_then(TokenHash::from_stored),
            whole_grants: Vec::new(),
            path_grants: Vec::new(),
        };
        for role in user.roles.iter().filter_map(|id| all_roles.get(&**id)) {
            if !role.whole.is_empty() {
                person.whole_grants.push(role.whole.clone());
            }
            if !role.by_path.is_empty() {
                person.path_grants.push(role.by_path.clone());
            }
        }
        person
    }

    /// Returns one person of `file` as a caller, without the work of a whole snapshot.
    pub fn alone(file: &UsersFile, user: &User) -> Caller {
        let ids = user.roles.iter().map(String::as_str);
        let roles = ids.map(|id| (id, Role::new(file.role_grants(id))));
        Caller::of_person(Arc::new(Self::new(user, &roles.collect())))
    }
}

impl Identity for Person {
    fn id(&self) -> &str {
        &self.user.id
    }

    fn memberships(&self) -> &[String] {
        &self.user.memberships
    }

    fn primary(&self) -> Option<&str> {
        self.user.primary.as_deref()
    }

    fn can(&self, subject: &str, operation: &str) -> bool {
        let mut grants = self.whole_grants.iter().flat_map(|role| role.iter());
        grants.any(|grant| grant.covers(subject, operation))
    }

    fn path_grants(&self) -> &[Arc<Roots>] {
        &self.path_grants
    }

    fn account(&self) -> &str {
        self.user.account()
    }
}
