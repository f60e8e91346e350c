//! The module `records`.

use alcove_guest::records::{self, Edit, Fields, Record, Records, Save};
use alcove_guest::{Caller, Condition, Content, Description, Error, Metadata, Result, Uri};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A record that implements only what is required, so that a new requirement fails to compile.
#[derive(Serialize, Deserialize)]
pub struct Task;

impl Record for Task {
    fn describe() -> Description {
        Description::records("Tasks")
    }
}

/// A record that overrides every default.
#[derive(Serialize, Deserialize)]
pub struct Account;

impl Record for Account {
    const RETIRES_IDS: bool = true;

    fn describe() -> Description {
        Description::records("Accounts")
    }

    fn check_id(id: &str) -> Result<()> {
        Task::check_id(id)
    }

    fn before_save(&mut self, save: &Save<Self>) -> Result<()> {
        let _: &str = save.id;
        let _: &Caller = save.caller;
        let _: &Option<Self> = &save.old;
        let _: bool = save.claim("value")?;
        Ok(())
    }

    fn before_delete(&self, _caller: &Caller) -> Result<()> {
        Ok(())
    }

    fn opens_to(&self, _reader: &Caller) -> bool {
        true
    }
}

/// The provider has a default whatever its parameter is.
pub fn provider<R>() -> Records<R> {
    Records::default()
}

/// A bound of `Record` is enough to serialize and deserialize.
pub fn round_trip<R: Record>(record: &R) -> serde_json::Result<R> {
    serde_json::from_value(serde_json::to_value(record)?)
}

pub fn functions() {
    let _: fn(&Uri) -> Result<Option<&str>> = records::id_in;
    let _: fn(&Uri) -> Error = records::missing;
    let _: fn(&Value) -> Content = records::content;
    let _: fn(&Value, &str) -> Metadata = records::metadata;
}

pub fn edit(uri: &Uri, body: &[u8], record: Map<String, Value>) -> Result<()> {
    let edit: Edit = Edit::parse(uri, body, Condition::Any)?;
    let _: Fields = edit.merged_into(record);
    let _: String = edit.id;
    let _: Fields = edit.fields;
    let _: Condition = edit.condition;
    Ok(())
}
