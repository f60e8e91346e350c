//! The fuzz target for the names of old versions.

use super::entry::{MAX_NAME_BYTES, folder_of};
use super::{Author, End, Entry, Moment, Origin};
use crate::bridge::Owner;
use crate::bridge::objects::ObjectInfo;

const ROOT: &str = "alcove-history/user-ana";

/// Tries `text` as an origin, and as a path with an author's id and token on the lines after it.
pub fn history(text: &str) {
    if let Some(origin) = Origin::parse(text) {
        check_same(Origin::parse(&origin.to_string()), &origin);
    }

    let mut lines = text.split('\n');
    let path = lines.next().unwrap_or_default();
    let person = Owner::Person(lines.next().unwrap_or_default().to_owned());
    let author = Author::new(&person, lines.next());
    if path.split('/').all(|name| !name.is_empty()) {
        check_entry(path, &author);
    }
}

/// An entry reads back as it was written, and no file's name can pass for one.
fn check_entry(path: &str, author: &Author) {
    let origin = Origin {
        author: author.clone(),
        time: Moment::now(),
        is_new: false,
    };
    let key = Entry::new_key(ROOT, path, End::Replaced, author, Some(origin.clone()));
    assert!(key.rsplit('/').next().unwrap().len() <= MAX_NAME_BYTES);

    let entry = Entry::parse(ROOT, ObjectInfo::stand_in(key)).unwrap();
    assert_eq!(entry.path(), path);
    assert_eq!(entry.ended_by, *author);
    check_same(entry.origin, &origin);

    let folder = ObjectInfo::stand_in(folder_of(ROOT, path));
    assert!(Entry::parse(ROOT, folder).is_none(), "{path:?}");
}

fn check_same(read: Option<Origin>, written: &Origin) {
    let read = read.unwrap();
    assert_eq!(read.author, written.author);
    assert_eq!(read.time, written.time);
    assert_eq!(read.is_new, written.is_new);
}
