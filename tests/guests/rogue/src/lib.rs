//! A test provider that misbehaves on request, so that tests can check the sandbox's limits.
//!
//! A read of `rogue://<action>?<argument>` performs that action, however unwise it is, and returns
//! its result as text.

mod filesystem;
mod homes;
mod limits;
mod network;

use std::thread;
use std::time::Duration;

use alcove_guest::files::Home;
use alcove_guest::http::Request;
use alcove_guest::{
    Authorize, Caller, Change, Condition, Content, Describe, Description, Entry, Error, List,
    Operation, Progress, Read, Result, Scope, Uri, Watch, Write, announce, config,
};
use serde_json::Value;

use self::alcove::private::people::{self, Table};

wit_bindgen::generate!({
    path: ["../../../wit", "../../../runtime/wit"],
    world: "alcove:private/people-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

/// The bytes in a mebibyte.
const MIB: usize = 1024 * 1024;

/// The provider of `rogue:`.
#[derive(Default)]
struct Rogue {
    /// The number of reads that this instance has served, which shows whether it was replaced.
    calls: u32,
    /// The memory that `hoard` has allocated. It is never freed.
    retained: Vec<Vec<u8>>,
}

alcove_guest::export!(Rogue: Read, List, Write, Describe, Authorize, Watch; schemes = ["rogue"]);

impl Read for Rogue {
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content> {
        self.calls += 1;
        let argument = uri.query().unwrap_or_default();
        let number: usize = argument.parse().unwrap_or_default();

        let output = match uri.authority() {
            "ok" | "open" | "trap-in-authorize" => "ok".to_owned(),
            "calls" => self.calls.to_string(),
            "who" => caller.person().unwrap_or_else(|| "operator".to_owned()),
            "config" => config(),
            "env" => format!("{:?}", std::env::vars().collect::<Vec<_>>()),
            "people" => people::versions(Table::User)?.len().to_string(),

            "boom" => light_the_fuse(),
            "bytes" => "x".repeat(number),
            "sleep" => self.sleep(Duration::from_millis(number as u64)),
            "hoard" => self.retain_memory(number * MIB),
            "hold" => limits::hold_memory(number * MIB).to_string(),
            "spin" => limits::spin(),
            "recurse" => limits::recurse(0).to_string(),
            "handles" => limits::open_handles(number).to_string(),
            "random" => limits::draw_random_bytes(number).to_string(),
            "shout" => limits::print_lines(number),

            "cat" => std::fs::read_to_string(argument)?,
            "list-what-is-gone" => filesystem::list_after_deleting()?.to_string(),
            "set-times" => filesystem::set_times(argument)?,
            "touch" => filesystem::write(argument)?,
            "truncate" => filesystem::truncate(argument)?,
            "link" => filesystem::hard_link(argument)?,

            "connect" => network::connect(argument)?,
            "look-up" => network::look_up(argument)?,
            "get" => network::get_with_forged_bearer(argument)?,
            "trace" => network::fetch(Request::new("TRACE", argument))?,
            "post" => network::fetch(Request::new("POST", argument).body(vec![b'x'; 5000]))?,
            "delete-unannounced" => network::delete_unannounced(argument),
            "flood" => network::flood(argument, 5).to_string(),

            "own-home" => Home::own().write("f", &vec![0; number], Condition::Any)?,
            "team" => create_in_team("web", argument)?,
            "long-team" => create_in_team(&"x".repeat(number), "f")?,
            "read-home" => read_from_callers_home(argument)?,
            "write-home" => Home::of_caller().write(argument, b"x", Condition::Any)?,
            deed if deed.starts_with("home-") => homes::perform(deed, argument)?,

            "announce" => announce_many(uri.scheme(), number),
            "announce-secret" => announce_secret(uri.scheme(), argument),

            _ => return Err(Error::not_found("no such deed")),
        };
        Ok(output.into())
    }
}

impl Rogue {
    /// Sleeps, and returns the number of reads so far.
    fn sleep(&self, duration: Duration) -> String {
        thread::sleep(duration);
        self.calls.to_string()
    }

    /// Allocates `bytes` and keeps them for as long as the instance lasts.
    fn retain_memory(&mut self, bytes: usize) -> String {
        self.retained.push(limits::allocate(bytes));
        String::new()
    }
}

/// Panics. It is never inlined, because a test looks for its name in the backtrace.
#[inline(never)]
fn light_the_fuse() -> String {
    panic!("the fuse was lit")
}

/// Creates a file in a team's folder, as the provider, and returns its version.
fn create_in_team(team: &str, path: &str) -> Result<String> {
    let folder = Home::own().in_team(team);
    folder.write(path, b"x", Condition::Absent)
}

fn read_from_callers_home(path: &str) -> Result<String> {
    let file = Home::of_caller().read(path)?;
    Ok(String::from_utf8_lossy(&file.data).into_owned())
}

fn announce_many(scheme: &str, count: usize) -> String {
    let root = Uri::root(scheme);
    for index in 0..count {
        announce(Change::added(&root.join(&index.to_string())));
    }
    String::new()
}

/// Announces two changes that are outside the scheme, one for `person` alone, and one for everyone.
fn announce_secret(scheme: &str, person: &str) -> String {
    let root = Uri::root(scheme);
    announce(Change::added(&Uri::root("file").join("forged")));
    announce(Change::added(&root.join("../outside")));
    announce(Change::added(&root.join("secret")).with_note(person));
    announce(Change::added(&root.join("public")));
    String::new()
}

impl List for Rogue {
    /// Lists as many files as the query says. With no number there, the listing is unsorted and has
    /// names that are not valid.
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        if let Ok(count) = uri.query().unwrap_or_default().parse::<usize>() {
            let entries = (0..count).map(|index| Entry::file(index.to_string()));
            return Ok(entries.collect());
        }

        Ok(vec![
            Entry::file("b"),
            Entry::file(".."),
            Entry::file("x/y"),
            Entry::file(""),
            Entry::file("a"),
            Entry::directory("z"),
        ])
    }
}

impl Write for Rogue {
    /// Stores a write to `rogue://write-home?<path>` in the caller's Home, and discards any other.
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        _condition: Condition,
    ) -> Result<()> {
        if uri.authority() == "write-home" {
            let path = uri.query().unwrap_or_default();
            Home::of_caller().write(path, &content.data, Condition::Any)?;
        }
        Ok(())
    }
}

impl Describe for Rogue {
    /// Gives the plugin's `config.manifest` as the manifest, whatever it holds.
    fn describe(&mut self, _scheme: &str) -> Description {
        let config: Value = serde_json::from_str(&config()).unwrap();
        let description = Description::tree("Rogue");
        match config.get("manifest") {
            Some(manifest) => description.manifest(manifest),
            None => description,
        }
    }
}

impl Authorize for Rogue {
    /// Opens `rogue://open` to everyone, and panics for `rogue://trap-in-authorize`.
    fn authorize(&mut self, _reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        assert_ne!(uri.authority(), "trap-in-authorize");
        uri.authority() == "open"
    }
}

impl Watch for Rogue {
    /// Gives a watch on `rogue://cursor-<n>` a cursor of `n` MiB. One on `rogue://home/<path>` is
    /// left to the host, as a watch on that path of the caller's Home.
    fn poll(
        &mut self,
        _reader: &Caller,
        scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        if scope.root.authority() == "home" {
            Home::of_caller().defer_watch(&scope.root.segments().join("/"))?;
        }

        let mut progress = Progress::default();
        if let Some(mebibytes) = scope.root.authority().strip_prefix("cursor-") {
            let mebibytes: usize = mebibytes.parse().unwrap();
            progress.cursor = vec![0; mebibytes * MIB];
        }
        Ok(progress)
    }

    /// Shows a change that has a note only to the person whom the note names.
    fn narrow(
        &mut self,
        reader: &Caller,
        _scope: &Scope,
        mut changes: Vec<Change>,
    ) -> Result<Vec<Change>> {
        changes.retain(|change| change.note.is_none() || change.note == reader.person());
        Ok(changes)
    }
}
