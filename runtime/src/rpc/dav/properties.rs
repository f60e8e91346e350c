//! The properties that a PROPFIND can ask for, and the XML of one resource in its answer.
//!
//! The XML is written as text, since this runs for each entry of a listing.

use std::fmt::Display;
use std::path::Path;
use std::time::SystemTime;

use alcove_core::content_headers::entity_tag;
use alcove_core::resource::{DetailedEntry, Kind, Space};
use axum::http::StatusCode;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimePrinter;
use xmltree::Element;

use super::refusal::{DavResult, Refusal};
use super::xml::{self, APACHE, DAV, escaped, push};
use crate::rpc::transfer::within_http_dates;

const SUPPORTED_LOCKS: &str = "\
    <D:lockentry><D:lockscope><D:exclusive/></D:lockscope>\
    <D:locktype><D:write/></D:locktype></D:lockentry>\
    <D:lockentry><D:lockscope><D:shared/></D:lockscope>\
    <D:locktype><D:write/></D:locktype></D:lockentry>";

/// A property that has a value here. No other is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Property {
    ResourceType,
    DisplayName,
    Length,
    ContentType,
    Etag,
    Modified,
    Created,
    SupportedLock,
    LockDiscovery,
    QuotaUsed,
    QuotaAvailable,
    Executable,
}

/// Those that `allprop` stands for. RFC 4331 keeps the quota out of them, for its cost.
const USUAL: [Property; 9] = [
    Property::ResourceType,
    Property::DisplayName,
    Property::Length,
    Property::ContentType,
    Property::Etag,
    Property::Modified,
    Property::Created,
    Property::SupportedLock,
    Property::LockDiscovery,
];

/// Those that are given only when they are asked for by name.
const UNUSUAL: [Property; 3] = [
    Property::QuotaUsed,
    Property::QuotaAvailable,
    Property::Executable,
];

impl Property {
    fn named_by(element: &Element) -> Option<Self> {
        USUAL.into_iter().chain(UNUSUAL).find(|property| {
            element.name == property.name()
                && element.namespace.as_deref() == Some(property.namespace())
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::ResourceType => "resourcetype",
            Self::DisplayName => "displayname",
            Self::Length => "getcontentlength",
            Self::ContentType => "getcontenttype",
            Self::Etag => "getetag",
            Self::Modified => "getlastmodified",
            Self::Created => "creationdate",
            Self::SupportedLock => "supportedlock",
            Self::LockDiscovery => "lockdiscovery",
            Self::QuotaUsed => "quota-used-bytes",
            Self::QuotaAvailable => "quota-available-bytes",
            Self::Executable => "executable",
        }
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::Executable => APACHE,
            _ => DAV,
        }
    }

    fn push_start_tag(self, out: &mut String) {
        match self {
            Self::Executable => out.extend(["<", self.name(), " xmlns=\"", APACHE, "\">"]),
            _ => out.extend(["<D:", self.name(), ">"]),
        }
    }

    fn push_end_tag(self, out: &mut String) {
        match self {
            Self::Executable => out.extend(["</", self.name(), ">"]),
            _ => out.extend(["</D:", self.name(), ">"]),
        }
    }

    /// Adds the value to `out`. Returns `None` if the resource has none.
    fn push_value(self, out: &mut String, facts: &Facts) -> Option<()> {
        let entry = facts.entry;
        let is_folder = entry.kind == Kind::Directory;
        match self {
            Self::ResourceType if is_folder => out.push_str("<D:collection/>"),
            Self::ResourceType => {}
            Self::Length | Self::ContentType | Self::Executable if is_folder => return None,
            Self::DisplayName => push(out, escaped(&entry.name)),
            Self::Length => push(out, entry.size?),
            Self::ContentType => match facts.content_type {
                Some(given) => push(out, escaped(given)),
                None => out.push_str(guessed_type(&entry.name)),
            },
            Self::Etag => push(out, escaped(&entity_tag(entry.etag.as_deref()?))),
            Self::Modified => {
                let time = timestamp(entry.modified?)?;
                let printer = DateTimePrinter::new();
                printer.print_timestamp_rfc9110(&time, out).ok()?;
            }
            Self::Created => push(out, format_args!("{:.0}", timestamp(facts.created?)?)),
            Self::SupportedLock => out.push_str(SUPPORTED_LOCKS),
            Self::LockDiscovery => out.push_str(facts.locks_xml),
            Self::QuotaUsed => push(out, facts.space?.used),
            Self::QuotaAvailable => push(out, facts.space?.available),
            Self::Executable => out.push(if entry.executable { 'T' } else { 'F' }),
        }
        Some(())
    }
}

fn guessed_type(name: &str) -> &'static str {
    let guess = mime_guess::from_path(Path::new(name)).first_raw();
    guess.unwrap_or("application/octet-stream")
}

fn timestamp(time: SystemTime) -> Option<Timestamp> {
    Timestamp::try_from(within_http_dates(time)?).ok()
}

/// What is known of one resource. A listing knows less than a resolve.
pub(super) struct Facts<'a> {
    pub entry: &'a DetailedEntry,
    pub created: Option<SystemTime>,
    pub content_type: Option<&'a str>,
    pub space: Option<Space>,
    /// The element `activelock` of each lock that covers it.
    pub locks_xml: &'a str,
}

/// What a PROPFIND asks of each resource.
#[derive(Default)]
pub(super) struct Selection {
    wanted: Vec<Property>,
    /// Those of them that were asked for by name, and so are reported where they have no value.
    named: Vec<Property>,
    /// An empty element for each name that is no property here.
    unknown_xml: String,
    is_names_only: bool,
}

impl Selection {
    /// Returns what a request with no body asks for.
    pub fn usual() -> Self {
        Self {
            wanted: USUAL.to_vec(),
            ..Self::default()
        }
    }

    pub fn of(propfind: &Element) -> DavResult<Self> {
        let child = |name| xml::children(propfind).find(|child| xml::is_dav(child, name));
        match (child("prop"), child("allprop"), child("propname")) {
            (Some(names), None, None) => Self::default().with_names(Some(names)),
            (None, Some(_), None) => Self::usual().with_names(child("include")),
            (None, None, Some(_)) => Ok(Self {
                wanted: USUAL.into_iter().chain(UNUSUAL).collect(),
                is_names_only: true,
                ..Self::default()
            }),
            _ => Err(Refusal::bad_request(
                "a propfind must hold one of prop, allprop and propname",
            )),
        }
    }

    fn with_names(mut self, names: Option<&Element>) -> DavResult<Self> {
        for element in names.into_iter().flat_map(xml::children) {
            let Some(property) = Property::named_by(element) else {
                self.unknown_xml += &xml::empty_element(element)?;
                continue;
            };
            self.named.push(property);
            if !self.wants(property) {
                self.wanted.push(property);
            }
        }
        Ok(self)
    }

    pub fn wants(&self, property: Property) -> bool {
        self.wanted.contains(&property)
    }

    /// Adds the element `response` for one resource. `href` is escaped, and has no final slash.
    pub fn push_response(&self, out: &mut String, href: impl Display, facts: &Facts) {
        push(out, format_args!("<D:response><D:href>{href}"));
        if facts.entry.kind == Kind::Directory {
            out.push('/');
        }
        out.push_str("</D:href>");

        let mut missing = String::new();
        xml::push_propstat(out, StatusCode::OK, |out| {
            for &property in &self.wanted {
                if !self.push_property(out, property, facts) && self.named.contains(&property) {
                    property.push_start_tag(&mut missing);
                    property.push_end_tag(&mut missing);
                }
            }
        });
        if !missing.is_empty() || !self.unknown_xml.is_empty() {
            xml::push_propstat(out, StatusCode::NOT_FOUND, |out| {
                out.extend([missing.as_str(), &self.unknown_xml]);
            });
        }
        out.push_str("</D:response>\n");
    }

    /// Adds a property's element, and returns whether the resource has that property.
    fn push_property(&self, out: &mut String, property: Property, facts: &Facts) -> bool {
        let element_start = out.len();
        property.push_start_tag(out);
        let value_start = out.len();
        if property.push_value(out, facts).is_none() {
            out.truncate(element_start);
            return false;
        }
        if self.is_names_only {
            out.truncate(value_start);
        }
        property.push_end_tag(out);
        true
    }
}
