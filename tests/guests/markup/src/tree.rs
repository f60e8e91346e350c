//! The files of `markup:`. The reads of three of them fail, each in its own way.

use alcove_guest::{Content, Entry, Error, Result, Uri, config, http};
use serde_json::{Value, json};

use crate::MARKUP;

const SCRIPT: &str = "<script>window.ran = 1</script>";

const FILES: [&str; 8] = [
    "page.html",
    "picture.svg",
    "notes.md",
    "data.json",
    "refuses",
    "panics",
    "fetches",
    MARKUP,
];

pub fn list(uri: &Uri) -> Result<Vec<Entry>> {
    if !uri.is_root() {
        return Err(Error::not_found(MARKUP));
    }
    Ok(FILES.map(Entry::file).into())
}

pub fn read(uri: &Uri) -> Result<Content> {
    let name = uri.segments().last().map_or("", String::as_str);
    match name {
        "page.html" => Ok(Content::typed(format!("{MARKUP}{SCRIPT}"), "text/html")),
        "picture.svg" => Ok(Content::typed(picture(), "image/svg+xml")),
        "notes.md" => Ok(Content::typed(notes(), "text/markdown")),
        "data.json" => {
            let data = json!({ MARKUP: [MARKUP] });
            Ok(Content::typed(data.to_string(), "application/json"))
        }
        "refuses" => Err(Error::denied(MARKUP)),
        "panics" => panic!("{MARKUP}"),
        "fetches" => Ok(http::Request::get(&configured_url()).send()?.into_content()),
        MARKUP => Ok(Content::typed(MARKUP, "text/plain")),
        _ => Err(Error::not_found(MARKUP)),
    }
}

/// Returns the plugin's `config.url`, which is a server of the test's own.
fn configured_url() -> String {
    let config: Value = serde_json::from_str(&config()).unwrap();
    config["url"].as_str().unwrap().to_owned()
}

fn picture() -> String {
    let url = configured_url();
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="window.ran = 1">
{SCRIPT}<image href="{url}/from-svg"/><rect width="40" height="40" fill="teal"/></svg>"#
    )
}

fn notes() -> String {
    let url = configured_url();
    format!(
        "# {MARKUP}\n\n{SCRIPT}\n\n\
         [a script](javascript:window.ran=1) [a page](data:text/html,x) [a site]({url}/link)\n\n\
         ![from outside]({url}/from-markdown) ![from beside](picture.svg)\n"
    )
}
