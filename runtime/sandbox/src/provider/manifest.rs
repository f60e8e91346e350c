//! A scheme's manifest: the JSON Schema that a write to its root must fit.
//!
//! The guest supplies the schema and the host runs it, so its cost is bounded before it is used.

use std::sync::Arc;

use alcove_core::resource::{Error, Reason, Result};
use alcove_core::sync::blocking;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::limits::ProviderLimits;

/// The most nodes in a schema with every `$ref` written out. Checking a body costs at most this
/// many passes over it.
const MAX_EXPANDED_NODES: usize = 4096;

/// The greatest depth, whatever the config says. Walking a schema recurses that deep.
const MAX_DEPTH: usize = 128;

/// The largest body that is checked, in bytes. Each pass over it costs in proportion.
const MAX_BODY: usize = 256 * 1024;

/// The most bytes that one pattern may compile to.
const MAX_REGEX: usize = 256 * 1024;

/// The most patterns in a schema, each of which may take [`MAX_REGEX`].
const MAX_PATTERNS: usize = 64;

/// The keywords that are refused because they escape the count of nodes. The first two choose their
/// target later, and the others check twice.
const UNBOUNDED: [&str; 4] = [
    "$dynamicRef",
    "$recursiveRef",
    "unevaluatedProperties",
    "unevaluatedItems",
];

/// The keywords whose errors hold a copy of the body for each way in which each branch fails. They
/// are enforced, but ignored when a refusal is explained.
const CHOICES: [&str; 2] = ["anyOf", "oneOf"];

/// The keywords that would blame what is valid if a choice under them were ignored. They are
/// ignored along with the choices.
const CONDITIONS: [&str; 3] = ["not", "if", "contains"];

/// A schema that is cheap enough to run, and is compiled.
pub(crate) struct Manifest {
    pub(super) schema: Value,
    validator: Validator,
    /// For a schema with choices, a validator that ignores them. It finds the words for a refusal.
    explainer: Option<Validator>,
    /// It is held while a body is checked, so that slow patterns take one blocking thread at most.
    checking: Arc<Mutex<()>>,
}

impl Manifest {
    pub(super) fn new(text: &str, limits: &ProviderLimits) -> Result<Self> {
        if text.len() > limits.manifest.bytes() {
            let problem = format!("is larger than {} (limits.manifest)", limits.manifest);
            return Err(bad_manifest(problem).with_reason(Reason::TooLarge));
        }
        let schema: Value = serde_json::from_str(text)
            .map_err(|error| bad_manifest(format!("is not JSON: {error}")).with_source(error))?;

        let mut walk = Walk {
            root: &schema,
            max_depth: limits.manifest_depth.min(MAX_DEPTH),
            nodes: 0,
            patterns: 0,
            has_choices: false,
        };
        walk.visit(&schema, 1)?;

        let validator = compile(&schema, &[])?;
        let mut explainer = None;
        if walk.has_choices {
            let ignored = [CHOICES.as_slice(), &CONDITIONS].concat();
            explainer = Some(compile(&schema, &ignored)?);
        }
        Ok(Self {
            schema,
            validator,
            explainer,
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
        if self.validator.is_valid(&body) {
            return Ok(());
        }

        let explainer = self.explainer.as_ref().unwrap_or(&self.validator);
        let location = match explainer.validate(&body) {
            Err(error) => format!("at \"{}\": {error}", error.instance_path()),
            Ok(()) => "in one of its choices or conditions, such as anyOf".to_owned(),
        };
        Err(Error::invalid(format!(
            "the body does not fit the scheme's manifest {location}"
        )))
    }
}

/// Returns the error for a manifest that cannot be used. `problem` follows "its manifest".
fn bad_manifest(problem: String) -> Error {
    Error::invalid(format!("its manifest {problem}"))
}

/// Parses the body of a write. A byte order mark is skipped, and an empty body is an empty object.
fn parse_body(body: &[u8]) -> Result<Value> {
    if body.len() > MAX_BODY {
        let message = format!("a write to a scheme's root may be {MAX_BODY} bytes at most");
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

/// Compiles `schema` without the `ignored` keywords. Its patterns match in linear time.
fn compile(schema: &Value, ignored: &[&str]) -> Result<Validator> {
    let patterns = PatternOptions::regex()
        .size_limit(MAX_REGEX)
        .dfa_size_limit(MAX_REGEX);

    let mut options = jsonschema::options().with_pattern_options(patterns);
    for keyword in ignored {
        options = options.with_keyword(*keyword, |_, _, _| Ok(Box::new(Ignored)));
    }
    options
        .build(schema)
        .map_err(|error| bad_manifest(format!("is not a usable JSON Schema: {error}")))
}

/// A keyword that accepts everything.
struct Ignored;

impl<'i> Keyword<'i> for Ignored {
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }
}

/// A walk over a schema that follows every `$ref`, and stops once the schema has cost too much.
struct Walk<'a> {
    root: &'a Value,
    max_depth: usize,
    nodes: usize,
    patterns: usize,
    has_choices: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &Value, depth: usize) -> Result<()> {
        self.nodes += 1;

        // A cycle shows as endless depth.
        if depth > self.max_depth {
            return Err(bad_manifest(format!(
                "is more than {} deep, or has a $ref cycle (limits.manifest_depth)",
                self.max_depth
            )));
        }
        if self.nodes > MAX_EXPANDED_NODES || self.patterns > MAX_PATTERNS {
            return Err(bad_manifest(format!(
                "expands to more than {MAX_EXPANDED_NODES} nodes or {MAX_PATTERNS} patterns"
            )));
        }

        match node {
            Value::Array(items) => {
                for item in items {
                    self.visit(item, depth + 1)?;
                }
            }
            Value::Object(members) => {
                for (key, value) in members {
                    self.visit_keyword(key, value, depth)?;
                    self.visit(value, depth + 1)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Accounts for what `key` means, in an object at `depth`.
    fn visit_keyword(&mut self, key: &str, value: &Value, depth: usize) -> Result<()> {
        match (key, value) {
            ("$ref", Value::String(target)) => {
                let target = self.resolve(target)?;
                self.visit(target, depth + 1)?;
            }
            (_, Value::String(_)) if depth > 1 && self.starts_new_document(key) => {
                return Err(bad_manifest(format!("has a nested {key}")));
            }
            _ if UNBOUNDED.contains(&key) => {
                return Err(bad_manifest(format!("uses {key}, whose cost has no bound")));
            }
            _ if CHOICES.contains(&key) => self.has_choices = true,
            ("pattern", Value::String(_)) => self.patterns += 1,
            ("patternProperties", Value::Object(patterns)) => self.patterns += patterns.len(),
            _ => {}
        }
        Ok(())
    }

    /// Returns the target of a `$ref`, which must be a plain pointer into the schema itself.
    fn resolve(&self, target: &str) -> Result<&'a Value> {
        if let Some(pointer) = target.strip_prefix('#')
            && !pointer.contains('%')
            && let Some(node) = self.root.pointer(pointer)
        {
            return Ok(node);
        }
        Err(bad_manifest(format!(
            "has the $ref {target:?}, which is no pointer into itself"
        )))
    }

    /// Whether `key` would change what the pointers under it mean.
    fn starts_new_document(&self, key: &str) -> bool {
        match key {
            "$id" | "$schema" => true,
            "id" => {
                let dialect = self.root.get("$schema").and_then(Value::as_str);
                dialect.is_some_and(|dialect| dialect.contains("draft-04"))
            }
            _ => false,
        }
    }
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
        for keyword in CHOICES {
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
