//! A model of one worker's folder, against which every answer and the final state are checked.
//!
//! A change that is refused just as its token ends may have been made all the same, because a store
//! finishes what it has begun. Its files are then *in doubt*: the worker leaves them alone, and
//! they must be as they were at some point of that change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::ways::ahp::entry_names;
use crate::call::{Call, Content, decode_content, refusal_message};
use crate::client::Client;
use crate::{Result, ensure};

/// The protocol's code for a resource that does not exist.
const NOT_FOUND_CODE: i64 = -32008;

/// The most doubts that are kept. Older ones are checked and deleted, so that a long run does not
/// fill `mem:`.
const MAX_DOUBTS: usize = 16;

/// What a change does to one file. A move has two steps, and every other change has one.
pub struct Step {
    pub name: String,
    /// It is `None` if the file is removed.
    pub content: Option<Content>,
}

impl Step {
    pub fn write(name: String, content: &Content) -> Self {
        let content = Some(content.clone());
        Self { name, content }
    }

    pub fn remove(name: String) -> Self {
        let content = None;
        Self { name, content }
    }
}

/// What a write that fails may leave.
#[derive(Clone, Copy, PartialEq)]
pub enum Atomicity {
    /// The file has its old content or its new one.
    Whole,
    /// The file may also have only the start of its new content.
    Partial,
}

/// A change that may have been made, up to any of its steps.
struct Doubt {
    steps: Vec<Step>,
    /// What the file of each step held before the change.
    before: Vec<Option<Content>>,
    atomicity: Atomicity,
}

/// The files that a folder must hold.
pub struct Files {
    /// The folder's URI.
    pub folder: String,
    known: BTreeMap<String, Content>,
    /// The oldest is first.
    doubts: VecDeque<Doubt>,
}

impl Files {
    pub fn new(folder: String) -> Self {
        Self {
            folder,
            known: BTreeMap::new(),
            doubts: VecDeque::new(),
        }
    }

    pub fn uri(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    /// Returns the number of files that are not in doubt.
    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Picks a file that is not in doubt, and returns its name and content.
    pub fn pick(&self, rng: &mut Rng) -> Result<(String, Content)> {
        let (name, content) = rng.choice(&self.known).ok_or("the folder is empty")?;
        Ok((name.clone(), content.clone()))
    }

    /// Records a change that was acknowledged.
    pub fn apply(&mut self, steps: &[Step]) {
        for step in steps {
            match &step.content {
                Some(content) => self.known.insert(step.name.clone(), content.clone()),
                None => self.known.remove(&step.name),
            };
        }
    }

    /// Records a change that may or may not have been made.
    pub fn doubt(&mut self, steps: Vec<Step>, atomicity: Atomicity) {
        let before = steps.iter().map(|step| self.known.remove(&step.name));
        let before = before.collect();
        self.doubts.push_back(Doubt {
            steps,
            before,
            atomicity,
        });
    }

    /// Checks and deletes the files of the doubts beyond [`MAX_DOUBTS`].
    pub fn drop_old_doubts(&mut self, client: &mut Client) -> Result {
        while self.doubts.len() > MAX_DOUBTS
            && let Some(doubt) = self.doubts.pop_front()
        {
            for name in self.check_doubt(client, &doubt)? {
                client.call(&Call::with_uri("resourceDelete", &self.uri(name)))?;
            }
        }
        Ok(())
    }

    /// Fails unless `found` names, once each, just the files whose content starts with `prefix`.
    /// Files in doubt may be among them.
    pub fn check_names(&self, mut found: Vec<String>, prefix: &str) -> Result {
        let steps = self.doubts.iter().flat_map(|doubt| &doubt.steps);
        let in_doubt: BTreeSet<_> = steps.map(|step| &step.name).collect();
        found.retain(|name| !in_doubt.contains(name));
        found.sort();

        let expected: Vec<_> = self
            .known
            .iter()
            .filter(|(_, content)| content.starts_with(prefix.as_bytes()))
            .map(|(name, _)| name.as_str())
            .collect();
        ensure!(found == expected, "it found {found:?}, not {expected:?}");
        Ok(())
    }

    /// Fails unless the daemon has for `name` what the model has, which may be no file.
    pub fn check_file(&self, client: &mut Client, name: &str) -> Result {
        let found = self.read(client, name)?;
        let expected = self.known.get(name);
        ensure!(
            found.as_ref() == expected,
            "{} holds {}, and not {}",
            self.uri(name),
            describe(found.as_deref()),
            describe(expected.map(AsRef::as_ref))
        );
        Ok(())
    }

    /// Fails unless the folder holds what the model has, and nothing else.
    pub fn check_all(&self, client: &mut Client) -> Result {
        for name in self.known.keys() {
            self.check_file(client, name)?;
        }
        for doubt in &self.doubts {
            self.check_doubt(client, doubt)?;
        }
        let listing = client.call(&Call::with_uri("resourceList", &self.folder))?;
        self.check_names(entry_names(&listing)?, "")
    }

    /// Fails unless the files are as some first steps of the change leave them. Returns the names
    /// of those that exist.
    fn check_doubt<'a>(&self, client: &mut Client, doubt: &'a Doubt) -> Result<Vec<&'a str>> {
        let mut existing = Vec::new();
        let mut has_stopped = false;
        for (step, before) in doubt.steps.iter().zip(&doubt.before) {
            let found = self.read(client, &step.name)?;
            let is_made = !has_stopped && found == step.content;
            let is_partly_made = match (&found, &step.content, doubt.atomicity) {
                (Some(found), Some(content), Atomicity::Partial) => content.starts_with(found),
                _ => false,
            };
            ensure!(
                is_made || is_partly_made || found == *before,
                "a refused change left {} with {}",
                self.uri(&step.name),
                describe(found.as_deref())
            );

            has_stopped = !is_made;
            if found.is_some() {
                existing.push(step.name.as_str());
            }
        }
        Ok(existing)
    }

    /// Returns what the daemon has for `name`, or `None` if there is no such file.
    fn read(&self, client: &mut Client, name: &str) -> Result<Option<Content>> {
        let uri = self.uri(name);
        let response = client.call_unchecked(&Call::with_uri("resourceRead", &uri))?;
        if response["error"]["code"] == NOT_FOUND_CODE {
            return Ok(None);
        }
        if let Some(message) = refusal_message(&response) {
            return Err(format!("{uri} cannot be read back: {message}").into());
        }
        Ok(Some(decode_content(&response["result"])?.into()))
    }
}

/// Describes a file's content for an error message.
pub fn describe(content: Option<&[u8]>) -> String {
    let Some(content) = content else {
        return "no file".to_owned();
    };
    let text = String::from_utf8_lossy(content);
    let last_line = text.lines().last().unwrap_or_default();
    format!("{} bytes that end in {last_line:?}", content.len())
}
