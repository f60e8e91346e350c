//! A tree in its Home, on generated bindings alone. It has every export and calls every import.

// `cargo component` writes this module as a file. Plain cargo generates it from the same WIT.
#[cfg(not(target_env = "p2"))]
#[rustfmt::skip]
#[allow(warnings, reason = "cargo-component generates it")]
mod bindings;
#[cfg(target_env = "p2")]
mod bindings {
    wit_bindgen::generate!({ world: "complete-provider" });
}

use bindings::alcove::provider::files::{self, Owner, Place};
use bindings::alcove::provider::host;
use bindings::alcove::provider::types::{Caller, Change, ChangeKind, Condition, Error, Kind, Uri};
use bindings::exports::alcove::provider::*;

struct Frozen;

bindings::export!(Frozen with_types_in bindings);

const HOME: &Place = &Place {
    owner: Owner::Provider,
    team: None,
};

fn announce(uri: Uri, kind: ChangeKind) {
    host::announce(&[Change {
        uri,
        kind,
        note: None,
    }]);
}

/// What the imports that the tree has no use for answer.
fn report(caller: &Caller) -> Result<String, Error> {
    host::log(host::Level::Warn, "a line from the frozen guest");
    let version = files::index_put(HOME, "words/first", b"indexed", &Condition::Absent)?;
    let index = String::from_utf8_lossy(&files::index_get(HOME, "words/first")?.data).into_owned();
    let indexes = files::index_list(HOME, "words")?.len();
    files::index_delete(HOME, "words/first", &Condition::Matches(version))?;
    let who = (
        caller.person(),
        caller.memberships(),
        caller.can("frozen:read"),
    );
    Ok(format!(
        "{who:?} {} {} {index} {indexes}",
        host::config(),
        host::memory_limit()
    ))
}

impl reader::Guest for Frozen {
    fn read(caller: &Caller, uri: Uri) -> Result<reader::Content, Error> {
        let data = match uri.authority.as_str() {
            "report" => report(caller)?.into_bytes(),
            _ => files::read(HOME, &uri.path.join("/"))?.data,
        };
        Ok(reader::Content {
            data,
            content_type: None,
        })
    }
}

impl lister::Guest for Frozen {
    fn list(_: &Caller, uri: Uri) -> Result<Vec<lister::Entry>, Error> {
        let name = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
        let found = files::list(HOME, &uri.path.join("/"), false)?;
        Ok(found
            .iter()
            .map(|info| lister::Entry {
                name: name(&info.path),
                kind: info.kind,
            })
            .collect())
    }
}

impl resolver::Guest for Frozen {
    fn resolve(_: &Caller, uri: Uri, _: bool) -> Result<resolver::Metadata, Error> {
        let info = files::stat(HOME, &uri.path.join("/"))?;
        Ok(resolver::Metadata {
            uri: None,
            kind: info.kind,
            size: (info.kind == Kind::File).then_some(info.size),
            modified_ms: info.modified_ms.map(|time| time as i64),
            created_ms: None,
            content_type: None,
            etag: info.version,
        })
    }
}

impl writer::Guest for Frozen {
    fn write(
        _: &Caller,
        uri: Uri,
        data: Vec<u8>,
        _: Option<String>,
        condition: Condition,
    ) -> Result<(), Error> {
        let kind = files::stat(HOME, &uri.path.join("/"))
            .map_or(ChangeKind::Added, |_| ChangeKind::Updated);
        files::write(HOME, &uri.path.join("/"), &data, &condition).map(|_| announce(uri, kind))
    }
}

impl deleter::Guest for Frozen {
    fn delete(_: &Caller, uri: Uri, recursive: bool) -> Result<(), Error> {
        files::delete(HOME, &uri.path.join("/"), &Condition::Any, recursive)
            .map(|()| announce(uri, ChangeKind::Deleted))
    }
}

impl directory_maker::Guest for Frozen {
    fn mkdir(_: &Caller, uri: Uri) -> Result<(), Error> {
        files::mkdir(HOME, &uri.path.join("/"))
    }
}

impl mover::Guest for Frozen {
    fn rename(
        _: &Caller,
        source: Uri,
        destination: Uri,
        fail_if_exists: bool,
    ) -> Result<(), Error> {
        files::rename(
            HOME,
            &source.path.join("/"),
            &destination.path.join("/"),
            fail_if_exists,
        )
    }
}

impl copier::Guest for Frozen {
    fn copy(_: &Caller, source: Uri, destination: Uri, fail_if_exists: bool) -> Result<(), Error> {
        files::copy(
            HOME,
            &source.path.join("/"),
            &destination.path.join("/"),
            fail_if_exists,
        )
    }
}

impl describer::Guest for Frozen {
    fn describe(_: String) -> describer::Description {
        let (title, shape) = ("Frozen".to_owned(), describer::Shape::Tree);
        describer::Description {
            title,
            summary: None,
            shape,
            omits: Vec::new(),
            manifest: None,
        }
    }
}

impl authorizer::Guest for Frozen {
    fn authorize(_: &Caller, uri: Uri, operation: authorizer::ReadOperation) -> bool {
        uri.authority == "report" && operation == authorizer::ReadOperation::Get
    }
}

impl watcher::Guest for Frozen {
    fn poll(_: &Caller, _: watcher::Scope, _: Option<Vec<u8>>) -> Result<watcher::Progress, Error> {
        Ok(watcher::Progress {
            changes: Vec::new(),
            cursor: Vec::new(),
            poll_again_ms: None,
        })
    }

    fn narrow(_: &Caller, _: watcher::Scope, changes: Vec<Change>) -> Result<Vec<Change>, Error> {
        Ok(changes)
    }
}
