//! The page that a browser is shown for a folder.

use alcove_core::resource::{DetailedEntry, Kind, NamespacePath, PageRequest, Uri};
use alcove_core::sync::Reserved;
use alcove_core::text::printable;
use axum::body::Bytes;
use axum::http::{HeaderName, header};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::Dav;
use super::refusal::DavResult;
use super::xml::{escaped, push};
use crate::rpc::transfer::SAME_ORIGIN_ONLY;

/// The most entries on one page. A link leads to the next.
const PAGE_ENTRIES: usize = 1000;

/// The page is ours, but the names on it are not. So it runs nothing, and no other origin gets it.
const HEADERS: [(HeaderName, &str); 6] = [
    (header::CONTENT_TYPE, "text/html; charset=utf-8"),
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'unsafe-inline'; base-uri 'self'; form-action 'none'; \
         frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    SAME_ORIGIN_ONLY,
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "private, no-cache"),
];

const STYLE: &str = "body { font-family: sans-serif } td { padding-right: 2em } \
                     td + td { text-align: right }";

impl Dav {
    /// Answers with one page of `folder`, or with the top if that is `None`.
    pub(super) async fn index(&self, folder: Option<&Uri>) -> DavResult<Response> {
        let request = PageRequest {
            cursor: self.cursor(),
            limit: PAGE_ENTRIES,
        };
        let mut page = self.page(folder, request).await?;
        let entries = &mut page.value.entries;
        entries
            .sort_by_cached_key(|entry| (entry.kind != Kind::Directory, entry.name.to_lowercase()));

        let mut html = self.index_start();
        for entry in entries {
            push_row(&mut html, entry);
        }
        html.push_str("</table>\n");
        if let Some(cursor) = &page.value.next {
            let cursor = utf8_percent_encode(cursor, NON_ALPHANUMERIC);
            push(
                &mut html,
                format_args!("<p><a href=\"?cursor={cursor}\">More</a>\n"),
            );
        }
        drop(page);

        let body = Reserved {
            reservation: self.call().budget.reserve(html.len()).await?,
            value: html.into_bytes(),
        };
        Ok((HEADERS, Bytes::from_owner(body)).into_response())
    }

    fn cursor(&self) -> Option<String> {
        let mut pairs = self.head.uri.query()?.split('&');
        let encoded = pairs.find_map(|pair| pair.strip_prefix("cursor="))?;
        Some(percent_decode_str(encoded).decode_utf8_lossy().into_owned())
    }

    fn index_start(&self) -> String {
        let title = format!("{}/", String::from_utf8_lossy(self.path.as_bytes()));
        let title = printable(&title);
        let title = escaped(&title);
        // The base makes the links hold where the folder's URL came without its slash.
        let base = self.href(&self.path);
        let base = escaped(&base);
        let mut html = format!(
            "<!DOCTYPE html>\n<title>{title}</title>\n<base href=\"{base}/\">\n\
             <style>{STYLE}</style>\n<h1>{title}</h1>\n<table>\n"
        );
        if !self.path.is_top() {
            html.push_str("<tr><td><a href=\"../\">../</a>\n");
        }
        html
    }
}

fn push_row(html: &mut String, entry: &DetailedEntry) {
    let slash = match entry.kind {
        Kind::Directory => "/",
        _ => "",
    };
    let href = NamespacePath::encode(entry.name.as_bytes());
    let name = printable(&entry.name);
    let name = escaped(&name);
    push(
        html,
        format_args!("<tr><td><a href=\"{href}{slash}\">{name}{slash}</a><td>"),
    );

    if let Some(size) = entry.size {
        push(html, size);
    }
    html.push_str("<td>");
    if let Some(Ok(time)) = entry.modified.map(Timestamp::try_from) {
        push(html, time.strftime("%Y-%m-%d %H:%M UTC"));
    }
    html.push('\n');
}
