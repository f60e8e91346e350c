//! The fuzz target for the cursor of a listing.

use super::cursor::Cursor;

/// Tries `text` as a cursor that a client gives, and as one of a store that is to be sealed.
pub fn cursor(text: &str) {
    if let Ok(cursor) = Cursor::parse(text) {
        assert!(!matches!(cursor, Cursor::Sealed(_)), "a seal was forged");
        assert_eq!(cursor.encode().unwrap(), text);
    }

    // The padding is of zeros, which no store's cursor has.
    let of_store = text.trim_end_matches('\0');
    let sealed = Cursor::Sealed(of_store.to_owned()).encode().unwrap();
    let opened = Cursor::parse(&sealed).unwrap();
    assert!(matches!(opened, Cursor::Sealed(opened) if opened == of_store));
}
