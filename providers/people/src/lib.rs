//! `user:`, `team:`, `project:` and `role:` serve the tables of the users file as records.
//!
//! The host keeps that file and enforces who may change what. This provider only translates between
//! resource operations and the host's private `people` interface.

mod descriptions;

use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::records::{self, Edit};
use alcove_guest::{
    Authorize, Caller, Change, Condition, Content, Delete, Describe, Description, Entry, Error,
    List, Metadata, Operation, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write, announce,
};
use serde_json::Value;

use self::alcove::private::people::{self, Table};

wit_bindgen::generate!({
    path: ["../../wit", "../../runtime/wit"],
    world: "alcove:private/people-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

/// How often a watch looks for what a command or an editor wrote to the users file.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// The provider of all four schemes.
#[derive(Default)]
struct People;

alcove_guest::export!(
    People: Read, List, Resolve, Write, Delete, Describe, Authorize, Watch;
    schemes = ["user", "team", "project", "role"], stateless
);

impl Authorize for People {
    /// Lets everybody read their own record, whatever their grants.
    fn authorize(&mut self, reader: &Caller, uri: &Uri, operation: Operation) -> bool {
        operation == Operation::Get
            && uri.scheme() == "user"
            && uri.segments().is_empty()
            && reader.person().as_deref() == Some(uri.authority())
    }
}

impl Read for People {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let (record, _etag) = fetch(uri)?;
        Ok(records::content(&record))
    }
}

impl List for People {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if !uri.is_root() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        let rows = people::versions(table_of(uri.scheme())?)?;
        Ok(rows.into_iter().map(|row| Entry::file(row.id)).collect())
    }
}

impl Resolve for People {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            return Ok(Metadata::directory());
        }
        let (record, etag) = fetch(uri)?;
        Ok(records::metadata(&record, &etag))
    }
}

impl Write for People {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let edit = Edit::parse(uri, &content.data, condition)?;
        let table = table_of(uri.scheme())?;
        let fields = Value::Object(edit.fields).to_string();
        let is_new = people::put(table, &edit.id, &fields, &edit.condition.into())?;

        // A write to the root names its record in the body.
        let record_uri = uri.clone().with_authority(&edit.id);
        if is_new {
            announce(Change::added(&record_uri));
        } else {
            announce(Change::updated(&record_uri));
        }
        Ok(())
    }
}

impl Delete for People {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        let table = table_of(uri.scheme())?;
        let Some(id) = records::id_in(uri)? else {
            return Err(Error::invalid("the root of a scheme cannot be deleted"));
        };

        people::remove(table, id)?;
        announce(Change::deleted(uri));
        Ok(())
    }
}

impl Describe for People {
    fn describe(&mut self, scheme: &str) -> Description {
        match table_of(scheme) {
            Ok(table) => descriptions::describe(table),
            Err(_) => Description::records(scheme),
        }
    }
}

impl Watch for People {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let watched_id = records::id_in(&scope.root)?;
        let table = table_of(scope.root.scheme())?;

        let mut listing = Listing::of_records(scope);
        for row in people::versions(table)? {
            match watched_id {
                None => listing.add(row.id, row.etag),
                // The watch is on this one record, so the record is the listing's root.
                Some(id) if id == row.id => listing.add("", row.etag),
                Some(_) => {}
            }
        }
        Ok(listing.since(cursor, POLL_INTERVAL))
    }

    /// Drops every announced change. An announcement brings the next poll forward, and that poll
    /// reports the change, so keeping it here would report it twice.
    fn narrow(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        _changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}

/// Returns the table that `scheme` serves. Any other scheme is "unsupported".
fn table_of(scheme: &str) -> Result<Table> {
    match scheme {
        "user" => Ok(Table::User),
        "team" => Ok(Table::Team),
        "project" => Ok(Table::Project),
        "role" => Ok(Table::Role),
        other => Err(Error::unsupported(format!(
            "builtin:people cannot serve {other}:"
        ))),
    }
}

/// Returns the record at `uri` and its etag.
fn fetch(uri: &Uri) -> Result<(Value, String)> {
    let table = table_of(uri.scheme())?;
    let id = records::id_in(uri)?.ok_or_else(|| records::missing(uri))?;

    let row = people::get(table, id)?;
    let record = serde_json::from_str(&row.json).map_err(Error::other)?;
    Ok((record, row.etag))
}
