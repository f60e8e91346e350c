//! `alcove provider new`

use std::path::Path;

use clap::ValueEnum;

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_sandbox::Provider;

/// The SDK is not published, so a new provider carries its own copy.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
/// The scheme that the templates are written for.
const PLACEHOLDER: &str = "my-scheme";

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(in crate::cli) enum Language {
    #[default]
    Rust,
    Python,
    Js,
}

macro_rules! templates {
    ($($path:literal <= $template:literal),*) => {
        &[$(($path, include_str!(concat!("../../../templates/", $template)))),*]
    };
}

impl Language {
    /// Its files, and where its build puts the component.
    fn templates(self) -> (&'static [(&'static str, &'static str)], &'static str) {
        match self {
            Self::Rust => (
                templates!(
                    "Cargo.toml" <= "rust/Cargo.template.toml",
                    "src/lib.rs" <= "rust/lib.rs",
                    "README.md" <= "rust/README.md"
                ),
                "target/wasm32-wasip2/release/my_scheme.wasm",
            ),
            Self::Python => (
                templates!(
                    "app.py" <= "python/app.py",
                    "README.md" <= "python/README.md",
                    "plugin.toml" <= "plugin.toml",
                    "wit/world.wit" <= "world.wit"
                ),
                "my-scheme.wasm",
            ),
            Self::Js => (
                templates!(
                    "app.js" <= "js/app.js",
                    "README.md" <= "js/README.md",
                    "package.json" <= "js/package.json",
                    "jsconfig.json" <= "js/jsconfig.json",
                    "plugin.toml" <= "plugin.toml",
                    "wit/world.wit" <= "world.wit"
                ),
                "my-scheme.wasm",
            ),
        }
    }
}

pub(super) fn write(directory: &Path, language: Language) -> Result<()> {
    let absolute = std::path::absolute(directory).map_err(Error::at(directory))?;
    let scheme = absolute.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = scheme
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !is_plain || Provider::check_scheme(&scheme, false).is_err() {
        return Err(Error::invalid(format!(
            "the folder's name is the scheme, and {scheme:?} is reserved or not a letter followed by letters, digits and -"
        )));
    }
    if directory
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some())
    {
        return Err(Error::exists(format!(
            "{} is not empty",
            directory.display()
        )));
    }
    let (templates, component) = language.templates();
    let config = include_str!("../../../templates/alcove.toml").replace("COMPONENT", component);
    let common = [
        ("alcove.toml", config.as_str()),
        (
            ".gitignore",
            "/target\n/node_modules\n__pycache__\n*.wasm\n",
        ),
    ];
    let fill = |text: &str| {
        text.replace(PLACEHOLDER, &scheme)
            .replace(&PLACEHOLDER.replace('-', "_"), &scheme.replace('-', "_"))
    };
    let own = templates
        .iter()
        .chain(&common)
        .map(|(path, text)| ((*path).to_owned(), fill(text)));
    let carried =
        SDK.iter()
            .filter_map(|(path, text)| match (language, path.strip_prefix("wit/")) {
                (Language::Rust, _) => Some((format!("sdk/{path}"), (*text).to_owned())),
                (_, wit) => Some((format!("wit/deps/alcove/{}", wit?), (*text).to_owned())),
            });
    for (path, text) in own.chain(carried) {
        let path = directory.join(path);
        path.parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::write(&path, text))
            .map_err(Error::at(&path))?;
    }
    output::line(format!(
        "wrote a provider of {scheme}: in {}; its README.md says how to build and serve it",
        directory.display()
    ))
}
