//! PROPPATCH, which sets a file's time and its executable bit, and stores no other property.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use alcove_core::resource::{Attributes, Kind, Verb, from_unix_millis};
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jiff::fmt::rfc2822::DateTimeParser;
use xmltree::Element;

use super::Dav;
use super::conditions::Effect;
use super::read::Links;
use super::refusal::{DavResult, Refusal};
use super::xml::{self, APACHE, DAV};

/// The namespace of the properties that Windows sets on each file that it writes.
const MICROSOFT: &str = "urn:schemas-microsoft-com:";

/// What a request's instructions add up to.
struct Patch {
    /// Whether the resource can take attributes.
    can_set: bool,
    attributes: Attributes,
    /// An empty element for each property, by the status of its instruction.
    outcomes: BTreeMap<StatusCode, String>,
}

impl Dav {
    pub(super) async fn proppatch(self: &Arc<Self>, body: Body) -> DavResult<Response> {
        let body = xml::receive(body, xml::MAX_BODY, self.host()).await?;
        let update = xml::parse(body, "propertyupdate").await?;
        let Some(uri) = self.uri_at(&self.path)? else {
            return Err(Refusal::forbidden("the top has no property to set"));
        };

        let metadata = self.stat(&uri, Links::Follow).await?;
        let tokens = self.check_conditions().await?;
        self.check_locks(&uri, Effect::Alter, &tokens).await?;

        let mut patch = Patch {
            can_set: metadata.kind == Kind::File && self.host().keeps_attributes(&uri),
            attributes: Attributes::new(),
            outcomes: BTreeMap::new(),
        };
        patch.add_instructions(&update)?;
        patch.refuse_all_if_any();

        // Even with nothing to set, this refuses somebody who may not write.
        let verb = Verb::SetAttributes(patch.attributes);
        self.perform(&uri, verb).await?;

        let answer = patch.to_multistatus(&self.href(&self.path));
        Ok((StatusCode::MULTI_STATUS, xml::HEADERS, answer).into_response())
    }
}

impl Patch {
    fn add_instructions(&mut self, update: &Element) -> DavResult<()> {
        for instruction in xml::children(update) {
            let lists = xml::children(instruction).filter(|list| xml::is_dav(list, "prop"));
            for property in lists.flat_map(xml::children) {
                let status = if xml::is_dav(instruction, "set") {
                    self.set(property)
                } else if xml::is_dav(instruction, "remove") {
                    removal_status(property)
                } else {
                    continue;
                };
                *self.outcomes.entry(status).or_default() += &xml::empty_element(property)?;
            }
        }
        if self.outcomes.is_empty() {
            return Err(Refusal::bad_request("the propertyupdate names no property"));
        }
        Ok(())
    }

    fn set(&mut self, property: &Element) -> StatusCode {
        let text = property.get_text().unwrap_or_default();
        let text = text.trim();
        let namespace = property.namespace.as_deref().unwrap_or_default();

        let changed = match (namespace, property.name.as_str()) {
            // Windows gives a copy up, and deletes it, if any of its four properties is refused.
            (MICROSOFT, "Win32CreationTime" | "Win32LastAccessTime" | "Win32FileAttributes") => {
                return StatusCode::OK;
            }
            (MICROSOFT, "Win32LastModifiedTime") if !self.can_set => return StatusCode::OK,
            _ if !self.can_set => return StatusCode::FORBIDDEN,
            (MICROSOFT, "Win32LastModifiedTime") | (DAV, "getlastmodified") => {
                parse_date(text).map(|time| self.attributes.modified(time))
            }
            // This is ownCloud's, which rclone sends.
            (DAV, "lastmodified") => parse_seconds(text).map(|time| self.attributes.modified(time)),
            (APACHE, "executable") => match text {
                "T" | "F" => Some(self.attributes.executable(text == "T")),
                _ => None,
            },
            _ => return StatusCode::FORBIDDEN,
        };

        let Some(changed) = changed else {
            return StatusCode::CONFLICT;
        };
        self.attributes = changed;
        StatusCode::OK
    }

    /// A patch is applied whole or not at all.
    fn refuse_all_if_any(&mut self) {
        if self.outcomes.keys().all(StatusCode::is_success) {
            return;
        }
        self.attributes = Attributes::new();
        if let Some(innocent) = self.outcomes.remove(&StatusCode::OK) {
            self.outcomes
                .insert(StatusCode::FAILED_DEPENDENCY, innocent);
        }
    }

    fn to_multistatus(&self, href: &str) -> String {
        let mut answer = [xml::DECLARATION, xml::MULTISTATUS_START].concat();
        let href = xml::escaped(href);
        xml::push(
            &mut answer,
            format_args!("<D:response><D:href>{href}</D:href>"),
        );
        for (&status, properties) in &self.outcomes {
            xml::push_propstat(&mut answer, status, |out| out.push_str(properties));
        }
        if self.outcomes.contains_key(&StatusCode::FORBIDDEN) {
            answer.push_str(
                "<D:responsedescription>Only a file's time and executable bit can be set, in a \
                 scheme that keeps them.</D:responsedescription>",
            );
        }
        answer + "</D:response>\n" + xml::MULTISTATUS_END
    }
}

/// Removing a property that is not there is no error, and only the live ones can be there.
fn removal_status(property: &Element) -> StatusCode {
    match property.namespace.as_deref() {
        Some(DAV | APACHE) => StatusCode::FORBIDDEN,
        _ => StatusCode::OK,
    }
}

fn parse_date(text: &str) -> Option<SystemTime> {
    let time = DateTimeParser::new().parse_timestamp(text).ok()?;
    from_unix_millis(time.as_millisecond())
}

fn parse_seconds(text: &str) -> Option<SystemTime> {
    from_unix_millis(text.parse::<i64>().ok()?.checked_mul(1000)?)
}
