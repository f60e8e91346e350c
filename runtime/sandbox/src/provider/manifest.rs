//! A scheme's manifest: the JSON Schema that a write to its root must fit.

use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use serde_json::Value;
use tokio::sync::Mutex;

use super::schema::{MAX_CHECKED, Schema};
use crate::limits::ProviderLimits;

pub(crate) struct Manifest {
    pub(super) schema: Schema,
    /// It is held while a body is checked, so that slow patterns take one blocking thread at most.
    checking: Arc<Mutex<()>>,
}

impl Manifest {
    pub(super) fn new(text: &str, limits: &ProviderLimits) -> Result<Self> {
        Ok(Self {
            schema: Schema::new("its manifest", text, limits)?,
            checking: Arc::default(),
        })
    }

    /// Checks `body` on a blocking thread, and hands it back if it fits.
    pub async fn check(self: Arc<Self>, body: Vec<u8>) -> Result<Vec<u8>> {
        let guard = self.checking.clone().lock_owned().await;
        blocking(move || {
            let _guard = guard;
            self.check_blocking(&body)?;
            Ok(body)
        })
        .await
    }

    fn check_blocking(&self, body: &[u8]) -> Result<()> {
        let body = parse_body(body)?;
        if self.schema.is_valid(&body) {
            return Ok(());
        }

        let location = match self.schema.explainer().validate(&body) {
            Err(error) => format!("at \"{}\": {error}", error.instance_path()),
            Ok(()) => "in one of its choices or conditions, such as anyOf".to_owned(),
        };
        Err(Error::invalid(format!(
            "the body does not fit the scheme's manifest {location}"
        )))
    }
}

/// Parses the body of a write. A byte order mark is skipped, and an empty body is an empty object.
fn parse_body(body: &[u8]) -> Result<Value> {
    if body.len() > MAX_CHECKED {
        let message = format!("a write to a scheme's root may be {MAX_CHECKED} bytes at most");
        return Err(Error::invalid(message).with_reason(Reason::TooLarge));
    }

    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let json = match body.trim_ascii() {
        b"" => b"{}",
        json => json,
    };
    serde_json::from_slice(json).map_err(|error| {
        let message = format!("a write to a scheme's root must be JSON: {error}");
        Error::invalid(message).with_source(error)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(schema: Value) -> Result<Manifest> {
        Manifest::new(&schema.to_string(), &ProviderLimits::default())
    }

    fn check(manifest: &Manifest, body: Value) -> Result<()> {
        manifest.check_blocking(body.to_string().as_bytes())
    }

    /// Returns a short schema in which each of seven definitions uses the next eight times.
    fn exploding_schema() -> Value {
        let mut definitions = serde_json::Map::new();
        for level in 0..7 {
            let next = json!({"$ref": format!("#/$defs/d{}", level + 1)});
            definitions.insert(format!("d{level}"), json!({"allOf": vec![next; 8]}));
        }
        definitions.insert("d7".to_owned(), json!({}));
        json!({"$defs": definitions})
    }

    #[test]
    fn a_costly_schema_is_refused_with_its_cause() {
        let large = json!({"description": "x".repeat(70_000)});
        let deep = (0..40).fold(json!({}), |inner, _| json!({"not": inner}));
        let draft_4 = json!({"$schema": "http://json-schema.org/draft-04/schema#", "id": "inner"});

        for (schema, cause) in [
            (large, "limits.manifest"),
            (deep, "deep"),
            (json!({"$ref": "#"}), "cycle"),
            (exploding_schema(), "expands"),
            (json!({"$ref": "other.json"}), "no pointer"),
            (json!({"$dynamicRef": "#a"}), "no bound"),
            (json!({"items": {"$id": "inner"}}), "nested"),
            (json!({"items": draft_4}), "nested"),
            (json!({"pattern": "(a)\\1"}), "not a usable"),
        ] {
            let error = manifest(schema).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn choices_are_enforced_without_an_error_for_each_branch() {
        for keyword in ["anyOf", "oneOf"] {
            let mut branches = vec![json!(false); 4000];
            branches.push(json!({"required": ["b"]}));
            let schema = json!({"not": {keyword: [false]}, "required": ["a"], keyword: branches});
            let manifest = manifest(schema).unwrap();
            let refusal = |body| check(&manifest, body).unwrap_err().to_string();

            assert!(refusal(json!({"a": vec![0; 1000]})).contains("choices"));
            assert!(refusal(json!({"b": 1})).contains("\"a\" is a required property"));
            assert!(check(&manifest, json!({"a": 1, "b": 1})).is_ok());
        }
    }

    #[test]
    fn a_pattern_that_would_backtrack_is_matched_all_the_same() {
        let manifest = manifest(json!({"type": "string", "pattern": "^(a+)+$"})).unwrap();

        assert!(check(&manifest, json!("a".repeat(5000))).is_ok());
        assert!(check(&manifest, json!("a".repeat(5000) + "b")).is_err());
    }
}
