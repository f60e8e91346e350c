//! Stands in for the host, so that a provider is tested natively with `cargo test`.
//!
//! Each thread, and so each test, has its own config, announcements and Homes.

use std::cell::RefCell;

use crate::caller::Source;
use crate::{Caller, Change};

pub(crate) struct Stage {
    pub config: String,
    pub announced: Vec<Change>,
}

thread_local! {
    static STAGE: RefCell<Stage> = RefCell::new(Stage { config: "{}".to_owned(), announced: Vec::new() });
}

pub(crate) fn with_stage<T>(act: impl FnOnce(&mut Stage) -> T) -> T {
    STAGE.with_borrow_mut(act)
}

/// The operator, who holds every grant.
pub fn operator() -> Caller<'static> {
    Caller(Source::MadeUp {
        person: None,
        memberships: Vec::new(),
        grants: Vec::new(),
    })
}

/// A person with no membership and no grant.
pub fn person(id: &str) -> Caller<'static> {
    person_with(id, &[], &[])
}

/// A person with these memberships, for whom [`Caller::can`] is true of exactly these grants.
pub fn person_with(id: &str, memberships: &[&str], grants: &[&str]) -> Caller<'static> {
    let owned = |texts: &[&str]| texts.iter().map(|&text| text.to_owned()).collect();
    Caller(Source::MadeUp {
        person: Some(id.to_owned()),
        memberships: owned(memberships),
        grants: owned(grants),
    })
}

/// Sets what [`config`](crate::config) gives.
pub fn set_config(json: &str) {
    with_stage(|stage| stage.config = json.to_owned());
}

/// What has been announced since this was last called.
pub fn announced() -> Vec<Change> {
    with_stage(|stage| std::mem::take(&mut stage.announced))
}
