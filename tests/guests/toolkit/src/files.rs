//! The actions on seekable files. A path begins with its root: `mount`, `home` or `resource`.

use std::collections::HashMap;
use std::io::{BufRead, Read, Seek, SeekFrom};

use alcove_guest::files::Home;
use alcove_guest::root::{File, Root};
use alcove_guest::{Result, config_as};
use serde::Deserialize;

#[derive(Deserialize)]
struct Config {
    root: Option<String>,
}

/// The files that have been opened, by path. None is ever opened again.
#[derive(Default)]
pub struct OpenFiles(HashMap<String, File>);

impl OpenFiles {
    pub fn get(&mut self, path: &str) -> Result<&mut File> {
        if !self.0.contains_key(path) {
            self.0.insert(path.to_owned(), open(path)?);
        }
        Ok(self.0.get_mut(path).expect("it is open"))
    }

    /// Returns the values of the four bytes at `offset`.
    pub fn read_at(&mut self, path: &str, offset: u64) -> Result<String> {
        let file = self.get(path)?;
        let mut bytes = [0; 4];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut bytes)?;
        Ok(format!("{bytes:?}"))
    }

    /// Returns the sum of all the file's bytes.
    pub fn sum(&mut self, path: &str) -> Result<String> {
        let file = self.get(path)?;
        file.rewind()?;

        let mut sum = 0;
        loop {
            let bytes = file.fill_buf()?;
            if bytes.is_empty() {
                return Ok(sum.to_string());
            }
            sum += bytes.iter().copied().map(u64::from).sum::<u64>();
            let count = bytes.len();
            file.consume(count);
        }
    }
}

fn open(path: &str) -> Result<File> {
    let (root, path) = path.split_once('/').unwrap_or_default();
    let root = match root {
        "home" => Root::home(Home::of_caller()),
        "mount" => Root::mount("/data")?,
        _ => Root::resource_or_mount(config_as::<Config>()?.root.as_deref(), "/none")?,
    };
    root.open(path)
}
