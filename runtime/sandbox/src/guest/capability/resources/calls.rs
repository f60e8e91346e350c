//! The functions of the import `resources`, each of which is one request to the host's pipeline.

use std::sync::Arc;

use alcove_core::resource::{
    Attributes, ByteRange, ByteStream, Call, Condition, DetailedEntry, Error, ErrorKind, Filter,
    Group, Metadata, PageRequest, Reason, Reply, Request, Result, Scope, Transfer, Upload, Uri,
    Verb, Write, to_unix_millis,
};
use alcove_core::sync::ConnectionBudget;
use futures_util::future::BoxFuture;
use tokio::time::timeout_at;
use wasmtime::component::Resource;

use super::entry::ResourceEntry;
use crate::abi::provider::resources::{self, Child, Event, Info, Object};
use crate::abi::streams::{self, Details, Opened, Page, Range};
use crate::abi::{MAX_LABEL, lift_attributes, types};
use crate::guest::data::Guest;
use crate::guest::grants::PluginGrants;
use crate::guest::open_streams::{Sink, Source};

/// What each cursor that a guest gets begins with. The guest may hand a cursor on to its own
/// caller, and without this the host would take one that it made for the inner listing as its own
/// again.
const CURSOR_PREFIX: &str = "/";

// The async methods take `&mut self` because a `Guest` is not `Sync`.
impl Guest {
    fn parse_uri(&self, text: &str) -> Result<Uri> {
        self.grants.services.pipeline()?.parse_uri(text)
    }

    /// Returns the call that the guest may make for its own caller, in order to use `uri` for an
    /// operation of `group`.
    fn call_for(&self, uri: &Uri, group: Group) -> Result<Call> {
        let grants = &self.grants;
        let Some(narrowing) = grants.states.resources.narrowing.clone() else {
            return Err(deny(grants, format!("{}:", uri.scheme()), group));
        };
        let context = self.context.as_ref().filter(|it| it.group.is_some());
        let Some((context, budget)) = context.and_then(|it| Some((it, it.budget.clone()?))) else {
            return Err(Error::denied(
                "other resources are reached only while an operation is served",
            ));
        };
        if context.group == Some(Group::Read) && group == Group::Write {
            return Err(Error::denied(
                "other resources cannot be changed while a read is served",
            ));
        }

        let caller = context.caller.clone().through(&grants.name, narrowing);
        Ok(Call::new(caller, budget))
    }

    async fn perform(&mut self, uri: &str, verb: Verb) -> Result<Reply> {
        let uri = self.parse_uri(uri)?;
        let operation = verb.operation();
        let call = self.call_for(&uri, operation.group())?;

        let performing = perform(&self.grants, call, Request::new(uri, verb));
        let Ok(outcome) = timeout_at(self.import_deadline(), performing).await else {
            let timeout = self.grants.limits.timeout;
            // "Timed out" would make the caller think that nothing more will happen.
            if operation.changes() {
                return Err(Error::failed(format!(
                    "the change is still running after {timeout} (limits.timeout), and may land"
                )));
            }
            return Err(Error::timed_out(format!(
                "the resource did not answer within {timeout} (limits.timeout)"
            )));
        };
        outcome
    }

    fn transfer_to(&self, destination: &str, fail_if_exists: bool) -> Result<Transfer> {
        Ok(Transfer {
            destination: self.parse_uri(destination)?,
            fail_if_exists,
        })
    }
}

/// Has the pipeline carry out a request. If it is the plugin's grant that falls short, the log says
/// what would allow it.
async fn perform(grants: &PluginGrants, call: Call, request: Request) -> Result<Reply> {
    let group = request.operation().group();
    let uris: Vec<_> = request.uris().cloned().collect();
    let outcome = grants.services.pipeline()?.perform(call, request).await;

    if let Err(error) = &outcome
        && error.is(ErrorKind::Denied)
        && error.reason() == Some(Reason::NotGranted)
        && let Some(narrowing) = &grants.states.resources.narrowing
    {
        let is_granted =
            |uri: &&Uri| entry_for(uri.to_string(), group).is_within(narrowing.clone());
        if let Some(uri) = uris.iter().find(|uri| !is_granted(uri)) {
            return Err(deny(grants, uri.to_string(), group).with_reason(Reason::NotGranted));
        }
    }
    outcome
}

fn deny(grants: &PluginGrants, uri: String, group: Group) -> Error {
    match entry_for(uri, group).permission() {
        Some(permission) => grants.deny(&permission),
        None => Error::denied("the provider is not granted that resource"),
    }
}

fn entry_for(uri: String, group: Group) -> ResourceEntry {
    ResourceEntry {
        uri,
        write: group == Group::Write,
    }
}

impl resources::Host for Guest {
    async fn read(&mut self, uri: String) -> Result<Object> {
        let content = self.perform(&uri, Verb::Get).await?.into_content()?.value;
        Ok(Object {
            data: content.data,
            content_type: content.content_type,
        })
    }

    async fn open(&mut self, uri: String, range: Range) -> Result<(Opened, Option<String>)> {
        self.check_room_for_stream()?;
        let range = ByteRange::from(range);
        let reply = self.perform(&uri, Verb::Download(range)).await?;
        let download = reply.into_download()?;

        let within = download.metadata.size.map(|size| range.within(size));
        let source = Source {
            length: within.map(|within| within.end - within.start),
            body: download.body,
        };
        let opened = Opened {
            details: details_of(&download.metadata),
            source: self.add_source(source)?,
        };
        Ok((opened, download.metadata.content_type))
    }

    async fn resolve(&mut self, uri: String, follow_links: bool) -> Result<Info> {
        let reply = self.perform(&uri, Verb::Resolve { follow_links }).await?;
        let metadata = reply.into_metadata()?;
        Ok(Info {
            details: details_of(&metadata),
            uri: metadata.uri,
            kind: metadata.kind.into(),
            created_ms: metadata.created.map(to_unix_millis),
            content_type: metadata.content_type,
        })
    }

    async fn list(&mut self, uri: String) -> Result<Vec<Child>> {
        let entries = self.perform(&uri, Verb::List).await?.into_entries()?.value;
        let children = entries.into_iter().map(|entry| Child {
            name: entry.name,
            kind: entry.kind.into(),
        });
        Ok(children.collect())
    }

    async fn list_page(&mut self, uri: String, cursor: Option<String>, limit: u32) -> Result<Page> {
        let limit = limit as usize;
        let cursor = cursor.map(|it| it.strip_prefix(CURSOR_PREFIX).unwrap_or(&it).to_owned());
        let verb = Verb::ListPage(PageRequest { cursor, limit });
        let page = self.perform(&uri, verb).await?.into_page()?.value;
        Ok(Page {
            entries: page.entries.into_iter().map(entry_of).collect(),
            next: page.next.map(|next| format!("{CURSOR_PREFIX}{next}")),
        })
    }

    async fn watch(&mut self, uri: String, recursive: bool) -> Result<Vec<Event>> {
        let scope = Arc::new(Scope {
            root: self.parse_uri(&uri)?,
            recursive,
            filter: Filter::default(),
        });
        let caller = self.call_for(&scope.root, Group::Read)?.caller;
        let Some(followed) = self.context.as_ref().and_then(|it| it.followed.clone()) else {
            return Err(Error::invalid("a resource is watched only from `poll`"));
        };
        if let Some(events) = followed.lock().take_events(&scope) {
            return Ok(events);
        }

        let permit = followed.lock().make_room(&self.grants, &caller)?;
        let reply = self.perform(&uri, Verb::Watch(scope.clone())).await?;
        followed.lock().add(scope, reply.into_feed()?, permit);
        Ok(Vec::new())
    }

    async fn write(
        &mut self,
        uri: String,
        data: Vec<u8>,
        content_type: Option<String>,
        condition: types::Condition,
    ) -> Result<()> {
        check_labels(content_type.as_deref(), &condition)?;
        let mut write = match condition {
            types::Condition::Any => Write::new(data),
            types::Condition::Absent => Write::new(data).create_only(),
            types::Condition::Matches(etag) => Write::new(data).if_match(etag),
        };
        write.content_type = content_type;
        self.perform(&uri, Verb::Put(write)).await.map(drop)
    }

    async fn create(
        &mut self,
        uri: String,
        terms: streams::Upload,
    ) -> Result<Resource<streams::Sink>> {
        check_labels(terms.content_type.as_deref(), &terms.condition)?;
        let uri = self.parse_uri(&uri)?;
        self.add_sink(Box::new(ResourceSink {
            call: self.call_for(&uri, Group::Write)?,
            grants: self.grants.clone(),
            uri,
            content_type: terms.content_type,
            condition: terms.condition.into(),
            attributes: lift_attributes(terms.attributes)?,
        }))
    }

    async fn set_attributes(&mut self, uri: String, given: streams::Attributes) -> Result<()> {
        let verb = Verb::SetAttributes(lift_attributes(given)?);
        self.perform(&uri, verb).await.map(drop)
    }

    async fn delete(&mut self, uri: String, recursive: bool) -> Result<()> {
        let verb = Verb::Delete { recursive };
        self.perform(&uri, verb).await.map(drop)
    }

    async fn mkdir(&mut self, uri: String) -> Result<()> {
        self.perform(&uri, Verb::Mkdir).await.map(drop)
    }

    async fn rename(&mut self, source: String, to: String, fail_if_exists: bool) -> Result<()> {
        let verb = Verb::Move(self.transfer_to(&to, fail_if_exists)?);
        self.perform(&source, verb).await.map(drop)
    }

    async fn copy(&mut self, source: String, to: String, fail_if_exists: bool) -> Result<()> {
        let verb = Verb::Copy(self.transfer_to(&to, fail_if_exists)?);
        self.perform(&source, verb).await.map(drop)
    }
}

fn check_labels(content_type: Option<&str>, condition: &types::Condition) -> Result<()> {
    let etag = match condition {
        types::Condition::Matches(etag) => etag,
        _ => "",
    };
    if etag.len() > MAX_LABEL || content_type.map_or(0, str::len) > MAX_LABEL {
        return Err(Error::invalid(format!(
            "an etag or a media type may have {MAX_LABEL} bytes"
        )));
    }
    Ok(())
}

/// A resource to be written. It keeps no size, since a store trusts that and a guest could lie.
struct ResourceSink {
    grants: Arc<PluginGrants>,
    call: Call,
    uri: Uri,
    content_type: Option<String>,
    condition: Condition,
    attributes: Attributes,
}

impl Sink for ResourceSink {
    fn condition(&self) -> &Condition {
        &self.condition
    }

    fn store(
        self: Box<Self>,
        body: ByteStream,
        size: Option<u64>,
        _: &ConnectionBudget,
    ) -> BoxFuture<'_, Result<Option<String>>> {
        let upload = Upload {
            body,
            size,
            content_type: self.content_type,
            condition: self.condition,
            attributes: self.attributes,
        };
        let request = Request::new(self.uri, Verb::Upload(Box::new(upload)));
        let grants = self.grants;
        let call = self.call;
        Box::pin(async move { perform(&grants, call, request).await?.into_written_etag() })
    }
}

fn details_of(metadata: &Metadata) -> Details {
    Details {
        size: metadata.size,
        modified_ms: metadata.modified.map(to_unix_millis),
        etag: metadata.etag.clone(),
        executable: metadata.executable,
    }
}

fn entry_of(entry: DetailedEntry) -> streams::Entry {
    let kind = if entry.is_link {
        types::Kind::Symlink
    } else {
        entry.kind.into()
    };
    streams::Entry {
        name: entry.name,
        kind,
        details: Details {
            size: entry.size,
            modified_ms: entry.modified.map(to_unix_millis),
            etag: entry.etag,
            executable: entry.executable,
        },
        created_ms: entry.created.map(to_unix_millis),
        content_type: entry.content_type,
    }
}
