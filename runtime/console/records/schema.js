// Reads a manifest, which is a JSON Schema, as far as a form needs it. The daemon does the checking.

/** @import { Schema } from "../types.js" */

/** @typedef {"choice" | "boolean" | "number" | "string" | "list" | "object" | "map" | "json"} Kind */

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Returns a schema with its `$ref` followed, and with a choice between one thing and null as that
 * thing. This ends, because the daemon loads no manifest whose references have a cycle.
 *
 * @param {Schema} manifest
 * @param {Schema | boolean | undefined} schema
 * @returns {Schema}
 */
export function simplify(manifest, schema) {
  if (typeof schema !== "object") {
    return {};
  }
  const { $ref, anyOf, oneOf, ...rest } = schema;
  if (typeof $ref === "string") {
    return { ...simplify(manifest, lookUp(manifest, $ref)), ...rest };
  }

  const branches = (anyOf ?? oneOf ?? [])
    .map((branch) => simplify(manifest, branch))
    .filter((branch) => branch.type !== "null");
  if (branches.length === 1) {
    return { ...branches[0], ...rest };
  }
  if (branches.length > 1 && branches.every((branch) => branch.enum)) {
    return { enum: branches.flatMap((branch) => branch.enum), ...rest };
  }
  return "const" in rest ? { enum: [rest.const], ...rest } : rest;
}

/**
 * @param {Schema} manifest
 * @param {string} reference Such as `#/$defs/address`.
 * @returns {Schema | undefined}
 */
function lookUp(manifest, reference) {
  /** @type {any} */
  let found = manifest;
  for (const step of decodeURIComponent(reference).split("/").slice(1)) {
    found = found?.[step.replaceAll("~1", "/").replaceAll("~0", "~")];
  }
  return found;
}

/**
 * Returns how to draw a field. One whose value does not fit its schema is drawn as JSON, so that a
 * save does not change what the person could not see.
 *
 * @param {Schema} schema
 * @param {unknown} value
 * @returns {Kind}
 */
export function kindOf(schema, value) {
  if (schema.enum) {
    return "choice";
  }
  const declared = [schema.type ?? (schema.properties ? "object" : [])].flat();
  const types = declared.map((type) => (type === "integer" ? "number" : type));
  const actual = Array.isArray(value) ? "array" : typeof value;
  const isBlank = value === undefined || value === null;

  const type = types.find((type) => (isBlank ? type !== "null" : type === actual));
  switch (type) {
    case "boolean":
    case "number":
    case "string":
      return type;
    case "array":
      return "list";
    case "object":
      if (schema.properties) {
        return "object";
      }
      return isObject(schema.additionalProperties) ? "map" : "json";
    default:
      return "json";
  }
}

/**
 * Returns the named fields of an object, in the manifest's order.
 *
 * @param {Schema} manifest
 * @param {Schema} object
 */
export function propertiesOf(manifest, object) {
  const { properties = {}, required = [] } = simplify(manifest, object);
  return Object.entries(properties).map(([name, property]) => {
    const schema = simplify(manifest, property);
    const label = property.title || name.charAt(0).toUpperCase() + name.slice(1);
    return { name, schema, label, isRequired: required.includes(name) };
  });
}
