//! A request's one way: route, gate, store.

use std::fmt::{self, Display};
use std::sync::Arc;
use std::time::Instant;

use tracing::Instrument;

use super::{Host, Scheme};
use alcove_core::resource::{
    Call, Content, Entry, Error, Feed, Group, Metadata, Operation, Result, Scope, Uri, Write,
};
use alcove_core::sync::Reserved;

pub(crate) enum Request {
    Read(Uri),
    List(Uri),
    Resolve {
        uri: Uri,
        follow_links: bool,
    },
    Watch(Arc<Scope>),
    Write {
        uri: Uri,
        write: Write,
    },
    Delete {
        uri: Uri,
        recursive: bool,
    },
    Mkdir(Uri),
    Move {
        source: Uri,
        destination: Uri,
        fail_if_exists: bool,
    },
    Copy {
        source: Uri,
        destination: Uri,
        fail_if_exists: bool,
    },
    /// `resourceRequest`
    Ask {
        uri: Uri,
        write: bool,
    },
}

pub(crate) enum Reply {
    Content(Reserved<Content>),
    Entries(Reserved<Vec<Entry>>),
    Metadata(Metadata),
    Feed(Box<dyn Feed>),
    Done,
}

impl Request {
    pub fn operation(&self) -> Operation {
        match self {
            Self::Read(_) => Operation::Get,
            Self::List(_) => Operation::List,
            Self::Resolve { .. } => Operation::Resolve,
            Self::Watch(_) => Operation::Watch,
            Self::Write { .. } => Operation::Put,
            Self::Delete { .. } => Operation::Delete,
            Self::Mkdir(_) => Operation::Mkdir,
            Self::Move { .. } => Operation::Move,
            Self::Copy { .. } => Operation::Copy,
            Self::Ask { .. } => Operation::Request,
        }
    }

    /// What it is routed by.
    pub fn uri(&self) -> &Uri {
        match self {
            Self::Read(uri) | Self::List(uri) | Self::Mkdir(uri) | Self::Ask { uri, .. } => uri,
            Self::Resolve { uri, .. } | Self::Write { uri, .. } | Self::Delete { uri, .. } => uri,
            Self::Move { source, .. } | Self::Copy { source, .. } => source,
            Self::Watch(scope) => &scope.root,
        }
    }

    pub fn destination(&self) -> Option<&Uri> {
        if let Self::Move { destination, .. } | Self::Copy { destination, .. } = self {
            Some(destination)
        } else {
            None
        }
    }

    pub fn changes(&self) -> bool {
        self.operation().group() == Group::Write && !matches!(self, Self::Ask { .. })
    }
}

/// Its URI, or both of them.
impl Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.uri().fmt(f)?;
        self.destination()
            .iter()
            .try_for_each(|destination| write!(f, " {destination}"))
    }
}

impl Host {
    pub(crate) async fn perform(&self, call: &Call, mut request: Request) -> Result<Reply> {
        let (operation, began) = (request.operation(), self.0.keeps_metrics.then(Instant::now));
        let span = tracing::info_span!(target: "alcove::call", "call", operation = operation.as_str(), uri = request.to_string(), person = call.caller.id());
        let outcome = self
            .route(call, &mut request)
            .instrument(span.clone())
            .await;
        let code = outcome.as_ref().err().map(Error::kind);
        let _entered = span.enter();
        tracing::debug!(target: "alcove::call", code = code.map_or(0, |kind| kind.code()), "answered");
        self.audit(
            &call.caller,
            operation.as_str(),
            request.changes(),
            &request,
            code.map_or(0, |kind| kind.code()),
        );
        if let (Some(scheme), Some(began)) = (self.scheme(request.uri()), began) {
            scheme.metrics.count(operation, code, began.elapsed());
        }
        outcome
    }

    async fn route(&self, call: &Call, request: &mut Request) -> Result<Reply> {
        let (operation, uri) = (request.operation(), request.uri());
        if let Request::Ask { write, .. } = &*request {
            let not_mediated =
                || Error::denied(format!("this host does not mediate {}:", uri.scheme()));
            let scheme = self.scheme(uri).ok_or_else(not_mediated)?;
            let is_writable = scheme
                .store
                .description()
                .operations
                .iter()
                .any(|has| has.group() == Group::Write);
            if *write && !is_writable {
                return Err(Error::denied(format!(
                    "the scheme {}: is read-only",
                    scheme.name
                )));
            }
            return self.admit(call, operation, uri).await.map(|()| Reply::Done);
        }
        let scheme = self.require_scheme(uri)?;
        if let Some(destination) = request
            .destination()
            .filter(|destination| destination.scheme() != uri.scheme())
        {
            self.require_scheme(destination)?;
            return Err(Error::invalid(format!(
                "a {} cannot cross from {}: to {}:",
                operation.as_str(),
                uri.scheme(),
                destination.scheme()
            )));
        }
        if !scheme.store.description().operations.contains(operation) {
            return Err(Error::unsupported(format!(
                "the scheme {}: has no {}",
                scheme.name,
                operation.as_str()
            )));
        }
        self.admit(call, operation, uri).await?;
        let sent = if let Request::Write { write, .. } = request {
            write.data.len()
        } else {
            0
        };
        self.limits().check_resource(request.uri(), sent as u64)?;
        let reply = scheme.call(call, request).await;
        if let Some(meter) = &scheme.meter {
            let bytes = match &reply {
                Ok(Reply::Content(content)) => content.value.data.len(),
                Ok(_) => sent,
                Err(_) => 0,
            };
            meter.charge_call(&call.caller, bytes as u64);
        }
        reply
    }
}

impl Scheme {
    /// Takes a write's data out of the request.
    async fn call(&self, call: &Call, request: &mut Request) -> Result<Reply> {
        let (store, done) = (&self.store, |()| Reply::Done);
        match request {
            Request::Read(uri) => store.read(call, uri).await.map(Reply::Content),
            Request::List(uri) => store.list(call, uri).await.map(Reply::Entries),
            Request::Resolve { uri, follow_links } => store
                .resolve(call, uri, *follow_links)
                .await
                .map(Reply::Metadata),
            Request::Watch(scope) => store.watch(call, scope.clone()).await.map(Reply::Feed),
            Request::Write { uri, write } => store
                .write(call, uri, std::mem::take(write))
                .await
                .map(done),
            Request::Delete { uri, recursive } => {
                store.delete(call, uri, *recursive).await.map(done)
            }
            Request::Mkdir(uri) => store.mkdir(call, uri).await.map(done),
            Request::Move {
                source,
                destination,
                fail_if_exists,
            } => store
                .rename(call, source, destination, *fail_if_exists)
                .await
                .map(done),
            Request::Copy {
                source,
                destination,
                fail_if_exists,
            } => store
                .copy(call, source, destination, *fail_if_exists)
                .await
                .map(done),
            Request::Ask { .. } => Ok(Reply::Done),
        }
    }
}
