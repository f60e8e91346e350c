//! `alcove provider new`, which writes a provider's project from the templates in
//! `runtime/templates`.

use std::fs;
use std::path::{self, Path};

use alcove_client::output;
use alcove_core::resource::{Error, Reason, Result};
use alcove_sandbox::{NamedBy, check_scheme};
use clap::ValueEnum;

/// The path and the text of each file of the guest SDK, as the build script lists them. The SDK is
/// not published, so a new provider carries its own copy.
const SDK: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

/// The scheme that the templates are written for.
const PLACEHOLDER: &str = "my-scheme";

/// The same scheme as it is spelt in an identifier.
const PLACEHOLDER_IDENTIFIER: &str = "my_scheme";

/// A config that serves the new provider. `COMPONENT` stands for the path of its component.
const CONFIG_TEMPLATE: &str = include_str!("../../../templates/alcove.toml");

/// What the config adds for the examples that also fetch from a web server.
const WEB_CONFIG_TEMPLATE: &str = include_str!("../../../templates/web.toml");

/// The `.gitignore` of a project in any of the languages.
const GITIGNORE: &str = "/target\n/sdk.old*\n/node_modules\n__pycache__\n*.wasm\n";

/// One file of a new project, with the placeholder still in its text.
struct Template {
    /// The path within the project.
    path: &'static str,
    text: &'static str,
}

/// Makes the [`Template`] for `$path` from the file `$source` in `runtime/templates`.
macro_rules! template {
    ($path:literal, $source:literal) => {
        Template {
            path: $path,
            text: include_str!(concat!("../../../templates/", $source)),
        }
    };
}

// The values of `--lang`.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub(in crate::cli) enum Language {
    #[default]
    Rust,
    Python,
    Js,
}

impl Language {
    fn templates(self) -> &'static [Template] {
        match self {
            Self::Rust => &[
                template!("Cargo.toml", "rust/Cargo.template.toml"),
                template!("src/lib.rs", "rust/lib.rs"),
                template!("README.md", "rust/README.md"),
            ],
            Self::Python => &[
                template!("app.py", "python/app.py"),
                template!("README.md", "python/README.md"),
                template!("plugin.toml", "plugin.toml"),
                template!("wit/world.wit", "world.wit"),
            ],
            Self::Js => &[
                template!("app.js", "js/app.js"),
                template!("README.md", "js/README.md"),
                template!("package.json", "js/package.json"),
                template!("jsconfig.json", "js/jsconfig.json"),
                template!("plugin.toml", "plugin.toml"),
                template!("wit/world.wit", "world.wit"),
            ],
        }
    }

    /// Returns where the project's build puts the component, with the placeholder in its name.
    fn component_path(self) -> &'static str {
        match self {
            Self::Rust => "target/wasm32-wasip2/release/my_scheme.wasm",
            Self::Python | Self::Js => "my-scheme.wasm",
        }
    }

    /// Returns the path in the project and the text of each file that comes from the SDK.
    ///
    /// Rust uses the whole SDK, and the other languages only its WIT files.
    pub(super) fn sdk_files(self) -> impl Iterator<Item = (String, &'static str)> {
        SDK.iter().filter_map(move |&(path, text)| {
            let destination = match self {
                Self::Rust => format!("sdk/{path}"),
                Self::Python | Self::Js => {
                    format!("wit/deps/alcove/{}", path.strip_prefix("wit/")?)
                }
            };
            Some((destination, text))
        })
    }
}

/// Writes a new project into `directory`, which must be missing or empty.
pub(super) fn write(directory: &Path, language: Language) -> Result<()> {
    let scheme = scheme_from_name(directory)?;
    if has_entries(directory) {
        let message = format!("{} is not empty", directory.display());
        return Err(Error::exists(message).with_reason(Reason::NotEmpty));
    }

    for Template { path, text } in language.templates() {
        write_file(directory, path, &fill_in(text, &scheme))?;
    }
    let mut config = CONFIG_TEMPLATE.replace("COMPONENT", language.component_path());
    if language != Language::Rust {
        config += WEB_CONFIG_TEMPLATE;
    }
    write_file(directory, "alcove.toml", &fill_in(&config, &scheme))?;
    write_file(directory, ".gitignore", GITIGNORE)?;

    for (path, text) in language.sdk_files() {
        write_file(directory, &path, text)?;
    }

    output::line(format!(
        "wrote a provider of {scheme}: in {}; its README.md says how to build and serve it",
        directory.display()
    ))
}

/// Returns the directory's name, provided that a new provider can have it as its scheme.
fn scheme_from_name(directory: &Path) -> Result<String> {
    let absolute = path::absolute(directory).map_err(Error::at(directory))?;
    let scheme = absolute.file_name().unwrap_or_default().to_string_lossy();

    // A scheme may also hold `+` and `.`, but this one goes into package names as well.
    let is_plain = scheme
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    if !is_plain || check_scheme(&scheme, NamedBy::Plugin).is_err() {
        return Err(Error::invalid(format!(
            "the folder's name is the scheme, and {scheme:?} is reserved or not a letter followed \
             by letters, digits and -"
        )));
    }
    Ok(scheme.into_owned())
}

fn has_entries(directory: &Path) -> bool {
    match directory.read_dir() {
        Ok(mut entries) => entries.next().is_some(),
        Err(_) => false,
    }
}

/// Replaces both spellings of the placeholder with those of `scheme`.
fn fill_in(template: &str, scheme: &str) -> String {
    let identifier = scheme.replace('-', "_");
    template
        .replace(PLACEHOLDER, scheme)
        .replace(PLACEHOLDER_IDENTIFIER, &identifier)
}

/// Writes one file of the project, and creates the folders that it needs.
pub(super) fn write_file(directory: &Path, relative_path: &str, text: &str) -> Result<()> {
    let path = directory.join(relative_path);
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).map_err(Error::at(&path))?;
    }
    fs::write(&path, text).map_err(Error::at(&path))
}
