//! A test provider that does what a read of `snoop://<action>?<name>=<value>&...` says, and shows
//! all that it learns. It keeps whatever it has read, for whoever asks next.

use std::time::Duration;
use std::{env, fs, thread};

use alcove_guest::http::Request;
use alcove_guest::streaming::{ByteRange, Part, ReadRange};
use alcove_guest::{
    Authorize, Caller, Change, Content, Error, Metadata, Operation, Read, Result, Uri, Watch,
    announce, cache, config, resources,
};

/// The key under which the cache has what was read last.
const LAST_READ: &str = "last";

/// The provider of `snoop:`.
#[derive(Default)]
struct Snoop {
    last_read: Vec<u8>,
}

alcove_guest::export!(Snoop: Read, ReadRange, Watch, Authorize; schemes = ["snoop"], stateless);

/// Returns the values of the parameters that are called `name`.
fn all(uri: &Uri, name: &str) -> Vec<String> {
    let parameters = uri.parameters().into_iter();
    let named = parameters.filter(|(key, _)| key == name);
    named.map(|(_, value)| value).collect()
}

fn text(uri: &Uri, name: &str) -> String {
    all(uri, name).concat()
}

fn number(uri: &Uri, name: &str) -> Option<u64> {
    text(uri, name).parse().ok()
}

fn duration(uri: &Uri, name: &str) -> Option<Duration> {
    number(uri, name).map(Duration::from_millis)
}

/// Returns the request that `method`, `url`, each `header`, and `body` or `size` describe.
fn request(uri: &Uri) -> Request {
    let method = all(uri, "method").pop().unwrap_or("GET".to_owned());
    let mut request = Request::new(&method, &text(uri, "url"));
    for header in all(uri, "header") {
        let (name, value) = header.split_once(": ").unwrap_or_default();
        request = request.header(name, value);
    }
    match number(uri, "size") {
        Some(size) => request.body(vec![b'x'; size as usize]),
        None => request.body(text(uri, "body")),
    }
}

/// Returns the status, the headers, an empty line and the body.
fn send(request: Request) -> Result<Vec<u8>> {
    let response = request.send()?;
    let mut head = format!("{}\n", response.status);
    for (name, value) in &response.headers {
        head += &format!("{name}: {value}\n");
    }
    Ok([head.as_bytes(), b"\n", &response.body].concat())
}

impl Snoop {
    fn remember(&mut self, data: Vec<u8>) -> Vec<u8> {
        cache::set(LAST_READ, &data, None);
        self.last_read.clone_from(&data);
        data
    }

    fn act(&mut self, uri: &Uri) -> Result<Vec<u8>> {
        thread::sleep(duration(uri, "sleep").unwrap_or_default());
        let target = || text(uri, "uri").parse::<Uri>();

        Ok(match uri.authority() {
            "send" => self.remember(send(request(uri))?),
            "read" => self.remember(resources::read(&target()?)?.data),
            "mkdir" => resources::mkdir(&target()?).map(|()| Vec::new())?,
            "watch" => resources::watch(&target()?, true).map(|_| Vec::new())?,
            "recall" => self.last_read.clone(),
            "cached" => cache::get(LAST_READ).unwrap_or_default(),
            "keep" => {
                let value = vec![b'x'; number(uri, "size").unwrap_or(1) as usize];
                cache::set(&text(uri, "key"), &value, duration(uri, "ttl"));
                Vec::new()
            }
            "kept" => cache::get(&text(uri, "key")).unwrap_or_default(),
            "announce" => {
                let root = Uri::root(uri.scheme());
                announce(Change::added(&root.join(&text(uri, "name"))));
                Vec::new()
            }
            "later" => return Err(Error::try_later("not now", duration(uri, "after"))),
            "around" => {
                let variables: Vec<_> = env::vars().collect();
                let file = fs::read_to_string(text(uri, "path"));
                format!("{} {variables:?} {file:?}", config()).into_bytes()
            }
            _ => Vec::new(),
        })
    }
}

impl Read for Snoop {
    fn read(&mut self, _caller: &Caller, uri: &Uri) -> Result<Content> {
        Ok(self.act(uri)?.into())
    }
}

impl ReadRange for Snoop {
    /// For `stream`, the host reads the body of the response.
    fn read_range(&mut self, _caller: &Caller, uri: &Uri, range: ByteRange) -> Result<Part> {
        let mut metadata = Metadata::file(0);
        if uri.authority() != "stream" {
            return Ok(Part::cut(metadata, &self.act(uri)?, range));
        }
        metadata.size = None;
        Ok(Part::source(metadata, request(uri).stream()?.body))
    }
}

impl Watch for Snoop {}

impl Authorize for Snoop {
    /// Opens the read if it can carry out the action here, where it must reach nothing.
    fn authorize(&mut self, _reader: &Caller, uri: &Uri, _operation: Operation) -> bool {
        self.act(uri).is_ok()
    }
}
