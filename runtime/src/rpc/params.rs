//! From the params of the ten resource methods to a request.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use serde::{Deserialize, Deserializer, de};

use super::message::Message;
use super::payload::BASE64;
use crate::host::{Host, Request};
use crate::watch::Target;
use alcove_core::resource::{Error, Operation, Result, Write, WriteMode};

pub(super) fn operation_of(method: &str) -> Option<Operation> {
    Some(match method {
        "resourceRead" => Operation::Get,
        "resourceList" => Operation::List,
        "resourceResolve" => Operation::Resolve,
        "createResourceWatch" => Operation::Watch,
        "resourceWrite" => Operation::Put,
        "resourceDelete" => Operation::Delete,
        "resourceMkdir" => Operation::Mkdir,
        "resourceMove" => Operation::Move,
        "resourceCopy" => Operation::Copy,
        "resourceRequest" => Operation::Request,
        _ => return None,
    })
}

pub(super) fn is_root_channel(channel: &str) -> bool {
    matches!(
        channel,
        super::ROOT_CHANNEL | "ahp-root:" | "ahp-root:/" | "ahp-root:///"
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

/// Text that is borrowed from the message unless it has an escape.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A string taken as bytes, which skips a slow check that the envelope has passed already.
/// Only its escapes can make it other than UTF-8.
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

    fn visit_bytes<E: de::Error>(self, unescaped: &[u8]) -> Result<Self::Value, E> {
        simdutf8::basic::from_utf8(unescaped).map_err(|_| E::custom("half a surrogate pair"))?;
        Ok(Data(unescaped.to_vec().into()))
    }
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
enum Encoding {
    #[serde(rename = "utf-8")]
    Utf8,
    #[serde(rename = "base64")]
    Base64,
}

#[derive(Deserialize)]
#[serde(remote = "WriteMode", rename_all = "lowercase")]
enum Mode {
    Truncate,
    Append,
    Insert,
}

#[derive(Deserialize)]
struct GivenMode(#[serde(with = "Mode")] WriteMode);

#[derive(Deserialize)]
struct Globs {
    items: Vec<String>,
}

/// No two methods give one name two meanings.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Params<'a> {
    channel: Option<Text<'a>>,
    uri: Option<Text<'a>>,
    source: Option<Text<'a>>,
    destination: Option<Text<'a>>,
    encoding: Option<Encoding>,
    data: Option<Data<'a>>,
    content_type: Option<String>,
    mode: Option<GivenMode>,
    position: Option<u64>,
    create_only: Option<bool>,
    if_match: Option<String>,
    follow_symlinks: Option<bool>,
    recursive: Option<bool>,
    fail_if_exists: Option<bool>,
    includes: Option<Globs>,
    excludes: Option<Globs>,
    #[serde(rename = "read")]
    _read: Option<bool>,
    write: Option<bool>,
}

pub(super) struct Decoded {
    pub request: Request,
    pub wants_base64: bool,
    pub watched: Option<Target>,
    /// The URI of a resolve, as it was sent.
    pub resolved: String,
}

fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::invalid(format!("the params lack `{name}`")))
}

pub(super) fn decode(host: &Host, operation: Operation, message: &Message) -> Result<Decoded> {
    let params: Params = message.params()?;
    require_root_channel(params.channel.as_ref().map(|channel| &*channel.0))?;
    let settle = |name, text: &Option<Text>| host.settle(&required(name, text.as_ref())?.0);
    let (uri, recursive) = (
        || settle("uri", &params.uri),
        params.recursive.unwrap_or(false),
    );
    let ends = || {
        Ok::<_, Error>((
            settle("source", &params.source)?,
            settle("destination", &params.destination)?,
        ))
    };
    let (fail_if_exists, mut watched) = (params.fail_if_exists.unwrap_or(false), None);
    let request = match operation {
        Operation::Get => Request::Read(uri()?),
        Operation::List => Request::List(uri()?),
        Operation::Resolve => Request::Resolve {
            uri: uri()?,
            follow_links: params.follow_symlinks.unwrap_or(true),
        },
        Operation::Delete => Request::Delete {
            uri: uri()?,
            recursive,
        },
        Operation::Mkdir => Request::Mkdir(uri()?),
        Operation::Request => Request::Ask {
            uri: uri()?,
            write: params.write.unwrap_or(false),
        },
        Operation::Move => ends().map(|(source, destination)| Request::Move {
            source,
            destination,
            fail_if_exists,
        })?,
        Operation::Copy => ends().map(|(source, destination)| Request::Copy {
            source,
            destination,
            fail_if_exists,
        })?,
        Operation::Watch => {
            let [includes, excludes] = [params.includes, params.excludes]
                .map(|globs| globs.map_or(Vec::new(), |globs| globs.items));
            let target = host.watch_target(
                required("uri", params.uri.as_ref())?.0.to_string(),
                recursive,
                includes,
                excludes,
            )?;
            Request::Watch(watched.insert(target).scope.clone())
        }
        Operation::Put => {
            let (uri, Data(text)) = (uri()?, required("data", params.data)?);
            let data = match required("encoding", params.encoding)? {
                Encoding::Utf8 => text.into_owned(),
                Encoding::Base64 => BASE64
                    .decode(&*text)
                    .map_err(|error| Error::invalid(format!("data is not base64: {error}")))?,
            };
            let (mode, position) = (
                params.mode.map(|mode| mode.0).unwrap_or_default(),
                params.position.unwrap_or(0),
            );
            let (content_type, create_only, if_match) = (
                params.content_type,
                params.create_only.unwrap_or(false),
                params.if_match,
            );
            Request::Write {
                uri,
                write: Write {
                    data,
                    content_type,
                    mode,
                    position,
                    create_only,
                    if_match,
                },
            }
        }
    };
    let resolved = params
        .uri
        .filter(|_| operation == Operation::Resolve)
        .map(|uri| uri.0.into_owned());
    let wants_base64 = params.encoding == Some(Encoding::Base64);
    Ok(Decoded {
        request,
        wants_base64,
        watched,
        resolved: resolved.unwrap_or_default(),
    })
}
