use super::blocks::{Nonce, open, plain_size, seal, stored_size};
use super::names::{Names, has_version_stamp};

/// As something stored, and as something to store.
pub fn crypt(input: &[u8]) {
    let (names, key, text) = (
        Names::new([1; 32], [2; 16]),
        [3; 32],
        String::from_utf8_lossy(input),
    );
    has_version_stamp(&text);
    names.decrypt(&text);
    if let Ok(encrypted) = names.encrypt(&text)
        && let Some(decrypted) = names.decrypt(&encrypted)
    {
        // No key has an empty part: a path with one is refused before it gets here.
        assert!(
            decrypted
                .split('/')
                .eq(text.split('/').filter(|name| !name.is_empty())),
            "{decrypted:?}"
        );
    }

    assert!(
        open(&key, input).is_err() || plain_size(input.len() as u64) == 0,
        "a forged block was opened"
    );
    let mut sealed = seal(&key, &Nonce::default(), input).unwrap();
    assert_eq!(
        (
            stored_size(input.len() as u64),
            plain_size(sealed.len() as u64)
        ),
        (sealed.len() as u64, input.len() as u64)
    );
    assert!(open(&key, &sealed).is_ok_and(|opened| opened == input));
    if let Some(&chosen) = input.first() {
        let place = usize::from(chosen) % sealed.len();
        sealed[place] ^= 1;
        assert!(
            open(&key, &sealed).is_err(),
            "damage at {place} went unseen"
        );
    }
}
