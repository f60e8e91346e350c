//! The page and its files, which are compiled into the program as they are written.

use axum::extract::Path;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};

use crate::rpc::credentials::is_from_other_site;

/// Lists files of `runtime/console`, each as its name and its content.
macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "icon.svg",
    "main.js",
    "shell.js",
    "sign-in.js",
    "access/directory.js",
    "access/people.js",
    "access/screen.js",
    "access/teams.js",
    "access/tokens.js",
    "browse/conflict.js",
    "browse/editor.js",
    "browse/file.js",
    "browse/folder.js",
    "browse/history.js",
    "browse/json.js",
    "browse/markdown.js",
    "browse/places.js",
    "browse/resource.js",
    "browse/screen.js",
    "browse/search.js",
    "browse/uploads.js",
    "lib/address.js",
    "lib/api.js",
    "lib/buttons.js",
    "lib/content.js",
    "lib/dom.js",
    "lib/errors.js",
    "lib/format.js",
    "lib/forms.js",
    "lib/icons.js",
    "lib/listing.js",
    "lib/pages.js",
    "lib/socket.js",
    "lib/time.js",
    "lib/uri.js",
    "lib/widgets.js",
    "providers/screen.js",
    "records/controls.js",
    "records/fields.js",
    "records/form.js",
    "records/record.js",
    "records/schema.js",
    "records/screen.js",
    "style/base.css",
    "style/screens.css",
    "style/shell.css",
    "style/widgets.css",
    "usage/chart.js",
    "usage/homes.js",
    "usage/screen.js",
];

/// Serves the page, and tells it if another site led the browser here. A script cannot see that.
pub(super) async fn page(request: Parts) -> Html<String> {
    let page = include_str!("../../../console/index.html");
    if is_from_other_site(&request) {
        return Html(page.replace("<body>", "<body data-from-elsewhere>"));
    }
    Html(page.to_owned())
}

pub(super) async fn file(Path(name): Path<String>) -> Response {
    let Some((_, content)) = FILES.iter().find(|(known, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let media_type = mime_guess::from_path(name).first_or_text_plain();
    let content_type = format!("{media_type}; charset=utf-8");
    ([(header::CONTENT_TYPE, content_type)], *content).into_response()
}
