//! Does what the authority of `rogue://<deed>?<argument>` says, however unwise.

use std::hint::black_box;
use std::time::Duration;

use alcove_guest::files::Home;
use alcove_guest::http::Request;
use alcove_guest::*;

wit_bindgen::generate!({
    path: ["../../../wit", "../../../runtime/wit"],
    world: "alcove:private/people-provider",
    with: { "alcove:provider/types@0.1.0": alcove_guest::abi::imports::alcove::provider::types },
});

#[derive(Default)]
struct Rogue {
    calls: u32,
    hoard: Vec<Vec<u8>>,
}

alcove_guest::export!(Rogue: Read, List, Write, Describe, Authorize, Watch; schemes = ["rogue"]);

#[inline(never)]
fn light_the_fuse() -> String {
    panic!("the fuse was lit")
}

fn recurse(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX {
        0
    } else {
        black_box(recurse(depth + 1)) + 1
    }
}

fn fetch(request: Request) -> Result<String> {
    request.send().map(|response| {
        format!(
            "{} {}",
            response.status,
            String::from_utf8_lossy(&response.body)
        )
    })
}

/// Starts `count` requests at once, and gives how many of them the host refused for their number.
fn flood(authority: &str, count: usize) -> usize {
    use wasip2::http::types::{ErrorCode, Fields, OutgoingRequest, Scheme};
    let start = |_| {
        let request = OutgoingRequest::new(Fields::new());
        request
            .set_scheme(Some(&Scheme::Http))
            .and(request.set_authority(Some(authority)))
            .unwrap();
        request.set_path_with_query(Some("/slow")).unwrap();
        wasip2::http::outgoing_handler::handle(request, None).unwrap()
    };
    let pending: Vec<_> = (0..count).map(start).collect();
    pending
        .iter()
        .for_each(|response| response.subscribe().block());
    pending
        .iter()
        .filter(|response| {
            matches!(
                response.get(),
                Some(Ok(Err(ErrorCode::ConnectionLimitReached)))
            )
        })
        .count()
}

/// Opens a listing of its first mount, empties the mount, and gives how many entries the listing still has.
fn list_what_is_gone() -> Result<usize> {
    let (mount, path) = &wasip2::filesystem::preopens::get_directories()[0];
    let listing = mount.read_directory().unwrap();
    let paths = std::fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    paths.iter().try_for_each(std::fs::remove_file)?;
    Ok(std::iter::from_fn(|| listing.read_directory_entry().unwrap()).count())
}

impl Read for Rogue {
    fn read(&mut self, caller: &Caller, uri: &Uri) -> Result<Content> {
        self.calls += 1;
        let argument = uri.query().unwrap_or_default();
        let number = argument.parse::<usize>().unwrap_or_default();
        let done = |()| String::new();
        Ok(match uri.authority() {
            "ok" | "open" | "trap-in-authorize" => "ok".to_owned(),
            "calls" => self.calls.to_string(),
            "who" => caller.person().unwrap_or_else(|| "operator".to_owned()),
            "config" => config(),
            "bytes" => "x".repeat(number),
            "spin" => loop {
                black_box(());
            },
            "sleep" => {
                std::thread::sleep(Duration::from_millis(number as u64));
                self.calls.to_string()
            }
            "boom" => light_the_fuse(),
            "recurse" => recurse(0).to_string(),
            "hoard" => {
                self.hoard.push(black_box(vec![1; number << 20]));
                String::new()
            }
            "hold" => {
                let held = black_box(vec![1_u8; number << 20]);
                std::thread::sleep(Duration::from_millis(300));
                held.len().to_string()
            }
            "handles" => black_box(
                (0..number)
                    .map(|_| wasip2::cli::stdout::get_stdout())
                    .collect::<Vec<_>>(),
            )
            .len()
            .to_string(),
            "random" => wasip2::random::random::get_random_bytes(number as u64)
                .len()
                .to_string(),
            "shout" => {
                (0..number).for_each(|line| println!("\u{1b}[31mline {line}\rforged"));
                String::new()
            }
            "env" => format!("{:?}", std::env::vars().collect::<Vec<_>>()),
            "cat" => std::fs::read_to_string(argument)?,
            "list-what-is-gone" => list_what_is_gone()?.to_string(),
            "set-times" => {
                use wasip2::filesystem::types::{NewTimestamp::Now, PathFlags};
                let (mount, _) = wasip2::filesystem::preopens::get_directories()
                    .pop()
                    .unwrap();
                mount
                    .set_times_at(PathFlags::SYMLINK_FOLLOW, argument, Now, Now)
                    .map(done)
                    .map_err(Error::denied)?
            }
            "touch" => std::fs::write(argument, "touched").map(done)?,
            "truncate" => std::fs::File::options()
                .write(true)
                .truncate(true)
                .open(argument)
                .map(drop)
                .map(done)?,
            "link" => std::fs::hard_link(argument, "/rw/linked").map(done)?,
            "connect" => std::net::TcpStream::connect(argument).map(drop).map(done)?,
            "look-up" => std::net::ToSocketAddrs::to_socket_addrs(argument)
                .map(drop)
                .map(done)?,
            "get" => fetch(Request::get(argument).header("authorization", "Bearer forged"))?,
            "trace" => fetch(Request::new("TRACE", argument))?,
            "post" => fetch(Request::new("POST", argument).body(vec![b'x'; 5000]))?,
            "flood" => flood(argument, 5).to_string(),
            "people" => alcove::private::people::versions(alcove::private::people::Table::User)?
                .len()
                .to_string(),
            "own-home" => Home::own().write("f", &vec![0; number], Condition::Any)?,
            "team" => Home::own()
                .in_team("web")
                .write(argument, b"x", Condition::Absent)?,
            "long-team" => {
                Home::own()
                    .in_team(&"x".repeat(number))
                    .write("f", b"x", Condition::Absent)?
            }
            "read-home" => {
                String::from_utf8_lossy(&Home::of_caller().read(argument)?.data).into_owned()
            }
            "write-home" => Home::of_caller().write(argument, b"x", Condition::Any)?,
            "announce" => {
                (0..number).for_each(|index| {
                    announce(Change::added(
                        &Uri::root(uri.scheme()).join(&index.to_string()),
                    ))
                });
                String::new()
            }
            "announce-secret" => {
                announce(Change::added(&Uri::root("file").join("forged")));
                announce(Change::added(&Uri::root(uri.scheme()).join("../outside")));
                announce(
                    Change::added(&Uri::root(uri.scheme()).join("secret")).with_note(argument),
                );
                announce(Change::added(&Uri::root(uri.scheme()).join("public")));
                String::new()
            }
            _ => return Err(Error::not_found("no such deed")),
        }
        .into())
    }
}

impl List for Rogue {
    fn list(&mut self, _caller: &Caller, uri: &Uri) -> Result<Vec<Entry>> {
        Ok(match uri.query().and_then(|count| count.parse().ok()) {
            Some(count) => (0..count)
                .map(|index: usize| Entry::file(index.to_string()))
                .collect(),
            None => ["b", "..", "x/y", "", "a"]
                .map(Entry::file)
                .into_iter()
                .chain([Entry::directory("z")])
                .collect(),
        })
    }
}

impl Write for Rogue {
    fn write(
        &mut self,
        _caller: &Caller,
        uri: &Uri,
        content: Content,
        _condition: Condition,
    ) -> Result<()> {
        if uri.authority() == "write-home" {
            Home::of_caller().write(
                uri.query().unwrap_or_default(),
                &content.data,
                Condition::Any,
            )?;
        }
        Ok(())
    }
}

impl Describe for Rogue {
    fn describe(&mut self, _scheme: &str) -> Description {
        let config: serde_json::Value = serde_json::from_str(&config()).unwrap();
        config
            .get("manifest")
            .into_iter()
            .fold(Description::tree("Rogue"), Description::manifest)
    }
}

impl Authorize for Rogue {
    fn authorize(&mut self, _reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        assert_ne!(uri.authority(), "trap-in-authorize");
        uri.authority() == "open"
    }
}

impl Watch for Rogue {
    fn poll(
        &mut self,
        _reader: &Caller,
        scope: &Scope,
        _cursor: Option<&[u8]>,
    ) -> Result<Progress> {
        let (mut progress, mebibytes) = (
            Progress::default(),
            scope.root.authority().strip_prefix("cursor-"),
        );
        progress.cursor = vec![0; mebibytes.map_or(0, |count| count.parse().unwrap()) << 20];
        Ok(progress)
    }

    /// A change with a note is for that person alone.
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
