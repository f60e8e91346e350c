//! The directories that `add` mounts for a plugin, which come from `--dir` or from a question.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use alcove_client::output;
use alcove_core::resource::{Error, Result};
use alcove_core::text::printable;
use alcove_sandbox::{Allow, Permission};

use super::config_values::ask;

/// A plugin's grants while directories are being added to them.
pub(super) struct Mounts<'a> {
    asks: &'a [Permission],
    pub allow: Allow,
    /// The line of config for each directory that has been added.
    pub lines: Vec<String>,
}

impl<'a> Mounts<'a> {
    pub fn new(asks: &'a [Permission], allow: Allow) -> Self {
        Self {
            asks,
            allow,
            lines: Vec::new(),
        }
    }

    /// Adds each `GUEST=PATH` of `--dir`. A plugin that asks for one directory needs only the path.
    pub fn add_from_flags(&mut self, flags: &[String]) -> Result<()> {
        let asked: Vec<_> = self
            .asks
            .iter()
            .filter_map(Permission::mount_path)
            .collect();
        let is_asked = |guest: &str| {
            let is_plain = guest.split('/').all(|name| name != "..");
            is_plain && asked.iter().any(|it| Path::new(guest).starts_with(it))
        };

        for flag in flags {
            match (flag.split_once('='), &asked[..]) {
                (Some((guest, host)), _) if is_asked(guest) => self.add(guest, host)?,
                (pair, [only]) if pair.is_none() || Path::new(flag).exists() => {
                    self.add(only, flag)?
                }
                (_, []) => return Err(Error::invalid("it asks for no directory: leave out --dir")),
                _ => {
                    return Err(Error::invalid(format!(
                        "--dir takes GUEST=PATH, where GUEST is at or below {}",
                        asked.join(" or ")
                    )));
                }
            }
        }
        Ok(())
    }

    /// Asks at the terminal for each directory that is not granted, until the answer is one.
    pub fn ask_for_missing(&mut self) -> Result<()> {
        for permission in self.asks {
            while let Some(guest) = permission.mount_path()
                && !self.allow.covers(permission)
                && let Some(answer) = ask(&format!("The directory to mount at {guest}:"))?
                && !answer.is_empty()
            {
                if let Err(error) = self.add(guest, &answer) {
                    eprintln!("{}", printable(&error.to_string()));
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, guest: &str, host: &str) -> Result<()> {
        // No shell has expanded an answer, or what follows `GUEST=`.
        let host = match (Path::new(host).strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => PathBuf::from(host),
        };
        let host = fs::canonicalize(&host).map_err(Error::at(&host))?;
        let Some(text) = host.to_str() else {
            return Err(Error::invalid(
                "that path is not UTF-8, so no config can name it",
            ));
        };
        if !host.is_dir() {
            return Err(Error::invalid(format!(
                "{text} is not a directory: give the folder that holds it"
            )));
        }

        if let Some(line) = self.allow.add_mount(self.asks, guest, &host)? {
            output::line(format!("  gets {line}"))?;
            self.lines.push(line);
        }
        Ok(())
    }
}
