//! Tests of the table of locks.

use super::*;

fn person(id: &str) -> Holder {
    Holder {
        person: id.to_owned(),
        made_token: None,
    }
}

fn key(path: &str) -> ResourceKey {
    ResourceKey::for_test(path)
}

/// Takes an exclusive lock on a tree, whose token is its path, for as long as is allowed.
fn lock(table: &LockTable, holder: &str, path: &str) -> Result<(), StatusCode> {
    let lock = Lock {
        token: path.to_owned(),
        holder: person(holder),
        path: NamespacePath::parse(path).unwrap(),
        owner_xml: None,
        extent: Extent::Tree,
        sharing: Sharing::Exclusive,
    };
    let taken = table.lock(key(path), lock, Some(Duration::MAX));
    taken.map(drop).map_err(|refusal| refusal.status)
}

#[test]
fn a_lock_on_a_tree_conflicts_above_and_below_but_not_beside() {
    let table = LockTable::default();
    lock(&table, "ana", "a/b").unwrap();

    assert_eq!(lock(&table, "bo", "a"), Err(StatusCode::LOCKED));
    assert_eq!(lock(&table, "bo", "a/b/c"), Err(StatusCode::LOCKED));
    assert_eq!(lock(&table, "bo", "a/b0"), Ok(()));
    assert_eq!(lock(&table, "bo", "a/b.c"), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_lock_ends_after_the_longest_timeout_since_its_last_refresh() {
    let table = LockTable::default();
    lock(&table, "ana", "a").unwrap();
    let tokens = &["a".to_owned()];
    let holder = &person("ana");
    let claim = Claim { holder, tokens };
    let no_token = Claim {
        holder,
        tokens: &[],
    };

    tokio::time::advance(MAX_TIMEOUT / 2).await;
    table.refresh(&key("a"), claim, None).unwrap();
    tokio::time::advance(MAX_TIMEOUT / 2).await;
    assert!(!table.allows(&key("a"), no_token));

    tokio::time::advance(MAX_TIMEOUT / 2).await;
    assert!(table.allows(&key("a"), no_token));
    assert!(table.refresh(&key("a"), claim, None).is_none());
}

#[test]
fn a_person_who_has_all_their_locks_leaves_room_for_others() {
    let table = LockTable::default();
    for number in 0..MAX_LOCKS_PER_PERSON {
        lock(&table, "ana", &number.to_string()).unwrap();
    }

    let refused = Err(StatusCode::INSUFFICIENT_STORAGE);
    assert_eq!(lock(&table, "ana", "more"), refused);
    assert_eq!(lock(&table, "bo", "more"), Ok(()));
}
