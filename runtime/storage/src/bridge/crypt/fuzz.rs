//! The fuzz target for the encryption of names and contents.

use super::blocks::{self, Key, Nonce};
use super::names::{NameCipher, has_version_stamp};

/// Any fixed key will do.
const CONTENT_KEY: Key = [3; 32];

/// Tries `input` as a name and as contents, each both as stored and as something to store.
pub fn crypt(input: &[u8]) {
    check_names(&String::from_utf8_lossy(input));
    check_forgery_is_refused(input);
    check_contents(input);
}

fn check_names(path: &str) {
    let names = NameCipher::new([1; 32], [2; 16]);

    // These two only have to return without a panic.
    has_version_stamp(path);
    names.decrypt(path);

    if let Ok(encrypted) = names.encrypt(path)
        && let Some(decrypted) = names.decrypt(&encrypted)
    {
        // Empty names may be lost, since a path with one is refused before it reaches a store.
        let expected = path.split('/').filter(|name| !name.is_empty());
        assert!(decrypted.split('/').eq(expected), "{decrypted:?}");
    }
}

/// An empty object has no block and so no tag, which lets anybody forge one.
fn check_forgery_is_refused(stored: &[u8]) {
    let is_refused = blocks::decrypt(&CONTENT_KEY, stored).is_err();
    let is_empty = blocks::plain_size(stored.len() as u64) == 0;
    assert!(is_refused || is_empty, "a forged block was opened");
}

/// Checks the sizes and the round trip, and that a flipped bit is noticed.
fn check_contents(plain: &[u8]) {
    let mut stored = blocks::encrypt(&CONTENT_KEY, &Nonce::default(), plain).unwrap();
    assert_eq!(blocks::stored_size(plain.len() as u64), stored.len() as u64);
    assert_eq!(blocks::plain_size(stored.len() as u64), plain.len() as u64);
    assert_eq!(blocks::decrypt(&CONTENT_KEY, &stored).unwrap(), plain);

    if let Some(&first_byte) = plain.first() {
        let offset = usize::from(first_byte) % stored.len();
        stored[offset] ^= 1;
        assert!(
            blocks::decrypt(&CONTENT_KEY, &stored).is_err(),
            "damage at {offset} went unseen"
        );
    }
}
