//! The one pipeline: route, gate, limits, store, and then usage, metrics and the audit log.
//!
//! Every call on a resource passes through here, whichever way it came in.

use std::fmt::Display;
use std::time::Instant;

use alcove_core::resource::{
    Call, Caller, Error, Group, MAX_CURSOR, MAX_PAGE_ENTRIES, Operation, PageRequest, Reply,
    Request, Result, Uri, Verb,
};
#[cfg(feature = "files-bridge")]
use alcove_storage::bridge::{HistoryRequest, HomeReply, HomeRequest};
use tracing::Instrument;

use super::Host;
use super::audit::{Attempt, Uris, code_of};
use super::gate::Question;
use super::router::{Account, Publishers, Route};
use super::streams::prepare_download;

/// A call as the span, the metrics and the audit log know it.
struct Observed<'a> {
    caller: &'a Caller,
    operation: Operation,
    uris: &'a (dyn Display + Sync),
    account: Option<&'a Account>,
}

impl Host {
    /// Carries out a request for a caller who has signed in.
    ///
    /// A change must not be cancelled once this has been polled, or it could land with no line in
    /// the audit log. So a way in whose future may be dropped calls this in [`Host::run_to_end`].
    pub(crate) async fn perform(
        &self,
        call: &Call,
        request: Request,
        publishers: Option<&dyn Publishers>,
    ) -> Result<Reply> {
        let operation = request.operation();
        let Request { uri, verb } = request;
        let destination = verb.destination().cloned();

        let router = &self.inner.router;
        let route = router.route(operation, &uri, destination.as_ref(), publishers);
        let route = route.await;
        let account = router.account_of(&uri, &route);
        let account = account.as_ref();

        let observed = Observed {
            caller: &call.caller,
            operation,
            uris: &Uris::new(&uri, destination.as_ref()),
            account,
        };
        self.observe(observed, self.execute(call, route, account, &uri, verb))
            .await
    }

    /// Refuses an operation that the URI's scheme lacks or that the caller is not granted, and does
    /// nothing else. A change of several calls asks this before it makes the first.
    pub(crate) async fn check_permitted(
        &self,
        call: &Call,
        operation: Operation,
        uri: &Uri,
    ) -> Result<()> {
        let description = self.inner.router.description(uri.scheme());
        if !description.is_some_and(|description| description.operations.contains(operation)) {
            return Err(Error::no_such_operation(uri.scheme(), operation));
        }

        let outcome = self.admit(call, operation, uri).await.map(drop);
        let attempt = Attempt {
            who: &call.caller,
            operation: operation.as_str(),
            uris: uri,
        };
        self.inner.audit.record_if_refused(attempt, &outcome);
        outcome
    }

    /// Runs a call in a task of its own, which goes on if this future is dropped.
    ///
    /// The host waits for the task when it shuts down.
    pub(crate) async fn run_to_end<T: Send + 'static>(
        &self,
        call: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.tasks().spawn(call).await.map_err(Error::failed)?
    }

    /// Carries out a call of the files bridge, which names a path in the caller's Home and no URI.
    ///
    /// It needs no routing, and the Home holds it to the limits. The rest is as for
    /// [`Host::perform`], under the scheme `home`.
    #[cfg(feature = "files-bridge")]
    pub(crate) async fn perform_on_home(
        &self,
        call: &Call,
        request: HomeRequest,
    ) -> Result<HomeReply> {
        let homes = self.require_homes()?;
        let operation = request.operation();
        let uris = request.uris();
        let written = request.bytes_written();
        let bytes = |reply: &HomeReply| written + reply.bytes_read;
        self.observe_on_home(call, operation, &uris, request.perform(homes, call), bytes)
            .await
    }

    /// Carries out a call on the history of a Home, as [`Host::perform_on_home`] does.
    #[cfg(feature = "files-bridge")]
    pub(crate) async fn perform_on_history(
        &self,
        call: &Call,
        request: HistoryRequest,
    ) -> Result<serde_json::Value> {
        let homes = self.require_homes()?;
        let operation = request.operation();
        let uris = request.uris();
        let performing = request.perform(homes, &call.caller);
        self.observe_on_home(call, operation, &uris, performing, |_| 0)
            .await
    }

    /// Runs and records a call whose access the Home judges. `bytes` is what it is charged for.
    #[cfg(feature = "files-bridge")]
    async fn observe_on_home<T>(
        &self,
        call: &Call,
        operation: Operation,
        uris: &str,
        perform: impl Future<Output = Result<T>>,
        bytes: impl FnOnce(&T) -> usize,
    ) -> Result<T> {
        let account = &self.inner.router.homes;
        let observed = Observed {
            caller: &call.caller,
            operation,
            uris: &uris,
            account: Some(account),
        };
        let execute = async {
            let reply = perform.await;
            // What the gate would have refused costs the caller nothing.
            let reason = reply.as_ref().err().and_then(Error::reason);
            if reason != Some(alcove_core::resource::Reason::NotGranted) {
                account.charge(&call.caller, &reply, bytes);
            }
            reply
        };
        self.observe(observed, execute).await
    }

    #[cfg(feature = "files-bridge")]
    pub(crate) fn require_homes(&self) -> Result<&crate::bridge::Homes> {
        self.homes()
            .ok_or_else(|| Error::unsupported("this host keeps no Homes"))
    }

    async fn execute(
        &self,
        call: &Call,
        route: Result<Route>,
        account: Option<&Account>,
        uri: &Uri,
        verb: Verb,
    ) -> Result<Reply> {
        let route = route?;
        let operation = verb.operation();
        check_supported(&route, operation, &verb)?;
        let question = Question::of_verb(&verb);
        let admitting = self.admit_request(call, question, uri, verb.destination());
        let pass = admitting.await?;

        if is_answered_by_gate(&route, &verb) {
            return Ok(Reply::Done);
        }

        let mut written = 0;
        let mut range = None;
        let verb = match verb {
            Verb::Put(write) => {
                written = write.data.len();
                self.limits().check_resource(uri, written as u64)?;
                Verb::Put(write)
            }
            Verb::Upload(upload) => {
                let upload = Box::pin(self.prepare_upload(call, account, *upload)).await?;
                Verb::Upload(Box::new(upload))
            }
            Verb::Download(wanted) => Verb::Download(*range.insert(wanted)),
            Verb::ListPage(page) => Verb::ListPage(bounded(page)?),
            other => other,
        };

        let reply = self.perform_within_reach(call, route.store(), uri, verb, pass);
        let reply = reply.await;
        if let Some(account) = account {
            account.charge(&call.caller, &reply, |reply| {
                written + bytes_read(operation, reply)
            });
        }

        let Some(range) = range else {
            return reply;
        };
        let download = reply?.into_download()?;
        let download = Box::pin(prepare_download(call, account, range, download)).await?;
        Ok(Reply::Download(Box::new(download)))
    }

    /// Runs `execute` in the call's span, and records its outcome.
    async fn observe<T>(
        &self,
        call: Observed<'_>,
        execute: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let timed = self.inner.metrics.as_ref().zip(call.account);
        let began = timed.map(|_| Instant::now());
        let span = tracing::info_span!(
            target: "alcove::call",
            "call",
            operation = call.operation.as_str(),
            uri = call.uris.to_string(),
            person = call.caller.id(),
            token = call.caller.token().map(|token| token.name.as_str()),
            token_id = call.caller.token().map(|token| token.id.as_str()),
        );
        let outcome = match self.check_token_of(call.caller) {
            Ok(()) => execute.instrument(span.clone()).await,
            Err(ended) => Err(ended),
        };

        let _entered = span.enter();
        tracing::debug!(target: "alcove::call", code = code_of(&outcome), "answered");
        let attempt = Attempt {
            who: call.caller,
            operation: call.operation.as_str(),
            uris: call.uris,
        };
        if call.operation.changes() {
            self.inner.audit.record_change(attempt, &outcome);
        } else {
            self.inner.audit.record_if_refused(attempt, &outcome);
        }
        if let (Some((metrics, account)), Some(began)) = (timed, began) {
            let error = outcome.as_ref().err().map(Error::kind);
            metrics.count_call(account, call.operation, error, began.elapsed());
        }
        outcome
    }
}

/// Refuses what a scheme's description rules out. A publishing client answers that for itself.
fn check_supported(route: &Route, operation: Operation, verb: &Verb) -> Result<()> {
    let Route::Served(scheme) = route else {
        return Ok(());
    };
    let name = scheme.name();
    let description = scheme.store.description();
    let operations = description.operations;

    match verb {
        Verb::Access { write: true } if operations.in_group(Group::Write).is_empty() => {
            Err(Error::denied(format!("the scheme {name}: is read-only")))
        }
        Verb::Access { .. } => Ok(()),
        _ if !operations.contains(operation) => Err(Error::no_such_operation(name, operation)),
        _ if description.keeps_attributes || verb.attributes().is_empty() => Ok(()),
        _ => Err(Error::unsupported(format!(
            "the scheme {name}: keeps no modification time and no executable bit"
        ))),
    }
}

/// Whether a verb only asks for permission, of a scheme that has nothing to add to the gate's.
fn is_answered_by_gate(route: &Route, verb: &Verb) -> bool {
    match (route, verb) {
        (Route::Served(_), Verb::Access { .. }) => true,
        (Route::Served(scheme), Verb::SetAttributes(_)) => {
            !scheme.store.description().keeps_attributes
        }
        _ => false,
    }
}

/// Returns the request for a page as a store may expect it.
fn bounded(mut page: PageRequest) -> Result<PageRequest> {
    if page.limit == 0 {
        return Err(Error::invalid("a page's limit must be 1 or more"));
    }
    if page.cursor.as_ref().map_or(0, String::len) > MAX_CURSOR {
        return Err(Error::invalid("that cursor is not one that a listing gave"));
    }
    page.limit = page.limit.min(MAX_PAGE_ENTRIES);
    Ok(page)
}

fn bytes_read(operation: Operation, reply: &Reply) -> usize {
    match reply {
        Reply::Content(content) => content.value.data.len(),
        Reply::Scanned { bytes_read } => *bytes_read,
        // The answer is not parsed, so its encoded size stands for the content's.
        Reply::Relayed(json) if operation == Operation::Get => json.value.len(),
        _ => 0,
    }
}
