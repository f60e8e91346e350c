//! A mock of the host, so that a provider can be tested natively with `cargo test`.
//!
//! Each thread, and so each test, has its own config, announcements and Homes.

use std::cell::RefCell;
use std::mem;

use crate::caller::MockCaller;
use crate::{Caller, Change};

/// The state behind [`config`](crate::config) and [`announce`](crate::announce) in a native test.
pub(crate) struct MockHost {
    pub config: String,
    pub announced: Vec<Change>,
}

thread_local! {
    static MOCK_HOST: RefCell<MockHost> = RefCell::new(MockHost {
        config: "{}".to_owned(),
        announced: Vec::new(),
    });
}

pub(crate) fn with_mock_host<T>(f: impl FnOnce(&mut MockHost) -> T) -> T {
    MOCK_HOST.with_borrow_mut(f)
}

/// Returns the operator, who holds every grant.
pub fn operator() -> Caller<'static> {
    Caller::from_mock(MockCaller::default())
}

/// Returns a person with no membership and no grant.
pub fn person(id: &str) -> Caller<'static> {
    person_with(id, &[], &[])
}

/// Returns a person with these memberships and grants.
///
/// [`Caller::can`] is true of exactly these grants: the mock expands no wildcard and no group.
pub fn person_with(id: &str, memberships: &[&str], grants: &[&str]) -> Caller<'static> {
    Caller::from_mock(MockCaller {
        person: Some(id.to_owned()),
        memberships: memberships.iter().map(ToString::to_string).collect(),
        grants: grants.iter().map(ToString::to_string).collect(),
    })
}

/// Sets the JSON that [`config`](crate::config) returns, which is `{}` by default.
pub fn set_config(json: &str) {
    with_mock_host(|mock| mock.config = json.to_owned());
}

/// Removes and returns the changes that were announced since the last call of this function.
pub fn announced() -> Vec<Change> {
    with_mock_host(|mock| mem::take(&mut mock.announced))
}
