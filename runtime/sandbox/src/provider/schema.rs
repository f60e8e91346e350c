//! A JSON Schema that a plugin supplies and the host runs. Its cost is bounded before it is used.

use alcove_core::resource::{Error, Reason, Result};
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use serde_json::Value;

use crate::limits::ProviderLimits;

/// The most nodes in a schema with every `$ref` written out. Checking a value costs at most this
/// many passes over it.
const MAX_EXPANDED_NODES: usize = 4096;

/// The greatest depth, whatever the config says. Walking a schema recurses that deep.
const MAX_DEPTH: usize = 128;

/// The largest JSON text that is checked, in bytes. Each pass over it costs in proportion.
pub(super) const MAX_CHECKED: usize = 256 * 1024;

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

/// The keywords whose errors hold a copy of the value for each way in which each branch fails. They
/// are enforced, but ignored when a refusal is explained.
const CHOICES: [&str; 2] = ["anyOf", "oneOf"];

/// The keywords that would blame what is valid if a choice under them were ignored. They are
/// ignored along with the choices.
const CONDITIONS: [&str; 3] = ["not", "if", "contains"];

/// A schema that is cheap enough to run, and is compiled.
pub(super) struct Schema {
    pub json: Value,
    validator: Validator,
    /// For a schema with choices, a validator that ignores them. It finds the words for a refusal.
    explainer: Option<Validator>,
}

impl Schema {
    /// `subject` is what an error calls the schema, such as "its manifest".
    pub fn new(subject: &str, text: &str, limits: &ProviderLimits) -> Result<Self> {
        Self::parse(text, limits).map_err(|error| {
            let message = format!("{subject} {error}");
            error.with_message(message)
        })
    }

    /// An error's message lacks its subject, as do those of the functions below.
    fn parse(text: &str, limits: &ProviderLimits) -> Result<Self> {
        if text.len() > limits.manifest.bytes() {
            let problem = format!("is larger than {} (limits.manifest)", limits.manifest);
            return Err(Error::invalid(problem).with_reason(Reason::TooLarge));
        }
        let json: Value = serde_json::from_str(text)
            .map_err(|error| Error::invalid(format!("is not JSON: {error}")).with_source(error))?;

        let mut walk = Walk {
            root: &json,
            max_depth: limits.manifest_depth.min(MAX_DEPTH),
            nodes: 0,
            patterns: 0,
            has_choices: false,
        };
        walk.visit(&json, 1)?;

        let validator = compile(&json, &[])?;
        let mut explainer = None;
        if walk.has_choices {
            let ignored = [CHOICES.as_slice(), &CONDITIONS].concat();
            explainer = Some(compile(&json, &ignored)?);
        }
        Ok(Self {
            json,
            validator,
            explainer,
        })
    }

    pub fn is_valid(&self, value: &Value) -> bool {
        self.validator.is_valid(value)
    }

    /// Returns the validator to ask why a value is not valid. It finds no fault with one that fails
    /// only in a choice or a condition.
    pub fn explainer(&self) -> &Validator {
        self.explainer.as_ref().unwrap_or(&self.validator)
    }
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
        .map_err(|error| Error::invalid(format!("is not a usable JSON Schema: {error}")))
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
            return Err(Error::invalid(format!(
                "is more than {} deep, or has a $ref cycle (limits.manifest_depth)",
                self.max_depth
            )));
        }
        if self.nodes > MAX_EXPANDED_NODES || self.patterns > MAX_PATTERNS {
            return Err(Error::invalid(format!(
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
                return Err(Error::invalid(format!("has a nested {key}")));
            }
            _ if UNBOUNDED.contains(&key) => {
                return Err(Error::invalid(format!(
                    "uses {key}, whose cost has no bound"
                )));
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
        Err(Error::invalid(format!(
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
