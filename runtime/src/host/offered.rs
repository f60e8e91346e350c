//! What a caller is offered before they ask: the schemes that they may use, and where to start.

use std::sync::Arc;
use std::time::Duration;

use alcove_core::access::Reach;
use alcove_core::resource::{Call, Caller, Group, Kind, Operation, Request, Uri, Verb};
use alcove_sandbox::Provider;
use futures_util::future::join_all;

use super::Host;
use super::router::Scheme;

/// How long a handshake waits for a provider to say whether it opens a scheme. One that is busy or
/// stuck must not keep people from the other schemes.
const AUTHORIZE_TIMEOUT: Duration = Duration::from_secs(2);

/// The most roots that are tried as a start directory. Each costs a resolve.
const MAX_START_CANDIDATES: usize = 16;

impl Host {
    /// Returns the schemes in which the caller may do anything, in the order of advertising.
    pub(super) async fn usable_schemes(&self, call: &Call) -> Vec<Arc<Scheme>> {
        let schemes = self.inner.router.schemes();
        let verdicts = join_all(schemes.iter().map(|scheme| self.may_use(call, scheme))).await;
        let judged = schemes.into_iter().zip(verdicts);
        judged
            .filter_map(|(scheme, is_usable)| is_usable.then_some(scheme))
            .collect()
    }

    /// Returns the provider of `scheme`, if there is one and the caller may use that scheme.
    pub(super) async fn usable_provider(&self, call: &Call, scheme: &str) -> Option<Arc<Provider>> {
        match self.inner.router.scheme(&scheme.to_ascii_lowercase()) {
            Some(served) if self.may_use(call, &served).await => served.provider.clone(),
            _ => None,
        }
    }

    async fn may_use(&self, call: &Call, scheme: &Scheme) -> bool {
        let Some(root) = Uri::from_parts(scheme.name(), "", &[]) else {
            return false;
        };
        let description = scheme.store.description();
        let access = call.caller.access().with_shape(description.shape);
        let is_in_reach = |top: &Uri| {
            let mut operations = description.operations.iter();
            operations.any(|operation| access.reach(operation, top) != Reach::None)
        };
        if call.caller.is_operator() || is_in_reach(&root) {
            return true;
        }

        let teams = self.team_folders_in(&call.caller, &root).await;
        if teams.is_ok_and(|folders| folders.iter().any(is_in_reach)) {
            return true;
        }
        let asking = tokio::time::timeout(AUTHORIZE_TIMEOUT, is_opened(call, scheme, &root));
        // A scheme that is offered in vain is better than one that comes and goes with the load.
        asking.await.unwrap_or(true)
    }

    /// Returns where the caller's clients and `@` completions start. That is the host's start
    /// directory if they may list it, and otherwise the first folder that they may.
    pub(crate) async fn start_directory_for(&self, call: &Call) -> Option<Uri> {
        let start = Uri::of_file(self.start_directory()?);
        let access = call.caller.access();
        if access.allows(Operation::List, &start) {
            return Some(start);
        }

        let mut candidates = access.file_tops(Operation::List);
        candidates.sort_by_key(|top| !top.overlaps(&start));
        for top in candidates.into_iter().take(MAX_START_CANDIDATES) {
            if self.may_be_folder(call, &top).await {
                return Some(top);
            }
        }
        None
    }

    /// A grant may name a file, or what has yet to be made.
    async fn may_be_folder(&self, call: &Call, uri: &Uri) -> bool {
        if !call.caller.access().allows(Operation::Resolve, uri) {
            return true;
        }
        let request = Request::new(uri.clone(), Verb::Resolve { follow_links: true });
        let reply = self.perform(call, request, None).await;
        let found = reply.and_then(|reply| reply.into_metadata());
        found.is_ok_and(|found| found.kind == Kind::Directory)
    }
}

/// Whether the store's `authorize` may open anything to the caller.
///
/// A store can only be asked about one URI at a time. A bundled one that opens anything opens its
/// root or the record of the caller's id. Any other is taken to open something.
async fn is_opened(call: &Call, scheme: &Scheme, root: &Uri) -> bool {
    let description = scheme.store.description();
    let access = call.caller.access().with_shape(description.shape);
    let access = access.without_need_of_grants();
    if description.may_open_anything {
        let mut reads = description.operations.in_group(Group::Read).iter();
        return reads.any(|operation| access.reach(operation, root) != Reach::None);
    }

    let own_record = own_record(&call.caller, root);
    // Somebody who only connects has used nothing.
    let call = &Call {
        is_charged: false,
        ..Call::new(call.caller.clone(), call.budget.clone())
    };

    let questions = [
        (Operation::List, Some(root)),
        (Operation::Get, own_record.as_ref()),
    ];
    for (operation, uri) in questions {
        if let Some(uri) = uri
            && description.operations.contains(operation)
            && access.reach(operation, uri) != Reach::None
            && scheme.store.authorize(call, uri, operation).await
        {
            return true;
        }
    }
    false
}

fn own_record(caller: &Caller, root: &Uri) -> Option<Uri> {
    Uri::from_parts(root.scheme(), caller.id()?, &[])
}
