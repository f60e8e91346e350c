//! What Alcove adds to the protocol's params, in their `_meta` and in methods of its own.

use alcove_core::resource::{
    Attributes, Error, MAX_PAGE_ENTRIES, PageRequest, Result, from_unix_millis,
};
use serde::Deserialize;
use serde_json::value::RawValue;

/// The method that sets a file's attributes and leaves its content alone.
pub(super) const SET_ATTRIBUTES: &str = "alcove/setAttributes";

/// The method that tells the room in the disk or the quota that a resource counts against.
pub(super) const GET_SPACE: &str = "alcove/getSpace";

/// The method that lists the roots of the schemes and the team folders that the caller may list.
pub(super) const LIST_ROOTS: &str = "alcove/listRoots";

/// The method that lists the tops of what the caller reaches, which may lie deep below the roots.
pub(super) const LIST_PLACES: &str = "alcove/listPlaces";

/// Our keys of a request's `_meta`.
#[derive(Default, Deserialize)]
pub(super) struct Extensions {
    #[serde(rename = "alcove.page")]
    pub page: Option<WirePage>,
    #[serde(rename = "alcove.attributes")]
    pub attributes: Option<WireAttributes>,
}

impl Extensions {
    /// Any other key is a client's own business, and so is a `_meta` that is no object.
    pub fn parse(meta: Option<&RawValue>) -> Result<Self> {
        match meta.map(RawValue::get) {
            Some(json) if json.starts_with('{') => serde_json::from_str(json)
                .map_err(|error| Error::invalid(format!("`_meta` is malformed: {error}"))),
            _ => Ok(Self::default()),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WirePage {
    cursor: Option<String>,
    limit: Option<usize>,
}

impl From<WirePage> for PageRequest {
    fn from(page: WirePage) -> Self {
        Self {
            cursor: page.cursor,
            limit: page.limit.unwrap_or(MAX_PAGE_ENTRIES),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct WireAttributes {
    pub modified_ms: Option<i64>,
    pub executable: Option<bool>,
}

impl TryFrom<WireAttributes> for Attributes {
    type Error = Error;

    fn try_from(wire: WireAttributes) -> Result<Self> {
        let mut attributes = Self::new();
        if let Some(millis) = wire.modified_ms {
            let time = from_unix_millis(millis);
            attributes.modified = Some(time.ok_or_else(|| Error::invalid("no such modifiedMs"))?);
        }
        attributes.executable = wire.executable;
        Ok(attributes)
    }
}
