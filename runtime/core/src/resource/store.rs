//! The trait that whatever serves resources implements.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Caller, Operation, Operations, Reply, Result, Uri, Verb};
use crate::sync::ConnectionBudget;

/// Who makes a call, and what pays for it.
pub struct Call {
    pub caller: Caller,
    /// A store reserves the bytes of its reply here before it allocates them.
    pub budget: ConnectionBudget,
    /// It is set for a stream, which passes the gate again as it runs. A store that follows links
    /// notes here where they have led, so that the gate judges that too.
    pub link_target: Option<Arc<OnceLock<Uri>>>,
    /// Cancelled once the client has gone, so that a store need not start the call. It is set
    /// only for a call that changes nothing.
    pub client_gone: Option<CancellationToken>,
    /// Whether the pipeline cuts the answer down to what the caller's grants reach. A store that
    /// shows more to whoever holds the grant may then do so on the way down to one.
    pub is_cut_to_grants: bool,
    /// Whether a guest's time goes to the caller's pool. It does unless the host asks for itself.
    pub is_charged: bool,
}

impl Call {
    pub fn new(caller: Caller, budget: ConnectionBudget) -> Self {
        Self {
            caller,
            budget,
            link_target: None,
            client_gone: None,
            is_cut_to_grants: false,
            is_charged: true,
        }
    }
}

/// How a scheme's URIs are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shape {
    /// Files in directories, as in `mem:///notes/a.md`.
    #[default]
    Tree,
    /// JSON records that the authority names, as in `bot://ada`.
    Records,
}

/// What it takes to keep a caller with rules by path within their reach, beyond the gate's check
/// of a request's own URIs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Confinement {
    /// A URI or its query may name another URI's resource. So the gate refuses queries and judges
    /// [canonical URIs](Store::canonical_uri), and a tree is walked before it is changed.
    #[default]
    MayHaveAliases,
    /// Each resource has one URI, and no query leads to another. Only trees need to be walked.
    PlainNames,
    /// The store itself judges where a link leads, and each member of a tree.
    ByStore,
}

/// Whether a URI that names a link stands for the link's target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Links {
    Follow,
    NoFollow,
}

/// What a store says of itself.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub title: Option<String>,
    pub summary: Option<String>,
    pub shape: Shape,
    /// The operations that it has. The pipeline refuses every other one.
    pub operations: Operations,
    /// The JSON Schema of a write to the scheme's root.
    pub manifest: Option<serde_json::Value>,
    /// Whether it keeps [`Attributes`](super::Attributes). If not, the pipeline refuses to set any.
    pub keeps_attributes: bool,
    /// Whether it answers [`Verb::Search`].
    pub has_search: bool,
    /// Whether it answers [`Verb::Scan`].
    pub has_scan: bool,
    /// Whether a URI with no authority names something else for each caller, as in `home:`.
    pub is_per_caller: bool,
    /// Whether it has a [`Store::authorize`] of which the host cannot tell what it opens.
    pub may_open_anything: bool,
    /// Whether a query reads only the resource that it is on, and what is below that.
    pub has_local_queries: bool,
    pub confinement: Confinement,
}

/// Serves resources: `file:`, one scheme of a provider, or a client that publishes some.
///
/// A store checks no grant, and keeps no audit log or metrics. The pipeline does that around it.
#[async_trait]
pub trait Store: Send + Sync {
    fn description(&self) -> Arc<Description>;

    /// Whether the store opens to this reader what their grants do not.
    async fn authorize(&self, _call: &Call, _uri: &Uri, _operation: Operation) -> bool {
        false
    }

    /// Returns the URI of the resource that `uri` is an alias of, or would be once it was made. It
    /// fails as "denied" if that cannot be told, as for a dangling link.
    async fn canonical_uri(&self, _call: &Call, _uri: &Uri, _links: Links) -> Result<Option<Uri>> {
        Ok(None)
    }

    /// Carries out a verb. The store matches those that its description lists, and answers any
    /// other with [`Error::no_such_operation`](super::Error::no_such_operation).
    async fn perform(&self, call: &Call, uri: &Uri, verb: Verb) -> Result<Reply>;
}
