//! The calls of a [`Session`], and the types that they take and return.

use std::path::Path;
use std::time::{Duration, SystemTime};

use alcove::{
    ChangeKind, Changed, Content, Entry, Error, ErrorKind, Files, Host, Kind, Metadata, Session,
    Watch, Write, WriteMode,
};
use serde_json::json;

use crate::{Outcome, error_kind, file_uri, send};

/// How long a change may take to be reported. It is generous, for a loaded machine.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn run(directory: &Path) -> Outcome {
    let host = Host::builder().files(Files::new()).build().await?;
    let session: Session = host.operator();
    let root = file_uri(directory);

    write_modes(&session, &root).await?;
    write_conditions(&session, &root).await?;
    trees(&session, &root).await?;
    metadata(&session, &root, directory).await?;
    errors(&session, &root).await;
    change_json()?;
    watch(&host, &root).await
}

async fn write_modes(session: &Session, root: &str) -> Outcome {
    let uri = format!("{root}/modes.txt");
    let steps: [(Write, &str); 6] = [
        (Write::new("bd").content_type("text/plain"), "bd"),
        (Write::new(b"e").splice(WriteMode::Append, 0_u64), "bde"),
        (Write::new(vec![b'c']).splice(WriteMode::Insert, 1), "bcde"),
        (Write::new("!").splice(WriteMode::Truncate, 2), "bc!"),
        (
            Write::new(String::from("a")).content_type(String::from("text/plain")),
            "a",
        ),
        (Write::default(), ""),
    ];
    for (write, expected) in steps {
        let () = send(session.write(&uri, write)).await?;

        let content: Content = send(session.read(&uri)).await?;
        let data: Vec<u8> = content.data;
        let content_type: Option<String> = content.content_type;
        assert_eq!(data, expected.as_bytes());
        assert_eq!(content_type, None, "`file:` keeps no media type");
    }
    assert_eq!(WriteMode::default(), WriteMode::Truncate);
    Ok(())
}

async fn write_conditions(session: &Session, root: &str) -> Outcome {
    let uri = format!("{root}/conditions.txt");
    let create: Write = Write::new("one").create_only();
    session.write(&uri, create.clone()).await?;
    assert_eq!(
        error_kind(session.write(&uri, create).await),
        ErrorKind::Exists
    );

    let etag: String = session.resolve(&uri, true).await?.etag.ok_or("no etag")?;
    session
        .write(&uri, Write::new("second").if_match(etag.as_str()))
        .await?;
    let stale = session
        .write(&uri, Write::new("third").if_match(etag))
        .await;
    assert_eq!(error_kind(stale), ErrorKind::Conflict);
    Ok(())
}

async fn trees(session: &Session, root: &str) -> Outcome {
    let tree = format!("{root}/tree");
    let original = format!("{tree}/original");
    let copy = format!("{tree}/copy");
    let moved = format!("{tree}/moved");

    let () = send(session.mkdir(&format!("{tree}/sub"))).await?;
    session.write(&original, Write::new("text")).await?;
    let () = send(session.copy(&original, &copy, true)).await?;
    assert_eq!(
        error_kind(session.rename(&original, &copy, true).await),
        ErrorKind::Exists
    );
    let () = send(session.rename(&original, &moved, false)).await?;

    let entries: Vec<Entry> = send(session.list(&tree)).await?;
    let mut listed: Vec<(String, Kind)> = Vec::new();
    for Entry { name, kind, .. } in entries {
        listed.push((name, kind));
    }
    let expected = [
        ("sub".to_owned(), Kind::Directory),
        ("copy".to_owned(), Kind::File),
        ("moved".to_owned(), Kind::File),
    ];
    assert_eq!(listed, expected);

    assert_eq!(
        error_kind(session.delete(&tree, false).await),
        ErrorKind::Denied
    );
    let () = send(session.delete(&tree, true)).await?;
    assert_eq!(error_kind(session.list(&tree).await), ErrorKind::NotFound);
    Ok(())
}

async fn metadata(session: &Session, root: &str, directory: &Path) -> Outcome {
    std::fs::write(directory.join("target.txt"), "text")?;
    std::os::unix::fs::symlink("target.txt", directory.join("link"))?;
    let link = format!("{root}/link");
    assert_eq!(session.resolve(&link, false).await?.kind, Kind::Symlink);

    let metadata: Metadata = send(session.resolve(&link, true)).await?;
    let uri: String = metadata.uri;
    let kind: Kind = metadata.kind;
    let size: Option<u64> = metadata.size;
    let modified: Option<SystemTime> = metadata.modified;
    // Not every filesystem records it.
    let _: Option<SystemTime> = metadata.created;
    let content_type: Option<String> = metadata.content_type;
    let etag: Option<String> = metadata.etag;

    assert!(uri.ends_with("/target.txt"), "{uri}");
    assert_eq!(kind, Kind::File);
    assert_eq!(size, Some(4));
    assert!(modified.is_some());
    assert_eq!(content_type, None);
    assert!(etag.is_some());
    Ok(())
}

async fn errors(session: &Session, root: &str) {
    let codes: [(ErrorKind, i32); 8] = [
        (ErrorKind::SignIn, -32007),
        (ErrorKind::NotFound, -32008),
        (ErrorKind::Denied, -32009),
        (ErrorKind::Exists, -32010),
        (ErrorKind::Conflict, -32011),
        (ErrorKind::Unsupported, -32601),
        (ErrorKind::Invalid, -32602),
        (ErrorKind::Failed, -32603),
    ];
    for (kind, code) in codes {
        assert_eq!(kind.code(), code);
    }

    let missing: alcove::Result<Content> = session.read(&format!("{root}/missing")).await;
    let error: Error = missing.unwrap_err();
    assert_eq!(Error::kind(&error), ErrorKind::NotFound);
    assert!(error.to_string().contains("missing"), "{error}");

    // The alias also takes another type of error.
    let unserved: alcove::Result<Content, Error> = session.read("unserved:///a").await;
    assert_eq!(error_kind(unserved), ErrorKind::Unsupported);
}

fn change_json() -> Outcome {
    let names = [
        (ChangeKind::Added, "added"),
        (ChangeKind::Updated, "updated"),
        (ChangeKind::Deleted, "deleted"),
    ];
    for (kind, name) in names {
        assert_eq!(serde_json::to_value(kind)?, name);

        let changed: Changed = serde_json::from_value(json!({ "uri": "mem:///a", "type": name }))?;
        assert_eq!(changed.uri, "mem:///a");
        assert_eq!(changed.kind, kind);
    }
    Ok(())
}

/// Watches a change arrive, and then shuts the host down to see the watch end.
async fn watch(host: &Host, root: &str) -> Outcome {
    let session = host.operator();
    let watched = format!("{root}/watched");
    session.mkdir(&watched).await?;

    let mut watch: Watch = send(session.watch(&watched, true)).await?;
    session.mkdir(&format!("{watched}/new")).await?;
    let batch: Option<Vec<Changed>> =
        tokio::time::timeout(WATCH_TIMEOUT, send(watch.next())).await?;

    let change = batch.ok_or("the watch ended early")?.remove(0);
    let uri: String = change.uri;
    let kind: ChangeKind = change.kind;
    assert_eq!(uri, format!("{watched}/new"));
    assert_eq!(kind, ChangeKind::Added);

    host.shutdown().await;
    assert_eq!(watch.next().await, None);
    Ok(())
}
