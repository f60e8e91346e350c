//! The plugin's `config` table.

use alcove_guest::root::Root;
use alcove_guest::{Error, Result, config_as};
use serde::Deserialize;

use crate::names::Encoding;

/// The guest path at which the operator mounts the archives.
const MOUNT: &str = "/archives";

/// Other keys are ignored, as they have always been.
#[derive(Deserialize)]
struct Config {
    root: Option<String>,
    encoding: Option<String>,
}

pub struct Settings {
    /// The directory that holds the archives.
    pub root: Root,
    pub encoding: Encoding,
}

impl Settings {
    pub fn load() -> Result<Self> {
        let config: Config = config_as()?;
        let encoding = match &config.encoding {
            None => Encoding::Unknown,
            Some(label) => Encoding::named(label).ok_or_else(|| {
                Error::other(format!(
                    "the plugin's config.encoding: {label:?} is no code page, such as shift_jis"
                ))
            })?,
        };
        Ok(Self {
            root: Root::resource_or_mount(config.root.as_deref(), MOUNT)?,
            encoding,
        })
    }
}
