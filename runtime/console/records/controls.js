// The controls for single values: a text, a number, a tick, a choice, and JSON for all else.

import { h } from "../lib/dom.js";
import { input, select } from "../lib/forms.js";

/** @import { Schema } from "../types.js" */
/** @import { Kind } from "./schema.js" */

/**
 * @typedef {object} Control
 * @property {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} element
 * @property {() => unknown} read Gives `undefined` for a blank, and throws for what is no value.
 */

/** JSON Schema has no word for a text of several lines, so these names are taken for one. */
const PROSE_NAMES = /body|comment|content|description|instructions|message|notes?$|text$/i;

/** A text that may be longer than this gets several lines too. */
const MAX_ONE_LINE = 256;

/**
 * @param {Kind} kind
 * @param {{ schema: Schema, label: string, value: unknown, isRequired: boolean }} field
 * @returns {Control}
 */
export function controlFor(kind, { schema, label, value, isRequired }) {
  switch (kind) {
    case "boolean":
      return tick(schema, value, isRequired);
    case "choice":
      return keepingUntouched(value, choice(schema.enum ?? [], value));
    case "number":
      return keepingUntouched(value, number(value));
    case "string":
      return keepingUntouched(value, text(schema, label, String(value ?? "")));
    default:
      return keepingUntouched(value, json(value));
  }
}

/**
 * A control does not give back quite what it was given: it drops a CR, and shows null as a blank.
 * So until it is changed, its value is the one that it began with.
 *
 * @param {unknown} value
 * @param {Control} control
 * @returns {Control}
 */
function keepingUntouched(value, { element, read }) {
  const shown = element.value;
  return { element, read: () => (element.value === shown ? value : read()) };
}

/**
 * A tick has no blank. So an optional one that was absent stays absent until it is changed.
 *
 * @param {Schema} schema
 * @param {unknown} value
 * @param {boolean} isRequired
 */
function tick(schema, value, isRequired) {
  const shown = (value ?? schema.default) === true;
  const element = h("input", { type: "checkbox", checked: shown });
  const read = () => (!isRequired && element.checked === shown ? value : element.checked);
  return { element, read };
}

/**
 * @param {unknown[]} allowed
 * @param {unknown} value
 */
function choice(allowed, value) {
  const current = JSON.stringify(value ?? undefined) ?? "";
  /** @type {Map<string, string>} */
  const options = new Map([["", ""]]);
  for (const option of [...allowed, value]) {
    if (option !== null && option !== undefined) {
      const encoded = JSON.stringify(option);
      options.set(encoded, typeof option === "string" ? option : encoded);
    }
  }
  const element = select([...options], current);
  return { element, read: () => (element.value ? JSON.parse(element.value) : undefined) };
}

/** @param {unknown} value */
function number(value) {
  const element = input({ inputmode: "decimal", value });
  const read = () => {
    const typed = element.value.trim();
    if (!Number.isFinite(Number(typed))) {
      throw new Error("This must be a number.");
    }
    return typed ? parseExactly(String(Number(typed))) : undefined;
  };
  return { element, read };
}

/**
 * @param {Schema} schema
 * @param {string} label
 * @param {string} value
 */
function text(schema, label, value) {
  const isLong = PROSE_NAMES.test(label) || (schema.maxLength ?? 0) > MAX_ONE_LINE;
  const isSecret = schema.format === "password";
  const element =
    value.includes("\n") || (isLong && !isSecret)
      ? h("textarea", { rows: 3 })
      : input({ type: isSecret ? "password" : "text" });
  element.value = value;
  return { element, read: () => element.value || undefined };
}

/** @param {unknown} value */
function json(value) {
  const element = h("textarea", { class: "code", spellcheck: "false", placeholder: "JSON" });
  element.value = JSON.stringify(value, null, 2) ?? "";
  return { element, read: () => (element.value.trim() ? parseExactly(element.value) : undefined) };
}

/**
 * Parses JSON, and fails for a whole number that JavaScript would round.
 *
 * @param {string} source
 * @returns {unknown}
 */
export function parseExactly(source) {
  return JSON.parse(source, (_, value) => {
    if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
      throw new Error("A form would round so large a number. Edit this as text, in Browse.");
    }
    return value;
  });
}
