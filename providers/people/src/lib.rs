//! `user:`, `team:`, `project:` and `role:`. The host keeps the file, and enforces who may change what.

mod descriptions;

use std::time::Duration;

use alcove_guest::poll::Listing;
use alcove_guest::records::{Edit, content, id_in, metadata, missing};
use alcove_guest::{
    Caller, Change, Condition, Content, Delete, Describe, Description, Entry, Error, List,
    Metadata, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write, announce,
};
use serde_json::Value;

use self::alcove::private::people::{self, Table};

wit_bindgen::generate!({
    path: ["../../wit", "../../runtime/wit"],
    world: "alcove:private/people-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

/// How often a watch looks for what a command or an editor wrote.
const POLL: Duration = Duration::from_secs(1);

#[derive(Default)]
struct People;

alcove_guest::export!(
    People: Read, List, Resolve, Write, Delete, Describe, Watch;
    schemes = ["user", "team", "project", "role"], stateless
);

fn table(scheme: &str) -> Result<Table> {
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

fn fetch(uri: &Uri) -> Result<(Value, String)> {
    let row = people::get(
        table(uri.scheme())?,
        id_in(uri)?.ok_or_else(|| missing(uri))?,
    )?;
    Ok((
        serde_json::from_str(&row.json).map_err(Error::other)?,
        row.etag,
    ))
}

impl Read for People {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(content(&fetch(uri)?.0))
    }
}

impl List for People {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if !uri.is_root() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        Ok(people::versions(table(uri.scheme())?)?
            .into_iter()
            .map(|version| Entry::file(version.id))
            .collect())
    }
}

impl Resolve for People {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            Ok(Metadata::directory())
        } else {
            fetch(uri).map(|(record, etag)| metadata(&record, &etag))
        }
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
        let Edit {
            id,
            fields,
            condition,
            ..
        } = Edit::parse(uri, &content.data, condition)?;
        let is_new = people::put(
            table(uri.scheme())?,
            &id,
            &Value::from(fields).to_string(),
            &condition.into(),
        )?;
        let uri = uri.clone().with_authority(&id);
        announce(if is_new {
            Change::added(&uri)
        } else {
            Change::updated(&uri)
        });
        Ok(())
    }
}

impl Delete for People {
    fn delete(&mut self, _caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        people::remove(
            table(uri.scheme())?,
            id_in(uri)?.ok_or_else(|| Error::invalid("the root of a scheme cannot be deleted"))?,
        )?;
        announce(Change::deleted(uri));
        Ok(())
    }
}

impl Describe for People {
    fn describe(&mut self, scheme: &str) -> Description {
        table(scheme).map_or_else(|_| Description::records(scheme), descriptions::of)
    }
}

impl Watch for People {
    fn poll(&mut self, _reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let (only, mut listing) = (id_in(&scope.root)?, Listing::of_records(scope));
        for version in people::versions(table(scope.root.scheme())?)? {
            match only {
                None => listing.add(version.id, version.etag),
                Some(id) if id == version.id => listing.add("", version.etag),
                Some(_) => {}
            }
        }
        Ok(listing.since(cursor, POLL))
    }

    /// The poll that an announcement brings forward reports it, and only once.
    fn narrow(
        &mut self,
        _reader: &Caller,
        _scope: &Scope,
        _changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        Ok(Vec::new())
    }
}
