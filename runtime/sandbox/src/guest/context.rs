//! What the host knows of the call that an instance is serving.

use std::sync::Arc;

use alcove_core::access::Reach;
use alcove_core::resource::{Caller, Group, Scope, Shape, Uri};
use alcove_core::sync::{ConnectionBudget, Priority};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::capability::FollowedResources;

/// One call of a guest's export: who it is for, and what it may do on their behalf.
#[derive(Clone)]
pub(crate) struct CallContext {
    pub caller: Caller,
    /// It is set only for a caller whose grants can differ from one URI to the next.
    pub subject: Option<Arc<Subject>>,
    /// The group of the operation that it serves. It is `None` for `authorize` and `describe`,
    /// which may not reach the caller's Home.
    pub group: Option<Group>,
    #[cfg_attr(
        not(feature = "files-bridge"),
        expect(dead_code, reason = "only the bridge reads it")
    )]
    pub read_purpose: ReadPurpose,
    /// The watch that it opens or polls.
    #[cfg_attr(
        not(feature = "files-bridge"),
        expect(dead_code, reason = "only the bridge reads it")
    )]
    pub watch: Option<Arc<Scope>>,
    /// The other resources that this watch follows.
    pub followed: Option<Arc<Mutex<FollowedResources>>>,
    /// What pays for its calls on other resources. It is set only for a plugin that may make any.
    pub budget: Option<ConnectionBudget>,
    /// Once this is cancelled, the call is not worth starting.
    pub client_gone: Option<CancellationToken>,
    /// Its place among the caller's other calls that wait for an instance.
    pub priority: Priority,
}

/// The resource that a call is about, at which the guest is told what its caller holds.
pub(crate) struct Subject {
    pub uri: Uri,
    pub shape: Shape,
    /// How far a grant must reach there to count. The way down to one is enough only where the
    /// host cuts the answer down afterwards.
    pub least_reach: Reach,
}

/// What becomes of the content that a call reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReadPurpose {
    /// It goes to the caller.
    Reply,
    /// The host splices a write into it, and the caller never sees it.
    Splice,
}

impl CallContext {
    /// Whether the caller holds the grant `subject:operation`, as far as this call goes.
    pub fn holds(&self, subject: &str, operation: &str) -> bool {
        let Some(about) = &self.subject else {
            return self.caller.can(subject, operation);
        };
        let access = self.caller.access().with_shape(about.shape);
        access.holds_at(subject, operation, &about.uri, about.least_reach)
    }

    pub fn new(caller: Caller, group: Option<Group>) -> Self {
        Self {
            caller,
            subject: None,
            group,
            read_purpose: ReadPurpose::Reply,
            watch: None,
            followed: None,
            budget: None,
            client_gone: None,
            priority: Priority::Normal,
        }
    }
}
