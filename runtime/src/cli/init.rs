//! `alcove init`, which writes a config and a users file for a team.

use std::env;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{self, Path, PathBuf};

use alcove_client::output;
use alcove_core::fs::sync_directory;
use alcove_core::resource::{Error, Result};
use clap::Args;
use tempfile::NamedTempFile;

use super::config::{CONFIG_NAME, Locations};
use super::shell;

const CONFIG: &str = include_str!("../../templates/team.toml");

/// The line of [`CONFIG`] that keeps Homes beside it, less the `# ` before it.
const HOMES_BESIDE_CONFIG: &str = "path = \"homes\"";

const USERS: &str = include_str!("../../templates/users.json");

/// What [`CONFIG`] calls the users file.
const USERS_NAME: &str = "users.json";

const NEXT_STEPS: [&str; 3] = [
    "  alcove user add ana --token       # prints the token that she signs in with",
    "  alcove team member add web ana    # she shares home://web/",
    "  alcove serve",
];

// The arguments of `alcove init`.
#[derive(Args)]
pub(super) struct Init {
    /// For both files, and Homes [default: that of ALCOVE_CONFIG, or ~/.config/alcove]
    dir: Option<PathBuf>,
}

impl Init {
    pub fn run(self) -> Result<()> {
        if !cfg!(feature = "files-bridge") {
            return Err(Error::unsupported(
                "a team needs Homes, and so an Alcove that was built with the files-bridge feature",
            ));
        }

        let (config_file, config) = match &self.dir {
            // Two teams in two folders must not share the Homes of the data directory.
            Some(dir) => {
                let commented = format!("# {HOMES_BESIDE_CONFIG}");
                let config = CONFIG.replace(&commented, HOMES_BESIDE_CONFIG);
                (dir.join(CONFIG_NAME), config)
            }
            None => (found_unaided()?, CONFIG.to_owned()),
        };
        let config_file = path::absolute(&config_file).map_err(Error::at(&config_file))?;
        let users_file = config_file.with_file_name(USERS_NAME);

        // The config comes last, so that no command finds one whose users file is missing.
        create_all(&[(&users_file, USERS), (&config_file, &config)])?;
        print_next_steps(&config_file, &users_file)
    }
}

/// Returns the config that another command would read if it were given no flag.
fn found_unaided() -> Result<PathBuf> {
    let named = env::var_os("ALCOVE_CONFIG").filter(|name| !name.is_empty());
    let locations = Locations {
        config: named.map(PathBuf::from),
        ..Locations::default()
    };
    locations.config_file()
}

/// Creates every file, with its content and its folders, or else leaves nothing of any.
fn create_all(files: &[(&Path, &str)]) -> Result<()> {
    for (file, _) in files.iter().rev() {
        if file.symlink_metadata().is_ok() {
            let file = file.display();
            return Err(Error::exists(format!(
                "{file} already exists, so nothing was written: name a new folder, \
                 as in `alcove init DIR`"
            )));
        }
    }

    let mut made = Vec::new();
    for (file, content) in files {
        if let Err(error) = create(file, content, &mut made) {
            for path in made.iter().rev() {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
            return Err(Error::io(file.display(), error));
        }
    }
    Ok(())
}

/// Creates a file whole and in place of no other, for its owner alone. Each path that it makes is
/// added to `made`.
fn create(file: &Path, content: &str, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let folder = file.parent().unwrap_or(file);
    let ancestors: Vec<_> = folder.ancestors().collect();
    for ancestor in ancestors.into_iter().rev() {
        if !ancestor.exists() {
            DirBuilder::new().mode(0o700).create(ancestor)?;
            made.push(ancestor.to_owned());
        }
    }

    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(file)?;
    made.push(file.to_owned());
    sync_directory(folder)
}

fn print_next_steps(config_file: &Path, users_file: &Path) -> Result<()> {
    let mut lines = vec![
        format!("wrote {}", config_file.display()),
        format!("wrote {}", users_file.display()),
        "Next:".to_owned(),
    ];

    if !found_unaided().is_ok_and(|found| found == config_file) {
        let quoted = shell::quote(&config_file.to_string_lossy());
        lines.push(format!("  export ALCOVE_CONFIG={quoted}"));
    }
    lines.extend(NEXT_STEPS.map(str::to_owned));
    output::lines(lines)
}
