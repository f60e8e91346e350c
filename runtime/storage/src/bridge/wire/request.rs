//! Parses one JSON call, and checks that it has the fields of its action.

use alcove_core::resource::{Condition, Error, Operation, Result, Uri};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use crate::bridge::team::authority_of;
use crate::bridge::{HomeAction, check_length};

/// A call whose fields are those that its action takes.
pub struct HomeRequest {
    pub(super) action: WireAction,
    pub(super) team: Option<String>,
    /// The `path`, `folder`, `name`, `engine` or `source`. Each action takes exactly one of them.
    pub(super) target: String,
    pub(super) destination: String,
    pub(super) data: Vec<u8>,
    pub(super) condition: Condition,
    pub(super) recursive: Option<bool>,
    pub(super) fail_if_exists: bool,
}

/// Every field that any call has. A tagged enum would be neater, but serde would first copy the
/// whole call, whatever its size.
///
/// Serde's messages quote the name of this type.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fields {
    action: WireAction,
    team: Option<String>,
    path: Option<String>,
    folder: Option<String>,
    name: Option<String>,
    engine: Option<String>,
    source: Option<String>,
    destination: Option<String>,
    data: Option<String>,
    #[serde(rename = "if")]
    condition: Option<WireCondition>,
    recursive: Option<bool>,
    fail_if_exists: Option<bool>,
}

/// The `action` field of a call.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum WireAction {
    Read,
    Stat,
    Write,
    Delete,
    Mkdir,
    Rename,
    Copy,
    List,
    IndexGet,
    IndexPut,
    IndexList,
    IndexDelete,
}

/// The `if` field of a call.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum WireCondition {
    Any,
    Absent,
    Version(String),
}

impl HomeRequest {
    /// Parses the JSON of one call. It takes as long as the call is large, so it may block.
    pub fn parse(text: &[u8]) -> Result<Self> {
        // Serde's error is not kept as the source, because it can quote any amount of the call.
        let fields: Fields = serde_json::from_slice(text)
            .map_err(|error| Error::invalid(format!("the call is not valid: {error}")))?;
        fields.check_presence()?;
        fields.check_lengths()?;

        let folder = fields.folder.map(without_trailing_slash);
        let target = fields
            .path
            .or(folder)
            .or(fields.name)
            .or(fields.engine)
            .or(fields.source);
        let condition = match fields.condition {
            Some(WireCondition::Version(version)) => Condition::Matches(version),
            Some(WireCondition::Absent) => Condition::Absent,
            Some(WireCondition::Any) | None => Condition::Any,
        };

        Ok(Self {
            action: fields.action,
            team: fields.team,
            target: target.unwrap_or_default(),
            destination: fields.destination.unwrap_or_default(),
            data: decode_data(fields.data.unwrap_or_default())?,
            condition,
            recursive: fields.recursive,
            fail_if_exists: fields.fail_if_exists.unwrap_or(false),
        })
    }

    /// Returns the operation on `home:` that the request amounts to.
    pub fn operation(&self) -> Operation {
        self.action.home_action().operation()
    }

    /// Returns the one or two URIs that the request names, as the audit log shows them.
    pub fn uris(&self) -> String {
        let authority = authority_of(self.team.as_deref().unwrap_or_default());
        let uri = |path: &str| format!("home://{authority}/{}", Uri::encode_path(path.as_bytes()));

        match self.action {
            WireAction::Rename | WireAction::Copy => {
                format!("{} {}", uri(&self.target), uri(&self.destination))
            }
            WireAction::IndexGet
            | WireAction::IndexPut
            | WireAction::IndexList
            | WireAction::IndexDelete => format!("{}?index={}", uri(""), self.target),
            _ => uri(&self.target),
        }
    }

    /// Returns the size of the file that the request writes.
    pub fn bytes_written(&self) -> usize {
        self.data.len()
    }
}

impl Fields {
    /// Refuses a call that lacks a field which its action needs, or has one that it does not take.
    fn check_presence(&self) -> Result<()> {
        let presence = [
            ("path", self.path.is_some()),
            ("folder", self.folder.is_some()),
            ("name", self.name.is_some()),
            ("engine", self.engine.is_some()),
            ("source", self.source.is_some()),
            ("destination", self.destination.is_some()),
            ("data", self.data.is_some()),
            ("if", self.condition.is_some()),
            ("recursive", self.recursive.is_some()),
            ("fail_if_exists", self.fail_if_exists.is_some()),
        ];

        for (field, is_present) in presence {
            let is_required = self.action.required_fields().contains(&field);
            let is_optional = self.action.optional_field() == Some(field);
            if is_present != is_required && !is_optional {
                let problem = if is_present { "unknown" } else { "missing" };
                return Err(Error::invalid(format!(
                    "{problem} field `{field}` for this action"
                )));
            }
        }
        Ok(())
    }

    /// Refuses an overlong name before any message or log quotes it.
    fn check_lengths(&self) -> Result<()> {
        let names = [
            &self.team,
            &self.path,
            &self.folder,
            &self.name,
            &self.engine,
            &self.source,
            &self.destination,
        ];
        for name in names.into_iter().flatten() {
            check_length(name)?;
        }
        Ok(())
    }
}

impl WireAction {
    /// Returns what the action counts as when grants are checked.
    pub fn home_action(self) -> HomeAction {
        match self {
            Self::Read | Self::IndexGet => HomeAction::Read,
            Self::Stat => HomeAction::Stat,
            Self::Write | Self::IndexPut => HomeAction::Write,
            Self::Delete | Self::IndexDelete => HomeAction::Delete,
            Self::Mkdir => HomeAction::Mkdir,
            Self::Rename => HomeAction::Move,
            Self::Copy => HomeAction::Copy,
            Self::List | Self::IndexList => HomeAction::List,
        }
    }

    fn required_fields(self) -> &'static [&'static str] {
        match self {
            Self::Read | Self::Stat | Self::Mkdir => &["path"],
            Self::Write => &["path", "data", "if"],
            Self::Delete => &["path", "if"],
            Self::Rename | Self::Copy => &["source", "destination"],
            Self::List => &["folder"],
            Self::IndexGet => &["name"],
            Self::IndexPut => &["name", "data", "if"],
            Self::IndexList => &["engine"],
            Self::IndexDelete => &["name", "if"],
        }
    }

    /// Returns the field that the action may add, besides `team`, which any action may.
    fn optional_field(self) -> Option<&'static str> {
        match self {
            Self::Delete | Self::List => Some("recursive"),
            Self::Rename | Self::Copy => Some("fail_if_exists"),
            _ => None,
        }
    }
}

fn without_trailing_slash(mut folder: String) -> String {
    if folder.ends_with('/') {
        folder.pop();
    }
    folder
}

fn decode_data(base64: String) -> Result<Vec<u8>> {
    STANDARD
        .decode(base64)
        .map_err(|error| Error::invalid(format!("data is not base64: {error}")).with_source(error))
}
