//! The actions that a listing in pages performs.

use crate::Rogue;
use crate::alcove::provider::streams::{Entry, Page};
use crate::alcove::provider::types::{Caller, Error, Kind, Uri};
use crate::exports::alcove::provider::{lister, page_lister};
use crate::reads::details;

impl page_lister::Guest for Rogue {
    fn list_page(_: &Caller, uri: Uri, cursor: Option<String>, limit: u32) -> Result<Page, Error> {
        let number: u32 = cursor.map_or(0, |cursor| cursor.parse().unwrap());
        let mut page = Page {
            entries: Vec::new(),
            next: Some((number + 1).to_string()),
        };

        match uri.authority.as_str() {
            "too-many" => page.entries = (0..=limit).map(|at| file(&at.to_string())).collect(),
            "circle" => page.next = Some("0".to_owned()),
            "long-cursor" => page.next = Some("0".repeat(10_000)),
            "long-etag" => {
                let mut entry = file("a");
                entry.details.etag = Some("x".repeat(2000));
                page.entries.push(entry);
            }
            "untidy" if number == 3 => {
                page.entries = ["a", "..", "x/y", "", "a", "b"].map(file).into();
                page.next = None;
            }
            _ => {}
        }
        Ok(page)
    }
}

impl lister::Guest for Rogue {
    fn list(_: &Caller, _: Uri) -> Result<Vec<lister::Entry>, Error> {
        Ok(Vec::new())
    }
}

fn file(name: &str) -> Entry {
    Entry {
        name: name.to_owned(),
        kind: Kind::File,
        details: details(Some(0)),
        created_ms: None,
        content_type: None,
    }
}
