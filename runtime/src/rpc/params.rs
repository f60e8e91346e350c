//! Parses the params of the protocol's resource methods into a request.
//!
//! The params types of `ahp-types` own their strings, which would copy a write's data once more,
//! and they need a `channel`, which some clients leave out. So these borrow from the message.

use std::borrow::Cow;
use std::fmt;

use ahp_types::ROOT_RESOURCE_URI;
use alcove_core::resource::{
    Error, Operation, Request, Result, Transfer, Uri, Verb, Write, WriteMode,
};
use base64::Engine;
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::extensions::{Extensions, GET_SPACE, SET_ATTRIBUTES, WireAttributes};
use super::message::Message;
use super::payload::BASE64;
use crate::host::Host;
use crate::watch::{Globs, Target};

/// Returns the operation of a resource method, and `None` for any other method.
pub(super) fn operation_of(method: &str) -> Option<Operation> {
    Some(match method {
        "resourceRead" => Operation::Get,
        "resourceList" => Operation::List,
        "resourceResolve" | GET_SPACE => Operation::Resolve,
        "createResourceWatch" => Operation::Watch,
        "resourceWrite" | SET_ATTRIBUTES => Operation::Put,
        "resourceDelete" => Operation::Delete,
        "resourceMkdir" => Operation::Mkdir,
        "resourceMove" => Operation::Move,
        "resourceCopy" => Operation::Copy,
        "resourceRequest" => Operation::Access,
        _ => return None,
    })
}

/// Clients' URI libraries spell the root channel in each of these ways.
pub(super) fn is_root_channel(channel: &str) -> bool {
    matches!(
        channel,
        ROOT_RESOURCE_URI | "ahp-root:" | "ahp-root:/" | "ahp-root:///"
    )
}

pub(super) fn require_root_channel(channel: Option<&str>) -> Result<()> {
    match channel {
        Some(other) if !is_root_channel(other) => Err(Error::invalid(format!(
            "the channel must be ahp-root://, not {other:?}"
        ))),
        _ => Ok(()),
    }
}

/// A request, and what its answer needs besides the store's reply.
pub(super) struct Decoded {
    pub request: Request,
    pub format: ResultFormat,
    /// It is set for a watch, whose channel is made of it.
    pub watch_target: Option<Target>,
}

/// How the client wants its result.
pub(super) struct ResultFormat {
    /// It is `None` where the client leaves the choice to the host.
    pub encoding: Option<WireEncoding>,
    /// The URI of a resolve as the client spelled it. It is empty for other methods.
    pub sent_uri: String,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub(super) enum WireEncoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "base64")]
    Base64,
}

pub(super) fn decode(host: &Host, operation: Operation, message: &Message) -> Result<Decoded> {
    let mut params: Params = message.params()?;
    require_root_channel(params.channel.as_ref().map(Text::as_str))?;

    let mut format = ResultFormat {
        encoding: params.encoding,
        sent_uri: String::new(),
    };
    let recursive = params.recursive.unwrap_or(false);
    let uri = || params_uri(host, "uri", params.uri.as_ref());
    let mut watch_target = None;

    let request = match operation {
        Operation::Get => Request::new(uri()?, Verb::Get),
        Operation::List => match Extensions::parse(params.meta)?.page {
            Some(page) => Request::new(uri()?, Verb::ListPage(page.into())),
            None => Request::new(uri()?, Verb::List),
        },
        Operation::Mkdir => Request::new(uri()?, Verb::Mkdir),
        Operation::Delete => Request::new(uri()?, Verb::Delete { recursive }),
        Operation::Put if message.method() == SET_ATTRIBUTES => {
            let attributes = WireAttributes {
                modified_ms: params.modified_ms,
                executable: params.executable,
            };
            Request::new(uri()?, Verb::SetAttributes(attributes.try_into()?))
        }
        Operation::Put => Request::new(uri()?, Verb::Put(params.into_write()?)),
        Operation::Move => params.transfer(host, Verb::Move)?,
        Operation::Copy => params.transfer(host, Verb::Copy)?,
        Operation::Access => {
            let write = params.write.unwrap_or(false);
            Request::new(uri()?, Verb::Access { write })
        }
        Operation::Resolve if message.method() == GET_SPACE => Request::new(uri()?, Verb::Space),
        Operation::Resolve => {
            format.sent_uri = required("uri", params.uri.as_ref())?.as_str().to_owned();
            let follow_links = params.follow_symlinks.unwrap_or(true);
            Request::new(uri()?, Verb::Resolve { follow_links })
        }
        Operation::Watch => {
            let root = required("uri", params.uri.as_ref())?.as_str().to_owned();
            let globs = Globs {
                includes: params.includes.take().unwrap_or_default().items,
                excludes: params.excludes.take().unwrap_or_default().items,
            };
            let target = watch_target.insert(host.watch_target(root, recursive, globs)?);
            Request::watch(target.scope.clone())
        }
    };
    Ok(Decoded {
        request,
        format,
        watch_target,
    })
}

/// The params of all the resource methods. No two methods give one name two meanings.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Params<'a> {
    channel: Option<Text<'a>>,
    uri: Option<Text<'a>>,
    source: Option<Text<'a>>,
    destination: Option<Text<'a>>,
    encoding: Option<WireEncoding>,
    data: Option<Data<'a>>,
    content_type: Option<String>,
    mode: Option<Mode>,
    position: Option<u64>,
    create_only: Option<bool>,
    if_match: Option<String>,
    follow_symlinks: Option<bool>,
    recursive: Option<bool>,
    fail_if_exists: Option<bool>,
    includes: Option<GlobList>,
    excludes: Option<GlobList>,
    /// Reading is always asked about, so only its type is checked.
    #[serde(rename = "read")]
    _read: Option<bool>,
    write: Option<bool>,
    modified_ms: Option<i64>,
    executable: Option<bool>,
    #[serde(rename = "_meta", borrow)]
    meta: Option<&'a RawValue>,
}

impl Params<'_> {
    fn transfer(&self, host: &Host, verb: fn(Transfer) -> Verb) -> Result<Request> {
        let source = params_uri(host, "source", self.source.as_ref())?;
        let transfer = Transfer {
            destination: params_uri(host, "destination", self.destination.as_ref())?,
            fail_if_exists: self.fail_if_exists.unwrap_or(false),
        };
        Ok(Request::new(source, verb(transfer)))
    }

    fn into_write(self) -> Result<Write> {
        let Data(text) = required("data", self.data)?;
        let data = match required("encoding", self.encoding)? {
            WireEncoding::Utf8 => text.into_owned(),
            WireEncoding::Base64 => BASE64
                .decode(&*text)
                .map_err(|error| Error::invalid(format!("data is not base64: {error}")))?,
        };
        let mode = match self.mode {
            None | Some(Mode::Truncate) => WriteMode::Truncate,
            Some(Mode::Append) => WriteMode::Append,
            Some(Mode::Insert) => WriteMode::Insert,
        };

        let mut write = Write::new(data).splice(mode, self.position.unwrap_or(0));
        write.content_type = self.content_type;
        write.create_only = self.create_only.unwrap_or(false);
        write.if_match = self.if_match;
        if let Some(attributes) = Extensions::parse(self.meta)?.attributes {
            write.attributes = attributes.try_into()?;
        }
        Ok(write)
    }
}

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("the params lack `{name}`")))
}

fn params_uri(host: &Host, name: &str, text: Option<&Text>) -> Result<Uri> {
    host.parse_uri(required(name, text)?.as_str())
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Truncate,
    Append,
    Insert,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "struct Globs")]
struct GlobList {
    items: Vec<String>,
}

/// Text that is borrowed from the message unless it has an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl Text<'_> {
    fn as_str(&self) -> &str {
        &self.0
    }
}

/// A string taken as bytes. That skips a slow check, which the envelope has passed already.
struct Data<'a>(Cow<'a, [u8]>);

impl<'de: 'a, 'a> Deserialize<'de> for Data<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(DataVisitor)
    }
}

struct DataVisitor;

impl<'de> de::Visitor<'de> for DataVisitor {
    type Value = Data<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E: de::Error>(self, plain: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Data(plain.into()))
    }

    /// The message is UTF-8, so only an escape can make the string anything else.
    fn visit_bytes<E: de::Error>(self, unescaped: &[u8]) -> Result<Self::Value, E> {
        simdutf8::basic::from_utf8(unescaped).map_err(|_| E::custom("half a surrogate pair"))?;
        Ok(Data(unescaped.to_vec().into()))
    }
}
