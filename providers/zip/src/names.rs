//! Turning the bytes of a member's name into the names of its path.
//!
//! A name that is not UTF-8 is in the code page of the system that wrote it, which the archive does
//! not record. Some programs on Windows also separate directories with a backslash, and in code
//! pages such as Shift-JIS that same byte is the second half of many characters.

use oem_cp::code_table::{DECODING_TABLE_CP_MAP, DECODING_TABLE_CP437};
use oem_cp::code_table_type::TableType;
use oem_cp::decode_string_complete_table;

/// The code page of the names that are not UTF-8.
#[derive(Clone, Copy)]
pub enum Encoding {
    /// None is configured. Names are shown in code page 437, as the format prescribes.
    Unknown,
    /// One of those that browsers know.
    Web(&'static encoding_rs::Encoding),
    /// One of DOS, which Windows still writes archives in.
    Dos(&'static TableType),
}

impl Encoding {
    /// Returns the code page with a label such as `shift_jis`, or a number such as `cp850`.
    pub fn named(label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let number = label.strip_prefix("cp").and_then(|it| it.parse().ok());
        if let Some(table) = number.and_then(|number| DECODING_TABLE_CP_MAP.get(&number)) {
            return Some(Self::Dos(table));
        }

        let encoding = match number {
            Some(932) => encoding_rs::SHIFT_JIS,
            Some(936) => encoding_rs::GBK,
            Some(949) => encoding_rs::EUC_KR,
            Some(950) => encoding_rs::BIG5,
            _ => encoding_rs::Encoding::for_label(label.as_bytes())?,
        };
        encoding
            .is_ascii_compatible()
            .then_some(Self::Web(encoding))
    }

    /// Returns a member's name as text, with `/` as its only separator.
    pub fn decode_path(self, bytes: &[u8]) -> String {
        match self.decode_exactly(bytes) {
            Some(text) => text.replace('\\', "/"),
            None => decode_cp437(&with_slashes(bytes)),
        }
    }

    /// Returns the target of a link as text. There a backslash is an ordinary character.
    pub fn decode_target(self, bytes: &[u8]) -> String {
        let text = self.decode_exactly(bytes);
        text.unwrap_or_else(|| decode_cp437(bytes))
    }

    /// UTF-8 goes first, since many programs write it without saying so, and a name in a code page
    /// is seldom valid UTF-8 too.
    fn decode_exactly(self, bytes: &[u8]) -> Option<String> {
        if let Ok(text) = str::from_utf8(bytes) {
            return Some(text.to_owned());
        }
        match self {
            Self::Unknown => None,
            Self::Web(encoding) => encoding
                .decode_without_bom_handling_and_without_replacement(bytes)
                .map(Into::into),
            Self::Dos(table) => table.decode_string_checked(bytes),
        }
    }
}

/// This code page has a character for every byte, so no two names become one.
fn decode_cp437(bytes: &[u8]) -> String {
    decode_string_complete_table(bytes, &DECODING_TABLE_CP437)
}

/// Replaces each backslash with a slash, unless it could be the second byte of a character.
fn with_slashes(bytes: &[u8]) -> Vec<u8> {
    let mut replaced = bytes.to_vec();
    let mut is_second_byte = false;
    for byte in &mut replaced {
        if *byte == b'\\' && !is_second_byte {
            *byte = b'/';
        }
        is_second_byte = !is_second_byte && !byte.is_ascii();
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `予定表` in Shift-JIS. Its first and last characters end in the byte of a backslash.
    const SCHEDULE: &[u8] = b"\x97\\\x92\xe8\x95\\";

    fn decode(label: &str, bytes: &[u8]) -> String {
        Encoding::named(label).unwrap().decode_path(bytes)
    }

    #[test]
    fn only_a_backslash_of_its_own_separates() {
        let path = [SCHEDULE, b"\\a"].concat();
        assert_eq!(decode("Shift_JIS", &path), "予定表/a");
        assert_eq!(decode("cp932", &path), "予定表/a");
        assert_eq!(Encoding::Unknown.decode_path(&path), "ù\\ÆΦò\\/a");
    }

    #[test]
    fn a_code_page_of_dos_has_no_second_bytes() {
        assert_eq!(decode("cp850", b"caf\x82\\\x9b"), "café/ø");
    }

    #[test]
    fn utf8_is_read_under_any_code_page() {
        assert_eq!(decode("gbk", "é\\予".as_bytes()), "é/予");
    }

    #[test]
    fn a_name_that_the_code_page_lacks_keeps_a_spelling() {
        assert_eq!(decode("shift_jis", b"a\x82"), "aé");
    }

    #[test]
    fn an_encoding_that_no_name_can_be_in_is_refused() {
        for label in ["utf-16", "cp1", "klingon"] {
            assert!(Encoding::named(label).is_none(), "{label}");
        }
    }
}
