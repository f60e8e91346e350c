//! WebDAV.

use fastrand::Rng;

use super::http::{HttpClient, Request};
use super::{Session, name_of, path_of};
use crate::Result;
use crate::daemon::Daemon;
use crate::fixture::{self, MIB};
use crate::soak::mix::token::Token;

const CONTINUE: u16 = 100;
const OK: u16 = 200;
const CREATED: u16 = 201;
const NO_CONTENT: u16 = 204;
const MULTI_STATUS: u16 = 207;
const LOCKED: u16 = 423;

const LOCK_BODY: &[u8] = b"<lockinfo xmlns='DAV:'>\
    <lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>";

pub struct WebDav<'a> {
    http: HttpClient<'a>,
}

impl<'a> WebDav<'a> {
    pub fn new(daemon: &Daemon, token: &'a Token) -> Self {
        let http = HttpClient::new(daemon, token);
        Self { http }
    }

    /// Sends a request for `uri` that must get one of `statuses`, and returns the response's body.
    fn send(
        &mut self,
        method: &str,
        uri: &str,
        headers: &[&str],
        body: &[u8],
        statuses: &[u16],
    ) -> Result<Vec<u8>> {
        self.http.exchange(&Request {
            method,
            path: &dav_path(uri),
            headers,
            body,
            statuses,
        })
    }
}

impl Session for WebDav<'_> {
    fn read(&mut self, uri: &str) -> Result<Vec<u8>> {
        self.send("GET", uri, &[], &[], &[OK])
    }

    fn list(&mut self, uri: &str) -> Result<Vec<String>> {
        let xml = self.send("PROPFIND", uri, &["Depth: 1"], &[], &[MULTI_STATUS])?;
        let xml = String::from_utf8(xml)?;
        // The folder itself is the only entry whose path ends in a slash.
        let files = hrefs(&xml).filter(|href| !href.ends_with('/'));
        Ok(files.map(name_of).collect())
    }

    fn write(&mut self, uri: &str, content: &[u8]) -> Result {
        self.send("PUT", uri, &[], content, &[CREATED, NO_CONTENT])?;
        Ok(())
    }

    fn write_locked(&mut self, uri: &str, content: &[u8]) -> Result {
        let xml = String::from_utf8(self.send("LOCK", uri, &[], LOCK_BODY, &[OK])?)?;
        let lock = hrefs(&xml).find(|href| !href.starts_with('/'));
        let lock = lock.ok_or("the lock has no token")?;

        // It has the same content, because it lands if the lock ends with the token just then.
        self.send("PUT", uri, &[], content, &[LOCKED])?;
        let condition = format!("If: (<{lock}>)");
        self.send("PUT", uri, &[&condition], content, &[NO_CONTENT])?;
        let lock_token = format!("Lock-Token: <{lock}>");
        self.send("UNLOCK", uri, &[&lock_token], &[], &[NO_CONTENT])?;
        Ok(())
    }

    fn rename(&mut self, source: &str, destination: &str) -> Result {
        let destination = format!("Destination: /{}", dav_path(destination));
        self.send("MOVE", source, &[&destination], &[], &[CREATED])?;
        Ok(())
    }

    fn delete(&mut self, uri: &str) -> Result {
        self.send("DELETE", uri, &[], &[], &[NO_CONTENT])?;
        Ok(())
    }

    fn abandon_upload(&mut self, uri: &str, rng: &mut Rng) -> Result {
        let body = fixture::binary(MIB);
        let mut connection = self.http.begin(&Request {
            method: "PUT",
            path: &dav_path(uri),
            headers: &["Expect: 100-continue"],
            body: &body,
            statuses: &[CONTINUE],
        })?;
        let part = &body[..rng.usize(..body.len())];
        self.http.send_unanswered(&mut connection, part)
    }
}

fn dav_path(uri: &str) -> String {
    format!("dav/{}", path_of(uri))
}

/// Returns the text of each `href` element, whatever prefix its namespace has.
fn hrefs(xml: &str) -> impl Iterator<Item = &str> {
    xml.split('<').filter_map(|element| {
        let (tag, text) = element.split_once('>')?;
        (tag.ends_with("href") && !tag.starts_with('/')).then_some(text)
    })
}
