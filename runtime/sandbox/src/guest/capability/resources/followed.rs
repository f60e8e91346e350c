//! The other resources that one watch on a provider follows.
//!
//! The host takes their changes between polls, so the guest's instance never waits for another
//! provider's poll. The guest is then polled, and collects them with `resources.watch`.

use std::future::pending;
use std::mem;
use std::sync::Arc;

use alcove_core::resource::{Caller, Change, Error, Feed, Result, Scope};
use alcove_core::sync::FairPermit;
use futures_util::future::select_all;

use super::MAX_FOLLOWED_PER_PERSON;
use crate::abi::provider::resources::Event;
use crate::abi::types::ChangeKind;
use crate::guest::grants::PluginGrants;

/// The most resources that one watch may follow.
const MAX_FOLLOWED: usize = 16;

/// The most bytes of one resource's changes that wait for a poll. Past it, they are lost.
const MAX_PENDING_BYTES: usize = 1 << 20;

/// The bytes that a change is taken to cost besides its path, so that an empty one is not free.
const EVENT_OVERHEAD: usize = 64;

#[derive(Default)]
pub(crate) struct FollowedResources {
    resources: Vec<Followed>,
}

struct Followed {
    scope: Arc<Scope>,
    feed: Box<dyn Feed>,
    events: Vec<Event>,
    event_bytes: usize,
    /// Whether the poll under way has asked for it.
    is_wanted: bool,
    _permit: FairPermit,
}

impl FollowedResources {
    /// Waits until one of them may have changed. It is safe to cancel.
    pub async fn ready(&mut self) {
        if self.resources.is_empty() {
            return pending().await;
        }
        select_all(self.resources.iter_mut().map(|it| it.feed.ready())).await;
    }

    /// Takes the changes that the plugin may see for `reader`, and returns whether any now wait for
    /// a poll.
    pub async fn gather(&mut self, grants: &PluginGrants, reader: &Caller) -> bool {
        let Some(narrowing) = &grants.states.resources.narrowing else {
            return false;
        };
        let reader = reader.clone().through(&grants.name, narrowing.clone());
        for followed in &mut self.resources {
            for change in followed.feed.take(&reader).await {
                followed.keep(&change);
            }
        }
        self.resources.iter().any(|it| !it.events.is_empty())
    }

    /// Stops following those that the poll which has just ended did not ask for.
    pub fn end_poll(&mut self) {
        self.resources.retain_mut(|it| mem::take(&mut it.is_wanted));
    }

    /// Returns the changes in `scope`, or `None` if that is not followed yet.
    pub(super) fn take_events(&mut self, scope: &Scope) -> Option<Vec<Event>> {
        let is_same =
            |other: &Scope| other.root == scope.root && other.recursive == scope.recursive;
        let followed = self.resources.iter_mut().find(|it| is_same(&it.scope))?;
        followed.is_wanted = true;
        followed.event_bytes = 0;
        Some(mem::take(&mut followed.events))
    }

    /// Returns the permit to follow one more resource in the poll under way.
    pub(super) fn make_room(&self, grants: &PluginGrants, reader: &Caller) -> Result<FairPermit> {
        if self.resources.iter().filter(|it| it.is_wanted).count() >= MAX_FOLLOWED {
            return Err(Error::failed(format!(
                "a watch may follow only {MAX_FOLLOWED} other resources"
            )));
        }
        let permits = &grants.states.resources.followed;
        permits.try_acquire(reader.fairness_key()).ok_or_else(|| {
            Error::busy(format!(
                "the {}: provider is watching {MAX_FOLLOWED_PER_PERSON} resources for you",
                grants.name
            ))
        })
    }

    pub(super) fn add(&mut self, scope: Arc<Scope>, feed: Box<dyn Feed>, permit: FairPermit) {
        self.resources.push(Followed {
            scope,
            feed,
            events: Vec::new(),
            event_bytes: 0,
            is_wanted: true,
            _permit: permit,
        });
    }
}

impl Followed {
    /// A name that is not UTF-8 is left out, as it is of every listing that a guest gets.
    fn keep(&mut self, change: &Change) {
        let path = self.scope.relative_path(&change.uri).map(String::from_utf8);
        let Some(Ok(path)) = path else {
            return;
        };

        self.event_bytes += path.len() + EVENT_OVERHEAD;
        if self.event_bytes <= MAX_PENDING_BYTES {
            let kind = change.kind.into();
            self.events.push(Event { path, kind });
        } else {
            self.events = vec![Event {
                path: String::new(),
                kind: ChangeKind::Updated,
            }];
        }
    }
}
