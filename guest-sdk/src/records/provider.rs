use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::shelf::{self, Kept};
use super::{Edit, Fields, content, id_in, metadata, missing};
use crate::files::Info;
use crate::poll::Listing;
use crate::{
    Authorize, Caller, Change, Condition, Content, Delete, Describe, Description, Entry, Error,
    ErrorKind, List, Metadata, Operation, Progress, Read, Resolve, Result, Scope, Uri, Watch,
    Write, announce,
};

/// How often a watch looks for what another daemon wrote.
const POLL: Duration = Duration::from_secs(2);

/// One kind of record. Deserializing is its first validation; its `id` is kept beside it.
pub trait Record: Serialize + DeserializeOwned {
    /// Whether a deleted id can never be made again.
    const RETIRES_IDS: bool = false;

    /// The scheme's title, and its manifest if it has one.
    fn describe() -> Description;

    /// By default an id is 1 to 128 letters, digits, `-`, `_` and `.`, with no dot first.
    fn check_id(id: &str) -> Result<()> {
        let plain = id.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if plain && (1..=128).contains(&id.len()) && !id.starts_with('.') {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "{id:?} is not an id: use up to 128 letters, digits, -, _ and ."
        )))
    }

    /// Checks the record, and fills in what is missing, just before it is stored.
    fn before_save(&mut self, _save: &Save<Self>) -> Result<()> {
        Ok(())
    }

    /// May refuse a delete that the grant allows.
    fn before_delete(&self, _caller: &Caller) -> Result<()> {
        Ok(())
    }

    /// Whether `reader` sees this record without the scheme's grant. Export `Authorize` for it to
    /// count; the root is then open to everyone, and lists only what they see.
    fn opens_to(&self, _reader: &Caller) -> bool {
        false
    }
}

/// A write that is about to be stored.
#[non_exhaustive]
pub struct Save<'a, R> {
    /// The record's id.
    pub id: &'a str,
    /// Who writes.
    pub caller: &'a Caller<'a>,
    /// The record as it is stored, unless it is new.
    pub old: Option<R>,
}

impl<R: Record> Save<'_, R> {
    /// Reserves `value` for this record for as long as the record exists, and is false if another
    /// has it. Of two that race, one wins. Call it last: after a failed save it stays taken for a
    /// minute, and for as long as a later record of that id exists.
    pub fn claim(&self, value: &str) -> Result<bool> {
        super::claims::claim(value, self.id)
    }
}

/// The provider of a scheme of `R`. It needs `home = true`.
pub struct Records<R>(PhantomData<R>);

impl<R> Default for Records<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<R: Record> Records<R> {
    fn fetch(uri: &Uri) -> Result<(Fields, String)> {
        let id = id_in(uri)?.ok_or_else(|| missing(uri))?;
        R::check_id(id)?;
        shelf::find(id)?
            .and_then(|kept| Some((kept.fields?, kept.version)))
            .ok_or_else(|| missing(uri))
    }

    fn shown(uri: &Uri) -> Result<(Value, String)> {
        let (fields, version) = Self::fetch(uri)?;
        let id = ("id".to_owned(), uri.authority().into());
        Ok((
            Value::Object([id].into_iter().chain(fields).collect()),
            version,
        ))
    }

    fn is_open(reader: &Caller, uri: &Uri) -> Result<bool> {
        // A stray file, or an id that an older version allowed, must not fail a listing.
        if R::check_id(uri.authority()).is_err() {
            return Ok(false);
        }
        let Some((fields, _)) = Error::optional(Self::fetch(uri))? else {
            return Ok(false);
        };
        Ok(shelf::typed::<R>(&fields)?.opens_to(reader))
    }

    /// The records at or under `uri` that `reader` may see.
    fn visible(reader: &Caller, uri: &Uri, operation: Operation) -> Result<Vec<(String, Info)>> {
        let (only, sees_all) = (
            id_in(uri)?,
            reader.can(&format!("{}:{}", uri.scheme(), operation.word())),
        );
        let mut visible = Vec::new();
        for (id, file) in shelf::all()?
            .into_iter()
            .filter(|(id, _)| only.is_none_or(|only| only == id))
        {
            if sees_all || Self::is_open(reader, &uri.clone().with_authority(&id))? {
                visible.push((id, file));
            }
        }
        Ok(visible)
    }

    /// False if another writer came first.
    fn try_save(caller: &Caller, uri: &Uri, edit: &Edit) -> Result<bool> {
        let (old, version) = match shelf::find(&edit.id)? {
            Some(Kept { fields: None, .. }) => {
                return Err(Error::exists(format!("{uri} was deleted for good")));
            }
            Some(Kept { fields, version }) => (fields, Some(version)),
            None => (None, None),
        };
        edit.condition.check(version.as_deref())?;
        let mut record: R = shelf::typed(&edit.merged_into(old.clone().unwrap_or_default()))?;
        record.before_save(&Save {
            id: &edit.id,
            caller,
            old: old.as_ref().map(shelf::typed).transpose()?,
        })?;
        match shelf::store(
            &edit.id,
            &record,
            version
                .clone()
                .map_or(Condition::Absent, Condition::Matches),
        ) {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Exists) => {
                // With the version unmoved, the store refuses for a reason that will not pass.
                return if shelf::find(&edit.id)?.map(|kept| kept.version) == version {
                    Err(error)
                } else {
                    Ok(false)
                };
            }
            stored => stored?,
        }
        announce(if old.is_some() {
            Change::updated(uri)
        } else {
            Change::added(uri)
        });
        Ok(true)
    }
}

impl<R: Record> Read for Records<R> {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(content(&Self::shown(uri)?.0))
    }
}

impl<R: Record> List for Records<R> {
    fn list(&mut self, caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if !uri.is_root() {
            return Err(Error::not_found(format!("{uri} is not a directory")));
        }
        Ok(Self::visible(caller, uri, Operation::List)?
            .into_iter()
            .map(|(id, _)| Entry::file(id))
            .collect())
    }
}

impl<R: Record> Resolve for Records<R> {
    fn resolve(&mut self, _caller: &Caller, uri: &Uri, _follow_links: bool) -> Result<Metadata> {
        if uri.is_root() {
            return Ok(Metadata::directory());
        }
        Self::shown(uri).map(|(record, version)| metadata(&record, &version))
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
        let uri = Uri::root(uri.scheme()).with_authority(&edit.id);
        // Each lost round is another writer's success, and the call's deadline bounds the rounds.
        while !Self::try_save(caller, &uri, &edit)? {}
        Ok(())
    }
}

impl<R: Record> Delete for Records<R> {
    fn delete(&mut self, caller: &Caller, uri: &Uri, _recursive: bool) -> Result<()> {
        if uri.is_root() {
            return Err(Error::invalid("the root of a scheme cannot be deleted"));
        }
        let (fields, version) = Self::fetch(uri)?;
        shelf::typed::<R>(&fields)?.before_delete(caller)?;
        shelf::remove(uri.authority(), version, R::RETIRES_IDS)?;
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
        uri.is_root() || Self::is_open(reader, uri).unwrap_or(false)
    }
}

impl<R: Record> Watch for Records<R> {
    fn poll(&mut self, reader: &Caller, scope: &Scope, cursor: Option<&[u8]>) -> Result<Progress> {
        let mut listing = Listing::of_records(scope);
        for (id, file) in Self::visible(reader, &scope.root, Operation::Watch)? {
            listing.add(
                if scope.root.is_root() {
                    id
                } else {
                    String::new()
                },
                (file.version, file.modified),
            );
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
