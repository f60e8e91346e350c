//! A guest's JSON Schema runs in the host, so its cost is bounded before it is used.

use std::sync::Arc;

use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use serde_json::Value;

use super::ProviderLimits;
use alcove_core::resource::{Error, Result};
use alcove_core::sync::blocking;

/// Nodes of the schema with every `$ref` written out. Checking a body costs at most this many
/// passes over it.
const MAX_EXPANDED: usize = 4096;
const MAX_BODY: usize = 256 * 1024;
/// For each compiled pattern.
const MAX_REGEX: usize = 256 * 1024;
const MAX_PATTERNS: usize = 64;
/// These escape the count of nodes: by a target that is chosen later, or by checking twice.
const UNBOUNDED: [&str; 4] = [
    "$dynamicRef",
    "$recursiveRef",
    "unevaluatedProperties",
    "unevaluatedItems",
];
/// Their errors hold a copy of the body for each way in which each branch fails.
const CHOICES: [&str; 2] = ["anyOf", "oneOf"];
/// With a choice under them passed over, these would blame what is valid.
const CONDITIONS: [&str; 3] = ["not", "if", "contains"];

pub(super) struct Manifest {
    pub schema: Value,
    validator: Validator,
    /// For a schema with choices: one that passes over them, to find the words for a refusal.
    explainer: Option<Validator>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

struct Walk<'a> {
    root: &'a Value,
    deepest: usize,
    nodes: usize,
    patterns: usize,
    has_choices: bool,
}

struct PassedOver;

impl<'i> Keyword<'i> for PassedOver {
    fn validate(&self, _: &'i Value) -> Result<(), ValidationError<'i>> {
        Ok(())
    }

    fn is_valid(&self, _: &'i Value) -> bool {
        true
    }
}

fn validator(schema: &Value, passing_over: &[&str]) -> Result<Validator, String> {
    let linear = PatternOptions::regex()
        .size_limit(MAX_REGEX)
        .dfa_size_limit(MAX_REGEX);
    let mut options = jsonschema::options().with_pattern_options(linear);
    for keyword in passing_over {
        options = options.with_keyword(*keyword, |_, _, _| Ok(Box::new(PassedOver)));
    }
    options
        .build(schema)
        .map_err(|error| format!("is not a usable JSON Schema: {error}"))
}

impl Manifest {
    pub fn new(text: &str, limits: &ProviderLimits) -> Result<Self> {
        let refuse = |why: String| Error::invalid(format!("its manifest {why}"));
        if text.len() > limits.manifest.bytes() {
            return Err(refuse(format!(
                "is larger than {} (limits.manifest)",
                limits.manifest
            )));
        }
        let schema: Value =
            serde_json::from_str(text).map_err(|error| refuse(format!("is not JSON: {error}")))?;
        let deepest = limits.manifest_depth.min(128);
        let mut walk = Walk {
            root: &schema,
            deepest,
            nodes: 0,
            patterns: 0,
            has_choices: false,
        };
        walk.visit(&schema, 1).map_err(refuse)?;
        Ok(Self {
            validator: validator(&schema, &[]).map_err(refuse)?,
            explainer: walk
                .has_choices
                .then(|| validator(&schema, &[&CHOICES[..], &CONDITIONS].concat()))
                .transpose()
                .map_err(refuse)?,
            schema,
            turn: Arc::default(),
        })
    }

    /// One body at a time, so that slow patterns hold one blocking thread and no more.
    pub async fn check_in_turn(self: Arc<Self>, body: Vec<u8>) -> Result<Vec<u8>> {
        let turn = self.turn.clone().lock_owned().await;
        blocking(move || {
            let _turn = turn;
            self.check(&body).map(|()| body)
        })
        .await
    }

    fn check(&self, body: &[u8]) -> Result<()> {
        if body.len() > MAX_BODY {
            return Err(Error::invalid(format!(
                "a write to a scheme's root may be {MAX_BODY} bytes at most"
            )));
        }
        let body = body
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(body)
            .trim_ascii();
        let body: Value = serde_json::from_slice(if body.is_empty() { b"{}" } else { body })
            .map_err(|error| {
                Error::invalid(format!("a write to a scheme's root must be JSON: {error}"))
            })?;
        if self.validator.is_valid(&body) {
            return Ok(());
        }
        let why = match self
            .explainer
            .as_ref()
            .unwrap_or(&self.validator)
            .validate(&body)
        {
            Err(error) => format!("at \"{}\": {error}", error.instance_path()),
            Ok(()) => "in one of its choices or conditions, such as anyOf".to_owned(),
        };
        Err(Error::invalid(format!(
            "the body does not fit the scheme's manifest {why}"
        )))
    }
}

impl Walk<'_> {
    /// A cycle shows as endless depth.
    fn visit(&mut self, node: &Value, depth: usize) -> Result<(), String> {
        self.nodes += 1;
        if depth > self.deepest {
            return Err(format!(
                "is more than {} deep, or has a $ref cycle (limits.manifest_depth)",
                self.deepest
            ));
        }
        if self.nodes > MAX_EXPANDED || self.patterns > MAX_PATTERNS {
            return Err(format!(
                "expands to more than {MAX_EXPANDED} nodes or {MAX_PATTERNS} patterns"
            ));
        }
        for item in node.as_array().into_iter().flatten() {
            self.visit(item, depth + 1)?;
        }
        for (key, value) in node.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("$ref", Value::String(target)) => {
                    let local = target
                        .strip_prefix('#')
                        .filter(|pointer| !pointer.contains('%'));
                    let found = local.and_then(|pointer| self.root.pointer(pointer));
                    self.visit(
                        found.ok_or_else(|| {
                            format!("has the $ref {target:?}, which is no pointer into itself")
                        })?,
                        depth + 1,
                    )?;
                }
                // It would change what the pointers under it mean.
                ("$id" | "$schema" | "id", Value::String(_))
                    if depth > 1
                        && (key != "id" || self.root.get("$schema").is_some_and(is_draft_4)) =>
                {
                    return Err(format!("has a nested {key}"));
                }
                (key, _) if UNBOUNDED.contains(&key) => {
                    return Err(format!("uses {key}, whose cost has no bound"));
                }
                (key, _) if CHOICES.contains(&key) => self.has_choices = true,
                ("pattern", Value::String(_)) => self.patterns += 1,
                ("patternProperties", Value::Object(patterns)) => self.patterns += patterns.len(),
                _ => {}
            }
            self.visit(value, depth + 1)?;
        }
        Ok(())
    }
}

fn is_draft_4(dialect: &Value) -> bool {
    dialect
        .as_str()
        .is_some_and(|dialect| dialect.contains("draft-04"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn manifest(schema: Value) -> Result<Manifest> {
        Manifest::new(&schema.to_string(), &ProviderLimits::default())
    }

    #[test]
    fn a_costly_schema_is_refused_with_its_cause() {
        let doubling = (0..12).map(|n| {
            (
                format!("d{n}"),
                json!({"allOf": vec![json!({"$ref": format!("#/$defs/d{}", n + 1)}); 8]}),
            )
        });
        let doubling: serde_json::Map<_, _> = doubling
            .skip(5)
            .chain([("d12".to_owned(), json!({}))])
            .collect();
        for (schema, cause) in [
            (
                json!({"description": "x".repeat(70_000)}),
                "limits.manifest",
            ),
            (
                (0..40).fold(json!({}), |inner, _| json!({"not": inner})),
                "deep",
            ),
            (json!({"$ref": "#"}), "cycle"),
            (json!({"$defs": doubling}), "expands"),
            (json!({"$ref": "other.json"}), "no pointer"),
            (json!({"$dynamicRef": "#a"}), "no bound"),
            (json!({"items": {"$id": "inner"}}), "nested"),
            (
                json!({"items": {"$schema": "http://json-schema.org/draft-04/schema#", "id": "inner"}}),
                "nested",
            ),
            (json!({"pattern": "(a)\\1"}), "not a usable"),
        ] {
            let error = manifest(schema).err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn choices_are_enforced_without_an_error_for_each_branch() {
        for keyword in CHOICES {
            let branches = [vec![json!(false); 4000], vec![json!({"required": ["b"]})]].concat();
            let manifest =
                manifest(json!({"not": {keyword: [false]}, "required": ["a"], keyword: branches}))
                    .unwrap();
            let refusal = |body: Value| {
                manifest
                    .check(body.to_string().as_bytes())
                    .unwrap_err()
                    .to_string()
            };
            assert!(refusal(json!({"a": vec![0; 1000]})).contains("choices"));
            assert!(refusal(json!({"b": 1})).contains("\"a\" is a required property"));
            assert!(manifest.check(br#"{"a": 1, "b": 1}"#).is_ok());
        }
    }

    #[test]
    fn a_pattern_that_would_backtrack_is_matched_all_the_same() {
        let manifest = manifest(json!({"type": "string", "pattern": "^(a+)+$"})).unwrap();
        assert!(
            manifest
                .check(json!("a".repeat(5000)).to_string().as_bytes())
                .is_ok()
        );
        assert!(
            manifest
                .check(json!("a".repeat(5000) + "b").to_string().as_bytes())
                .is_err()
        );
    }
}
