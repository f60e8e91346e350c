//! `PROPFIND`, which tells of a resource and of its children.

use alcove_guest::http::Request;
use alcove_guest::streaming::PageEntry;
use alcove_guest::tree::is_name;
use alcove_guest::{Error, Kind, Metadata, Result, Uri};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::server::{DRAFT_PREFIX, MULTI_STATUS, check, directory_request, plain_etag, request};

const QUERY: &str = r#"<?xml version="1.0" encoding="utf-8"?>
<propfind xmlns="DAV:"><prop>
<resourcetype/><getcontentlength/><getlastmodified/><getetag/><getcontenttype/>
</prop></propfind>"#;

#[derive(Deserialize)]
struct MultiStatus {
    response: Vec<Described>,
}

#[derive(Deserialize)]
struct Described {
    href: String,
    #[serde(default)]
    propstat: Vec<PropStat>,
}

/// Some properties, and whether the server has them.
#[derive(Deserialize)]
struct PropStat {
    prop: Properties,
    status: String,
}

#[derive(Deserialize)]
struct Properties {
    resourcetype: Option<ResourceType>,
    getcontentlength: Option<String>,
    getlastmodified: Option<String>,
    getetag: Option<String>,
    getcontenttype: Option<String>,
}

#[derive(Deserialize)]
struct ResourceType {
    collection: Option<IgnoredAny>,
}

/// What the server says of one resource.
pub struct Found {
    pub metadata: Metadata,
    /// Whether its etag is weak, and so can match no `If-Match`.
    pub has_weak_etag: bool,
}

pub fn stat(uri: &Uri) -> Result<Found> {
    let described = ask(request("PROPFIND", uri)?.header("depth", "0"));
    let described = described.map_err(|error| error.context(uri))?;
    let found = described.into_iter().find_map(Described::into_found);
    found.ok_or_else(|| Error::not_found(format!("{uri} does not exist")))
}

/// Returns the entries of a directory in order of name, but for those that no URI can name.
pub fn children(uri: &Uri) -> Result<Vec<PageEntry>> {
    list(uri).map(|listing| listing.entries)
}

/// Fails as "denied" unless a directory has no members, not even such as no URI can name. A server
/// removes those with it.
pub fn require_empty(uri: &Uri) -> Result<()> {
    if list(uri)?.members > 0 {
        return Err(Error::denied(format!(
            "{uri} has files that cannot be shown; deleting it needs recursive"
        )));
    }
    Ok(())
}

struct Listing {
    entries: Vec<PageEntry>,
    /// The number of its members, shown or not. What an upload has left does not count.
    members: usize,
}

fn list(uri: &Uri) -> Result<Listing> {
    let described = ask(directory_request("PROPFIND", uri)?.header("depth", "1"));
    let described = described.map_err(|error| error.context(uri))?;

    // A proxy may have changed the start of the path, so the directory is known by its depth alone.
    let top_depth = described.iter().map(|it| it.names().count()).min();
    let mut is_directory = false;
    let mut entries = Vec::new();
    let mut members = 0;
    for one in described {
        let depth = one.names().count();
        let name = one.names().last().and_then(decode);
        if Some(depth) != top_depth {
            if name
                .as_ref()
                .is_some_and(|name| name.starts_with(DRAFT_PREFIX))
            {
                continue;
            }
            members += 1;
        }
        let Some(found) = one.into_found() else {
            continue;
        };
        if Some(depth) == top_depth {
            is_directory = found.metadata.kind == Kind::Directory;
        } else if let Some(name) = name.filter(|_| Some(depth - 1) == top_depth) {
            entries.push(PageEntry::new(name, found.metadata));
        }
    }
    if !is_directory {
        return Err(Error::not_found(format!("{uri} is not a directory")));
    }

    entries.retain(|entry| is_name(&entry.name));
    entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(Listing { entries, members })
}

fn ask(request: Request) -> Result<Vec<Described>> {
    let request = request
        .header("content-type", "application/xml")
        .body(QUERY);
    let response = check(request.fetch()?)?;
    if response.status != MULTI_STATUS {
        return Err(Error::other(format!(
            "the server answered {} to a PROPFIND: is config.url that of a WebDAV folder?",
            response.status
        )));
    }
    // A server that fails midway may close the XML as if it were whole, and then add its error.
    if !response.body.trim_ascii_end().ends_with(b">") {
        return Err(Error::other(
            "the server's answer is damaged: it broke off before the end",
        ));
    }
    let parsed: MultiStatus = quick_xml::de::from_reader(response.body.as_slice())
        .map_err(|cause| Error::other(format!("the server's answer is damaged: {cause}")))?;
    Ok(parsed.response)
}

fn decode(name: &str) -> Option<String> {
    Some(percent_decode_str(name).decode_utf8().ok()?.into_owned())
}

impl Described {
    /// Returns the escaped names of its path. Its `href` may be a whole URL.
    fn names(&self) -> impl Iterator<Item = &str> {
        let href = self.href.trim();
        let path = match href.split_once("://") {
            Some((_, rest)) if !href.starts_with('/') => rest.split_once('/').unwrap_or_default().1,
            _ => href,
        };
        path.split('/').filter(|name| !name.is_empty())
    }

    /// Returns `None` if the server has no property of it.
    fn into_found(self) -> Option<Found> {
        let is_success = |it: &PropStat| it.status.split_whitespace().nth(1) == Some("200");
        let properties = self.propstat.into_iter().find(is_success)?.prop;
        if properties
            .resourcetype
            .is_some_and(|it| it.collection.is_some())
        {
            return Some(Found {
                metadata: Metadata::directory(),
                has_weak_etag: false,
            });
        }

        let text = |value: Option<String>| value.filter(|text| !text.is_empty());
        let etag = text(properties.getetag);
        let modified = properties.getlastmodified;
        let mut metadata = Metadata::file(0);
        metadata.size = properties
            .getcontentlength
            .and_then(|it| it.trim().parse().ok());
        metadata.modified = modified.and_then(|it| httpdate::parse_http_date(&it).ok());
        metadata.etag = etag.as_deref().map(plain_etag);
        metadata.content_type = text(properties.getcontenttype);
        Some(Found {
            metadata,
            has_weak_etag: etag.is_some_and(|etag| etag.starts_with("W/")),
        })
    }
}
