//! The names of tables and rows in a URI. Each has exactly one, so that no second spelling can get
//! round a rule by path.

use percent_encoding::{percent_decode_str, percent_encode_byte};
use rusqlite::types::{Assign, ToSql, Value, ValueRef};

use crate::schema;

const EXTENSION: &str = ".json";

/// What separates the values of a key that has several.
const SEPARATOR: char = ',';

/// Returns the name of a table's directory.
pub fn table_folder(table: &str) -> String {
    match table {
        "" => "%".to_owned(),
        "." | ".." | schema::FILE_NAME => table.replace('.', "%2E"),
        _ => escape(table.as_bytes(), &['/']),
    }
}

/// Returns the name of the row whose key has these values.
pub fn row_name<'a>(key: impl Iterator<Item = ValueRef<'a>>) -> String {
    let values: Vec<_> = key.map(value_name).collect();
    values.join(&SEPARATOR.to_string()) + EXTENSION
}

/// One value of a key. Unlike the library's own type, it can hold a text that is not UTF-8.
#[derive(Debug, PartialEq)]
pub enum KeyValue {
    Text(Vec<u8>),
    Other(Value),
}

impl KeyValue {
    fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Text(bytes) => ValueRef::Text(bytes),
            Self::Other(value) => value.into(),
        }
    }
}

impl ToSql for KeyValue {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.as_ref().to_sql(parameter)
    }
}

/// Returns the values of the key that `name` stands for. Only [`row_name`] can tell whether it is
/// the proper name for them.
pub fn parse_row_name(name: &str) -> Option<Vec<KeyValue>> {
    let values = name.strip_suffix(EXTENSION)?.split(SEPARATOR);
    values.map(parse_value).collect()
}

/// A text stands for itself, and is put in quotes only if it could be taken for another value.
fn value_name(value: ValueRef) -> String {
    match value {
        // Only a damaged table has this in a key, and no row answers to the name.
        ValueRef::Null => "x'".to_owned(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{number:?}"),
        ValueRef::Blob(bytes) => format!("x'{}'", hex::encode(bytes)),
        ValueRef::Text(bytes) => {
            let name = escape(bytes, &['/', SEPARATOR]);
            if parse_number(&name).is_some() || name.starts_with('\'') || name.starts_with("x'") {
                return format!("'{name}'");
            }
            name
        }
    }
}

fn parse_value(name: &str) -> Option<KeyValue> {
    if let Some(digits) = name.strip_prefix("x'") {
        let bytes = hex::decode(digits.strip_suffix('\'')?).ok()?;
        return Some(KeyValue::Other(Value::Blob(bytes)));
    }
    if let Some(number) = parse_number(name) {
        return Some(KeyValue::Other(number));
    }
    let unquoted = name.strip_prefix('\'').and_then(|it| it.strip_suffix('\''));
    Some(KeyValue::Text(
        percent_decode_str(unquoted.unwrap_or(name)).collect(),
    ))
}

/// Only the spelling that [`value_name`] gives is a number, so `007` is a text.
fn parse_number(name: &str) -> Option<Value> {
    if let Some(integer) = name.parse().ok().filter(|it: &i64| it.to_string() == name) {
        return Some(Value::Integer(integer));
    }
    let real = name
        .parse()
        .ok()
        .filter(|it: &f64| format!("{it:?}") == name);
    real.map(Value::Real)
}

/// Writes as `%XX` each control character, each `%`, each of `also` and each byte that is not UTF-8.
fn escape(text: &[u8], also: &[char]) -> String {
    let mut escaped = String::new();
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_ascii_control() || character == '%' || also.contains(&character) {
                escaped += &format!("%{:02X}", u32::from(character));
            } else {
                escaped.push(character);
            }
        }
        escaped.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_comes_back_from_its_name() {
        let text = |text: &str| KeyValue::Text(text.into());
        for (key, name) in [
            (vec![KeyValue::Other(Value::Integer(-7))], "-7.json"),
            (vec![KeyValue::Other(Value::Real(2.0))], "2.0.json"),
            (
                vec![KeyValue::Other(Value::Blob(vec![0, 255]))],
                "x'00ff'.json",
            ),
            (vec![KeyValue::Text(vec![b'a', 0xfc])], "a%FC.json"),
            (vec![text("é b"), text("")], "é b,.json"),
            (vec![text("a/b,50%\n")], "a%2Fb%2C50%25%0A.json"),
            (vec![text("7"), text("007")], "'7',007.json"),
            (vec![text("'a'"), text("x'00'")], "''a'','x'00''.json"),
        ] {
            assert_eq!(row_name(key.iter().map(KeyValue::as_ref)), name);
            assert_eq!(parse_row_name(name), Some(key));
        }
    }

    #[test]
    fn no_table_has_the_name_of_something_else() {
        let folders = ["", "..", "schema.sql", "a/b", "%"].map(table_folder);
        assert_eq!(folders, ["%", "%2E%2E", "schema%2Esql", "a%2Fb", "%25"]);
    }
}
