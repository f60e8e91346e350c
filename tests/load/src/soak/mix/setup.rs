//! The daemon of the `mix` scenario: its schemes, the files that everybody reads, and who works
//! where.

use std::fmt::{self, Display};
use std::io::{Cursor, Write};

use serde_json::{Value, json};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::ways::Way;
use crate::Result;
use crate::call::Call;
use crate::daemon::Daemon;
use crate::fairness::users::{self, BYSTANDER, HOGS};
use crate::test_dir::{Build, TestDir};

/// `view:` and `zip:` are both stacked on `home:`. The timeouts are long, so that a busy machine
/// does not turn a wait into a refusal.
const CONFIG: &str = "
homes.path = 'homes'

[[plugins]]
source = 'builtin:home'
allow.caller_home = true
limits.timeout = '60s'

[[plugins]]
source = 'builtin:mem'
limits.timeout = '60s'

[[plugins]]
source = 'builtin:zip'
config.root = 'home:///'
allow.resources = [{ uri = 'home:' }]
limits.timeout = '60s'

[[plugins]]
source = 'view.wasm'
config.root = 'home:///'
allow.resources = [{ uri = 'home:', write = true }]
limits.timeout = '60s'";

/// The folder on the disk that holds the workers' folders on `file:`.
pub const WORK_FOLDER: &str = "work";

/// The corpus is a set of texts that nobody changes. It is in this folder on the disk, and in
/// [`ARCHIVE`] in each Home.
const CORPUS_FOLDER: &str = "corpus";
pub const ARCHIVE: &str = "corpus.zip";
pub const CORPUS_TEXTS: usize = 8;

/// Each line of the corpus has this word, so that a search for it takes many batches.
pub const CORPUS_WORD: &str = "corpus";
const LINES_PER_TEXT: usize = 2000;

/// A scheme that workers write to.
#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    File,
    Home,
    Mem,
    /// The guest that passes each call on to the same path of `home:`.
    View,
}

impl Store {
    const ALL: [Self; 4] = [Self::File, Self::Home, Self::Mem, Self::View];

    fn scheme(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Home => "home",
            Self::Mem => "mem",
            Self::View => "view",
        }
    }
}

/// Who a worker is, how it comes in, and where it works.
#[derive(Clone, Copy)]
pub struct Assignment {
    /// It differs for each worker.
    pub index: usize,
    pub person: &'static str,
    pub way: Way,
    pub store: Store,
}

impl Assignment {
    pub fn is_bystander(self) -> bool {
        self.person == BYSTANDER
    }

    /// Returns the URI of the folder that only this worker changes.
    pub fn folder(self, dir: &TestDir) -> String {
        let index = self.index;
        match self.store {
            Store::File => dir.uri(&format!("{WORK_FOLDER}/{index}")),
            store => format!("{}:///{index}", store.scheme()),
        }
    }

    /// Returns the params of a token that writes this worker's folder and reads the corpus.
    /// A stacked scheme works only for a token that also has what is below it.
    pub fn token_roots(self, dir: &TestDir) -> Value {
        let mut write = vec![self.folder(dir)];
        if self.store == Store::View {
            write.push(format!("home:///{}", self.index));
        }
        let mut read = corpus_uris(dir).to_vec();
        read.push(format!("home:///{ARCHIVE}"));
        json!({ "read": read, "write": write })
    }
}

impl Display for Assignment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = self.store.scheme();
        write!(f, "{} by {} on {scheme}", self.person, self.way)
    }
}

/// Returns a worker for each way in on each store, and one of the bystander's for each way in.
pub fn assignments(ways: &[Way]) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    let mut assign = |person, way, store| {
        assignments.push(Assignment {
            index: assignments.len(),
            person,
            way,
            store,
        });
    };
    for (way_index, &way) in ways.iter().enumerate() {
        for (store_index, store) in Store::ALL.into_iter().enumerate() {
            // The people rotate, so that they meet on every store and on every way in.
            let person = HOGS[(way_index + store_index) % Store::ALL.len()];
            assign(person, way, store);
        }
        assign(
            BYSTANDER,
            way,
            Store::ALL[(way_index + 1) % Store::ALL.len()],
        );
    }
    assignments
}

/// Creates the daemon's directory, with its config, its users file and the corpus.
pub fn test_dir(build: &Build) -> Result<TestDir> {
    let dir = users::test_dir(build, CONFIG)?;
    dir.write_file("view.wasm", &build.component("toolkit_view")?)?;
    for index in 0..CORPUS_TEXTS {
        dir.write_file(&format!("{CORPUS_FOLDER}/{index}"), &corpus_text(index))?;
    }
    Ok(dir)
}

/// Puts an archive of the corpus in each person's Home.
pub fn upload_archives(daemon: &Daemon) -> Result {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..CORPUS_TEXTS {
        writer.start_file(index.to_string(), SimpleFileOptions::default())?;
        writer.write_all(&corpus_text(index))?;
    }
    let archive = writer.finish()?.into_inner();

    let write = Call::write(&format!("home:///{ARCHIVE}"), &archive);
    for person in HOGS.into_iter().chain([BYSTANDER]) {
        users::connect(daemon, person)?.call(&write)?;
    }
    Ok(())
}

/// Returns the URIs of the corpus on `file:` and on `zip:`.
pub fn corpus_uris(dir: &TestDir) -> [String; 2] {
    [dir.uri(CORPUS_FOLDER), format!("zip:///{ARCHIVE}")]
}

/// Returns the text of the corpus whose name is `index`.
pub fn corpus_text(index: usize) -> Vec<u8> {
    numbered_lines(&format!("{CORPUS_WORD} {index}"), LINES_PER_TEXT)
}

/// Returns `count` lines that start with `label`. They all differ, so a misplaced piece shows.
pub fn numbered_lines(label: &str, count: usize) -> Vec<u8> {
    let lines = (0..count).map(|number| format!("{label} line {number}\n"));
    lines.collect::<String>().into_bytes()
}
