//! A call on a publishing client, for a caller who has rules by path on its scheme.
//!
//! A publisher may read a URI otherwise than the gate did, so it is sent the canonical form. Its
//! listings and resolves are parsed, so that the pipeline can filter them. Its trees are not
//! walked, so a change of a folder is refused unless the rules allow it whatever the folder holds.

use std::time::SystemTime;

use ahp_types::ROOT_RESOURCE_URI;
use ahp_types::commands::{ResourceResolveResult, ResourceType};
use alcove_core::resource::{
    Call, Entry, Error, Kind, Metadata, Operation, Reply, Result, Uri, Verb, from_unix_millis,
    sort_entries,
};
use alcove_core::sync::Reserved;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Connection;
use super::inline_if_small;
use super::message::Message;
use super::relay::publisher_failed;

/// The facts of one resource are held without a reservation, so they must be small.
const MAX_RESOLVE_ANSWER: usize = 64 * 1024;

/// One such call, which has passed the gate.
pub(super) struct ConfinedCall<'a> {
    pub publisher: &'a Connection,
    pub call: &'a Call,
    pub uri: &'a Uri,
}

/// What becomes of a call.
pub(super) enum Handling {
    Answered(Reply),
    /// It is relayed, with these params in the place of the caller's own.
    Relay(Vec<UriParam>),
}

/// A param that names a resource, and the URI that the gate judged for it.
pub(super) struct UriParam {
    pub name: &'static str,
    pub uri: String,
}

#[derive(Deserialize)]
struct Listing {
    entries: Vec<ListedEntry>,
}

#[derive(Deserialize)]
struct ListedEntry {
    name: String,
    r#type: String,
}

impl ConfinedCall<'_> {
    /// `verb` is borrowed mutably only because a shared one could not be held across a wait.
    pub async fn handle(&self, verb: &mut Verb) -> Result<Handling> {
        let operation = verb.operation();
        let destination = verb.destination().cloned();
        // Only the publisher knows where a query leads.
        let has_query = |uri: &Uri| uri.query().is_some();
        if has_query(self.uri) || destination.as_ref().is_some_and(has_query) {
            return Err(self
                .call
                .caller
                .access()
                .refusal(operation, self.uri.scheme()));
        }

        match verb {
            Verb::List => return self.list().await.map(Handling::Answered),
            Verb::Resolve { follow_links } => {
                let metadata = self.resolve(self.uri, *follow_links).await?;
                return Ok(Handling::Answered(Reply::Metadata(metadata)));
            }
            Verb::ListPage(_) | Verb::Space => {
                return Err(Error::unsupported(
                    "a published resource has no pages and no quota",
                ));
            }
            Verb::Delete { recursive: true } => self.check_tree(operation, self.uri).await?,
            _ => {}
        }

        let param = |name, uri: &Uri| UriParam {
            name,
            uri: uri.to_string(),
        };
        let Some(destination) = destination else {
            return Ok(Handling::Relay(vec![param("uri", self.uri)]));
        };
        self.check_tree(operation, self.uri).await?;
        self.check_tree(operation, &destination).await?;
        Ok(Handling::Relay(vec![
            param("source", self.uri),
            param("destination", &destination),
        ]))
    }

    /// Refuses the change of a folder whose members the rules could tell apart from it.
    async fn check_tree(&self, operation: Operation, uri: &Uri) -> Result<()> {
        let access = self.call.caller.access();
        let is_alike = match operation {
            Operation::Delete => access.allows_tree(operation, uri),
            _ => access.is_uniform_below(uri),
        };
        if is_alike {
            return Ok(());
        }

        // A copy follows a link, and the others act on the link itself.
        let follow_links = operation == Operation::Copy;
        match Error::optional(self.resolve(uri, follow_links).await) {
            Ok(found) if found.as_ref().is_none_or(|it| it.kind != Kind::Directory) => Ok(()),
            _ => Err(access.refusal(operation, uri.scheme()).context(
                "a published folder that could hold something out of reach is not changed whole",
            )),
        }
    }

    async fn list(&self) -> Result<Reply> {
        let answer = self.ask("resourceList", self.uri, json!({})).await?;
        let budget = self.call.budget.clone();
        inline_if_small(answer.json().len(), move || {
            let value = parse_entries(&answer)?;
            let reservation = budget.try_reserve(value.iter().map(Entry::weight).sum())?;
            Ok(Reply::Entries(Reserved { value, reservation }))
        })
        .await
    }

    async fn resolve(&self, uri: &Uri, follow_links: bool) -> Result<Metadata> {
        let params = json!({ "followSymlinks": follow_links });
        let answer = self.ask("resourceResolve", uri, params).await?;
        if answer.json().len() > MAX_RESOLVE_ANSWER {
            return Err(malformed());
        }
        let result: ResourceResolveResult = answer.params().map_err(|_| malformed())?;

        let kind = match result.r#type {
            ResourceType::Directory => Kind::Directory,
            ResourceType::Symlink => Kind::Symlink,
            _ => Kind::File,
        };
        let mut metadata = Metadata::new(result.uri, kind);
        metadata.size = result.size.and_then(|size| size.try_into().ok());
        metadata.modified = result.mtime.as_deref().and_then(parse_time);
        metadata.created = result.ctime.as_deref().and_then(parse_time);
        metadata.content_type = result.content_type;
        metadata.etag = result.etag;
        Ok(metadata)
    }

    async fn ask(&self, method: &str, uri: &Uri, mut params: Value) -> Result<Message> {
        params["channel"] = ROOT_RESOURCE_URI.into();
        params["uri"] = uri.to_string().into();
        self.publisher
            .request(method, params.to_string().into())
            .await
    }
}

/// Returns the entries sorted, and without the names that no URI could have.
fn parse_entries(answer: &Message) -> Result<Vec<Entry>> {
    let listing: Listing = answer.params().map_err(|_| malformed())?;
    let mut entries = Vec::new();
    for ListedEntry { name, r#type } in listing.entries {
        let is_folder = r#type == Kind::Directory.as_str();
        let kind = if is_folder {
            Kind::Directory
        } else {
            Kind::File
        };
        if Uri::is_name(name.as_bytes()) {
            entries.push(Entry::new(name, kind));
        }
    }
    sort_entries(&mut entries);
    Ok(entries)
}

fn parse_time(text: &str) -> Option<SystemTime> {
    from_unix_millis(text.parse::<jiff::Timestamp>().ok()?.as_millisecond())
}

/// The parser's own message could quote a hidden name.
fn malformed() -> Error {
    publisher_failed("gave a malformed or oversized answer")
}
