use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::*;
use crate::content::Format;

fn edited(content: &[u8], edits: &[(&str, &str)]) -> Result<Edited> {
    let edits = edits.iter().map(|(old, new)| Edit {
        old: old.to_string(),
        new: new.to_string(),
    });
    let Format::Text(encoding) = Format::of(content) else {
        panic!("the content is not text");
    };
    let edits: Vec<_> = edits.collect();
    apply(
        content.to_vec(),
        encoding,
        &edits,
        &CancellationToken::new(),
    )
}

#[track_caller]
fn check(content: &[u8], old: &str, new: &str, expected: &[u8]) {
    let result = edited(content, &[(old, new)]).unwrap().content;
    assert_eq!(
        result.escape_ascii().to_string(),
        expected.escape_ascii().to_string()
    );
}

fn refusal(content: &[u8], edits: &[(&str, &str)]) -> String {
    edited(content, edits).err().unwrap().to_string()
}

#[test]
fn new_lines_get_the_ending_of_their_place() {
    check(b"a\r\nb\r\n", "a\nb", "a\nx\nb", b"a\r\nx\r\nb\r\n");
    check(b"a\r\nb\r\n", "a\r\nb", "x\r\ny", b"x\r\ny\r\n");
    check(b"a\nb\n", "a", "x\r\ny", b"x\ny\nb\n");
    check(b"a\r\nb", "b", "b\nc", b"a\r\nb\r\nc");
    check(b"a\r\nb\r\n", "a\n", "", b"b\r\n");
}

#[test]
fn half_of_a_crlf_belongs_to_the_ending() {
    check(b"a\r\nb\r\n", "a\r", "x\r", b"x\r\nb\r\n");
    check(b"a\r\nb\r\n", "b", "x\r", b"a\r\nx\r\n");
    check(b"a\rb\n", "a\r", "x\r", b"x\rb\n");
}

#[test]
fn utf8_is_not_mixed_into_latin_1() {
    assert!(refusal(b"caf\xe9 x", &[("x", "é")]).contains("only ASCII"));
    check(b"\xff \xc3\xa9 x", "x", "é", b"\xff \xc3\xa9 \xc3\xa9");
}

#[test]
fn mixed_endings_stay_mixed() {
    check(b"a\r\nb\nc\r\n", "a\nb\nc\n", "x\ny\nz\n", b"x\r\ny\nz\r\n");
    check(
        b"a\r\nb\nc\r\n",
        "a\nb\nc",
        "x\nb\nc\nd",
        b"x\r\nb\nc\r\nd\r\n",
    );
    check(b"a\rb\r\r\nc", "c", "d", b"a\rb\r\r\nd");
}

#[test]
fn a_byte_order_mark_and_stray_bytes_are_kept() {
    check(b"\xef\xbb\xbfa", "a", "b", b"\xef\xbb\xbfb");
    check(b"caf\xe9 = 1", "caf� = 1", "caf� = 2", b"caf\xe9 = 2");
    check(
        b"\xe2\x82 \xef\xbf\xbd a \xff",
        "a",
        "é",
        b"\xe2\x82 \xef\xbf\xbd \xc3\xa9 \xff",
    );
    check(b"caf\xe9!", "�", "é", "café!".as_bytes());
    assert!(refusal(b"a\xe9b", &[("a�b", "x�y")]).contains("each side"));
}

#[test]
fn utf16_stays_utf16() {
    check(
        b"\xff\xfea\0\r\0\n\0",
        "a",
        "é\nb",
        b"\xff\xfe\xe9\0\r\0\n\0b\0\r\0\n\0",
    );
    check(b"\xfe\xff\xd8\x00\0a\0", "a", "b", b"\xfe\xff\xd8\x00\0b\0");
}

#[test]
fn nothing_is_put_after_half_a_unit_of_utf16() {
    assert!(refusal(b"\xff\xfea\0b", &[("�", "�x")]).contains("half a character"));
    check(b"\xff\xfea\0b", "�", "x", b"\xff\xfea\0x\0");
}

#[test]
fn each_edit_sees_the_one_before() {
    let result = edited(b"one", &[("one", "two"), ("two", "three")]).unwrap();
    assert_eq!(result.content, b"three");
}

#[test]
fn a_text_that_is_there_twice_is_refused_with_its_lines() {
    assert!(refusal(b"x\ny\nx\n", &[("x", "z")]).contains("at lines 1, 3."));
    assert!(refusal(b"aaa", &[("aa", "b")]).contains("more than once"));
}

#[test]
fn a_miss_names_the_edit_and_shows_the_nearest_lines() {
    let content = b"fn one() {\n    run(1);\n}\nfn two() {\n\trun_twice(2);\n}\n";
    let edits = [("one", "uno"), ("fn two() {\n    run_twice(2);", "")];
    let message = refusal(content, &edits);
    assert!(message.contains("edit 2"), "{message}");
    assert!(
        message.ends_with("line 4:\nfn two() {\n\trun_twice(2);"),
        "{message}"
    );
    assert!(refusal(content, &[("zzzz", "")]).contains("nothing is like it"));
}

#[test]
fn the_diff_has_the_changed_lines_and_two_on_each_side() {
    let result = edited(b"1\n2\n3\n4\nfive\n6\n7\n8\n", &[("five", "5")]).unwrap();
    assert_eq!(result.diff, "@@ -3,5 +3,5 @@\n 3\n 4\n-five\n+5\n 6\n 7\n");
}

#[test]
fn any_edit_gives_the_text_that_was_asked_for_and_keeps_the_bytes_around_it() {
    let mut random = fastrand::Rng::with_seed(17);
    let pieces = ["a", "b", "é", "😀", " ", "\n", "\r\n"];
    for _ in 0..3000 {
        let encoding = random.choice([UTF_8, UTF_16LE, UTF_16BE]).unwrap();
        let mut text = |count| -> String {
            let count = random.usize(..count);
            (0..count).map(|_| random.choice(pieces).unwrap()).collect()
        };
        let before = format!("\u{feff}{}", text(8));
        let old = format!("<{}>", text(8));
        let after = text(8);
        let new = text(10);
        let bytes = |text: &str| {
            let mut bytes = Vec::new();
            encode(text, encoding, &mut bytes);
            bytes
        };

        let content = bytes(&format!("{before}{old}{after}"));
        let result = edited(&content, &[(&old, &new)]).unwrap().content;
        let expected = bytes(&format!("{before}{new}{after}"));
        assert_eq!(text_of(&result, encoding), text_of(&expected, encoding));
        assert!(result.starts_with(&bytes(&before)) && result.ends_with(&bytes(&after)));
    }
}
