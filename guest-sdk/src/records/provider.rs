//! The provider that serves a scheme of records from its own Home.
//!
//! Several instances, and several daemons, may write to that Home at once, and there is no lock. A
//! write reads the record, merges its edit, and stores the result on condition that the version is
//! still the one that it read. If it is not, the write starts again.

use std::marker::PhantomData;
use std::time::Duration;

use serde_json::Value;

use super::storage::{self, RecordEntry, StoredRecord};
use super::{Edit, Fields, Record, Save, content, id_in, metadata, missing};
use crate::poll::Listing;
use crate::{
    Authorize, Caller, Change, Condition, Content, Delete, Describe, Description, Entry, Error,
    List, Metadata, Operation, Progress, Read, Resolve, Result, Scope, Uri, Watch, Write, announce,
};

/// How often a watch looks for what another daemon wrote.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The provider of a scheme whose records are of type `R`. It needs the grant `home = true`.
pub struct Records<R>(PhantomData<R>);

impl<R> Default for Records<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

/// The outcome of one attempt to save a record.
enum SaveOutcome {
    Saved,
    /// Another writer changed the record first, and nothing was stored.
    LostRace,
}

impl<R: Record> Records<R> {
    /// Returns the fields and the version of the record at `uri`. A retired id is "not found".
    fn fetch(uri: &Uri) -> Result<(Fields, String)> {
        let id = id_in(uri)?.ok_or_else(|| missing(uri))?;
        R::check_id(id)?;

        let stored = storage::find(id)?.ok_or_else(|| missing(uri))?;
        let fields = stored.fields.ok_or_else(|| missing(uri))?;
        Ok((fields, stored.version))
    }

    /// Deserializes a record, and fails as "invalid" if the fields do not fit `R`.
    fn deserialize(fields: &Fields) -> Result<R> {
        serde_json::from_value(Value::Object(fields.clone())).map_err(Error::invalid)
    }

    /// Returns whether there is a record at `uri` that `reader` may see without the scheme's grant.
    fn is_open_to(reader: &Caller, uri: &Uri) -> Result<bool> {
        // An unrelated file, or an id that an older version allowed, must not fail a listing.
        if R::check_id(uri.authority()).is_err() {
            return Ok(false);
        }
        let Some((fields, _version)) = Error::optional(Self::fetch(uri))? else {
            return Ok(false);
        };
        Ok(Self::deserialize(&fields)?.opens_to(reader))
    }

    /// Lists the records that `reader` may see at `uri`, which is the root or a single record.
    fn list_visible(reader: &Caller, uri: &Uri, operation: Operation) -> Result<Vec<RecordEntry>> {
        let requested_id = id_in(uri)?;
        let has_grant = reader.can(&format!("{}:{}", uri.scheme(), operation.word()));

        let mut visible = Vec::new();
        for entry in storage::list()? {
            if requested_id.is_some_and(|id| id != entry.id) {
                continue;
            }
            if has_grant || Self::is_open_to(reader, &uri.clone().with_authority(&entry.id))? {
                visible.push(entry);
            }
        }
        Ok(visible)
    }

    /// Makes one attempt to apply `edit` to the record at `uri`, and announces it if it is stored.
    fn try_save(caller: &Caller, uri: &Uri, edit: &Edit) -> Result<SaveOutcome> {
        let stored = storage::find(&edit.id)?;
        if stored.as_ref().is_some_and(StoredRecord::is_retired) {
            return Err(Error::exists(format!("{uri} was deleted for good")));
        }
        let old_fields = stored.as_ref().and_then(|stored| stored.fields.as_ref());
        let old_version = stored.as_ref().map(|stored| stored.version.as_str());
        edit.condition.check(old_version)?;

        let new_fields = edit.merged_into(old_fields.cloned().unwrap_or_default());
        let mut record = Self::deserialize(&new_fields)?;
        record.before_save(&Save {
            id: &edit.id,
            caller,
            old: old_fields.map(Self::deserialize).transpose()?,
        })?;

        let unchanged = match old_version {
            Some(version) => Condition::Matches(version.to_owned()),
            None => Condition::Absent,
        };
        if let Err(error) = storage::store(&edit.id, &record, unchanged) {
            // If the version has not moved, the store refused for a reason that will not pass.
            if storage::is_condition_failure(&error) && has_changed(&edit.id, old_version)? {
                return Ok(SaveOutcome::LostRace);
            }
            return Err(error);
        }

        match old_fields {
            Some(_) => announce(Change::updated(uri)),
            None => announce(Change::added(uri)),
        }
        Ok(SaveOutcome::Saved)
    }
}

/// Returns whether the record `id` is no longer at `old_version`, where `None` is no record.
fn has_changed(id: &str, old_version: Option<&str>) -> Result<bool> {
    let current_version = storage::find(id)?.map(|stored| stored.version);
    Ok(current_version.as_deref() != old_version)
}

/// Returns a record as a client sees it, with the id ahead of its stored fields.
fn with_id(id: &str, fields: Fields) -> Value {
    let mut record = Fields::with_capacity(fields.len() + 1);
    record.insert("id".to_owned(), id.into());
    record.extend(fields);
    Value::Object(record)
}

impl<R: Record> Read for Records<R> {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let (fields, _version) = Self::fetch(uri)?;
        Ok(content(&with_id(uri.authority(), fields)))
    }
}

impl<R: Record> List for Records<R> {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if !uri.is_root() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        let visible = Self::list_visible(caller, uri, Operation::List)?;
        let entries = visible.into_iter().map(|record| Entry::file(record.id));
        Ok(entries.collect())
    }
}

impl<R: Record> Resolve for Records<R> {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            return Ok(Metadata::directory());
        }
        let (fields, version) = Self::fetch(uri)?;
        Ok(metadata(&with_id(uri.authority(), fields), &version))
    }
}

impl<R: Record> Write for Records<R> {
    fn write(
        &mut self,
        caller: &Caller,
        uri: &Uri,
        content: Content,
        condition: Condition,
    ) -> Result<()> {
        let edit = Edit::parse(uri, &content.data, condition)?;
        R::check_id(&edit.id)?;
        let record_uri = Uri::root(uri.scheme()).with_authority(&edit.id);

        // Each lost race is another writer's success, and the call's deadline bounds the retries.
        loop {
            match Self::try_save(caller, &record_uri, &edit)? {
                SaveOutcome::Saved => return Ok(()),
                SaveOutcome::LostRace => continue,
            }
        }
    }
}

impl<R: Record> Delete for Records<R> {
    fn delete(&mut self, caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        if uri.is_root() {
            return Err(Error::invalid("the root of a scheme cannot be deleted"));
        }
        let (fields, version) = Self::fetch(uri)?;
        Self::deserialize(&fields)?.before_delete(caller)?;

        if R::RETIRES_IDS {
            storage::retire(uri.authority(), version)?;
        } else {
            storage::delete(uri.authority(), version)?;
        }
        announce(Change::deleted(uri));
        Ok(())
    }
}

impl<R: Record> Describe for Records<R> {
    fn describe(&mut self, _scheme: &str) -> Description {
        R::describe()
    }
}

impl<R: Record> Authorize for Records<R> {
    fn authorize(&mut self, reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        uri.is_root() || Self::is_open_to(reader, uri).unwrap_or(false)
    }
}

impl<R: Record> Watch for Records<R> {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let mut listing = Listing::of_records(scope);
        for record in Self::list_visible(reader, &scope.root, Operation::Watch)? {
            let version = (record.file.version, record.file.modified);
            if scope.root.is_root() {
                listing.add(record.id, version);
            } else {
                // The watch is on this one record, so the record is the listing's root.
                listing.add("", version);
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
