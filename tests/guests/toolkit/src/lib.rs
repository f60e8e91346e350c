//! A test provider that puts the SDK's helpers to work against the real host.
//!
//! A read of `kit://<action>/<path>?<argument>` runs one action, and gives its outcome as text.

mod files;
mod web;

use std::time::Duration;

use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::{Caller, Content, Error, Metadata, Read, Result, Uri, cache};

use self::files::OpenFiles;

/// The provider of `kit:`. It is not `stateless`, so each call finds the files of the one before.
#[derive(Default)]
struct Toolkit {
    files: OpenFiles,
}

alcove_guest::export!(
    Toolkit: Read, ReadRange;
    schemes = ["kit"],
    asks = ["http:config.url"],
    config_schema = r#"{ "properties": { "url": { "type": "string" } } }"#
);

impl Read for Toolkit {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        let path = uri.segments().join("/");
        let argument = uri.query().unwrap_or_default();

        let outcome = match uri.authority() {
            "fetch" => web::fetch(&path)?,
            "fetch-all" => web::fetch_all(&path, number(argument)?)?,
            "post-all" => web::post_all(&path, number(argument)?)?,
            "pages" => web::pages(&path)?,
            "json" => web::json(&path, argument)?,
            "seek" => self.files.read_at(&path, number(argument)?)?,
            "sum" => self.files.sum(&path)?,
            "remember" => {
                cache::set(&path, argument.as_bytes(), Some(Duration::from_secs(3600)));
                String::new()
            }
            "forget" => {
                cache::delete(&path);
                String::new()
            }
            "recall" => {
                let value = cache::get(&path).ok_or_else(|| Error::not_found("it is not cached"));
                return Ok(value?.into());
            }
            other => return Err(Error::invalid(format!("{other} is no action"))),
        };
        Ok(outcome.into())
    }
}

impl ReadRange for Toolkit {
    /// Passes on a range of an open file at `kit://part/<path>`.
    fn read_range(&mut self, caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        if uri.authority() == "part" {
            return self.files.get(&uri.segments().join("/"))?.part(range);
        }
        let outcome = self.read(caller, uri)?;
        Ok(Part::cut(Metadata::file(0), &outcome.data, range))
    }
}

fn number(argument: &str) -> Result<u64> {
    argument.parse().map_err(Error::invalid)
}
