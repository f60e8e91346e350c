// Draws a value as a tree of fields, reads it back, and shows an error beside the field at fault.

import { button, iconButton } from "../lib/buttons.js";
import { fill, h, newId } from "../lib/dom.js";
import { messageOf } from "../lib/errors.js";
import { input, labelled } from "../lib/forms.js";
import { controlFor } from "./controls.js";
import { isObject, kindOf, propertiesOf, simplify } from "./schema.js";

/** @import { Schema } from "../types.js" */

/**
 * @typedef {object} Spec
 * @property {Schema} schema
 * @property {string} label
 * @property {unknown} value
 * @property {boolean} isRequired
 */

/**
 * What is drawn for a field, and how its value is read at a JSON Pointer.
 * @typedef {{ element: HTMLElement, read: (pointer: string) => unknown }} Field
 */

/** Past this many fields, a list or an object is drawn as JSON. A manifest could ask for millions. */
const MAX_FIELDS = 2000;

export class Fields {
  #manifest;
  #root;
  #drawn = 0;

  /**
   * The way to show an error at each field, by its pointer in the value that was last read.
   * @type {Map<string, (message: string) => void>}
   */
  #blames = new Map();

  /**
   * @param {Schema} manifest
   * @param {unknown} record It is `undefined` for a new one.
   */
  constructor(manifest, record) {
    this.#manifest = manifest;
    const schema = simplify(manifest, manifest);
    const spec = { schema, label: "Record", value: record, isRequired: true };
    this.#root = schema.properties ? this.#object(spec) : this.#field(spec);
    this.element = this.#root.element;
  }

  /** Returns the value of the whole form. Each field that has no fit value says so. */
  read() {
    for (const control of this.element.querySelectorAll("[aria-invalid]")) {
      control.ariaInvalid = null;
    }
    for (const message of this.element.querySelectorAll(".error")) {
      fill(message);
    }
    this.#blames.clear();
    return this.#root.read("");
  }

  get firstAtFault() {
    return this.element.querySelector("[aria-invalid]");
  }

  /** The pointers of the fields, as of the last read. */
  get pointers() {
    return [...this.#blames.keys()];
  }

  /**
   * Shows `message` at the field that holds `pointer`, and returns false if there is none.
   *
   * @param {string} pointer
   * @param {string} message
   */
  blame(pointer, message) {
    const holders = this.pointers.filter((known) => `${pointer}/`.startsWith(`${known}/`));
    const [closest] = holders.sort((a, b) => b.length - a.length);
    this.#blames.get(closest)?.(message);
    return closest !== undefined;
  }

  /**
   * @param {Spec} spec
   * @returns {Field}
   */
  #field(spec) {
    const { schema, label, isRequired } = spec;
    const { inner, control } = this.#inner(spec);

    const error = h("small", { class: "error", id: newId() });
    const described = control.getAttribute("aria-describedby") ?? "";
    control.setAttribute("aria-describedby", `${error.id} ${described}`.trim());
    control.toggleAttribute("disabled", schema.readOnly === true);
    inner.element.classList.toggle("required", isRequired && !control.matches("[type=checkbox]"));
    inner.element.append(error);

    /** @param {string} message */
    const blame = (message) => {
      control.ariaInvalid = "true";
      fill(error, message);
    };
    /** @param {string} pointer */
    const read = (pointer) => {
      this.#blames.set(pointer, blame);
      try {
        const value = inner.read(pointer);
        if (value === undefined && isRequired && !schema.readOnly) {
          blame(`${label} is required.`);
        }
        return value;
      } catch (problem) {
        blame(messageOf(problem));
        return undefined;
      }
    };
    return { element: inner.element, read };
  }

  /**
   * Returns a field without its error, and the element that takes the focus when it has one.
   *
   * @param {Spec} spec
   * @returns {{ inner: Field, control: HTMLElement }}
   */
  #inner(spec) {
    const { schema, label, value } = spec;
    let kind = kindOf(schema, value);
    const members = Object.keys(
      schema.properties ?? (isObject(value) || Array.isArray(value) ? value : {}),
    );
    this.#drawn += 1;
    if (this.#drawn + members.length > MAX_FIELDS && members.length > 0) {
      kind = "json";
    }

    if (kind === "list" || kind === "map" || kind === "object") {
      const group = kind === "object" ? this.#object(spec) : this.#collection(kind, spec);
      const hint = h("small", {}, schema.description);
      const element = h("fieldset", { tabindex: -1 }, h("legend", {}, label), hint, group.element);
      return { inner: { element, read: group.read }, control: element };
    }

    const { element, read } = controlFor(kind, spec);
    element.ariaRequired = String(spec.isRequired);
    return {
      inner: { element: labelled(label, element, schema.description), read },
      control: element,
    };
  }

  /**
   * An object with named fields. It keeps those of its members that the manifest does not name.
   *
   * @param {Spec} spec
   * @returns {Field}
   */
  #object({ schema, value, isRequired }) {
    const initial = new Map(Object.entries(isObject(value) ? value : {}));
    const isOptional = !isRequired && !isObject(value);

    const members = propertiesOf(this.#manifest, schema).map((property) => {
      // A default would fill an optional object that the person meant to leave out.
      const preset = value === undefined && isRequired ? property.schema.default : undefined;
      const field = this.#field({
        ...property,
        value: initial.has(property.name) ? initial.get(property.name) : preset,
        isRequired: property.isRequired && !isOptional,
      });
      return { name: property.name, field };
    });

    /** @param {string} pointer */
    const read = (pointer) => {
      const values = new Map(initial);
      for (const { name, field } of members) {
        values.set(name, field.read(below(pointer, name)));
      }
      const present = [...values].filter(([, member]) => member !== undefined);
      return present.length === 0 && isOptional ? value : Object.fromEntries(present);
    };
    const elements = members.map(({ field }) => field.element);
    return { element: h("div", { class: "stack" }, elements), read };
  }

  /**
   * A list, or an object whose members the person names. Rows can be added and removed.
   *
   * @param {"list" | "map"} kind
   * @param {Spec} spec
   * @returns {Field}
   */
  #collection(kind, { schema, label, value, isRequired }) {
    const isMap = kind === "map";
    const inner = simplify(this.#manifest, isMap ? schema.additionalProperties : schema.items);
    /** @type {Set<{ name: HTMLInputElement, field: Field }>} */
    const rows = new Set();
    const list = h("div", { class: "rows" });
    let added = 0;

    /**
     * @param {string} initialName
     * @param {unknown} initial
     */
    const addRow = (initialName, initial) => {
      added += 1;
      const rowLabel = `${label} ${added}`;
      const name = input({
        value: initialName,
        "aria-label": `Name of ${rowLabel}`,
        placeholder: "Name",
      });
      // An object or a tick has no blank, so its row counts once it has been added.
      const hasNoBlank = ["object", "boolean"].includes(kindOf(inner, initial));
      const field = this.#field({
        schema: inner,
        label: rowLabel,
        value: initial,
        isRequired: hasNoBlank,
      });
      const row = { name, field };
      const remove = iconButton(`Remove ${rowLabel}`, "cross", () => {
        rows.delete(row);
        element.remove();
        add.focus();
      });
      const element = h("div", { class: "row" }, isMap && name, field.element, remove);
      rows.add(row);
      list.append(element);
      return element;
    };

    const add = button("Add", () => focusFirst(addRow("", undefined)), { symbol: "plus" });
    add.ariaLabel = `Add to ${label}`;
    for (const [name, member] of Object.entries(value ?? {})) {
      addRow(name, member);
    }

    /** @param {string} pointer */
    const read = (pointer) => {
      /** @type {Map<string, unknown>} */
      const members = new Map();
      for (const { name, field } of rows) {
        const key = isMap ? name.value : String(members.size);
        const member = field.read(below(pointer, key));
        if (member !== undefined && (!key || members.has(key))) {
          throw new Error("Each row needs a name of its own.");
        }
        if (member !== undefined) {
          members.set(key, member);
        }
      }
      if (members.size === 0 && !isRequired && !value) {
        return value;
      }
      return isMap ? Object.fromEntries(members) : [...members.values()];
    };
    return { element: h("div", { class: "rows" }, list, h("div", {}, add)), read };
  }
}

/**
 * Returns the JSON Pointer of a member.
 *
 * @param {string} pointer
 * @param {string} name
 */
export function below(pointer, name) {
  return `${pointer}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
}

/** @param {HTMLElement} row */
function focusFirst(row) {
  const first = row.querySelector("input, textarea, select, button");
  if (first instanceof HTMLElement) {
    first.focus();
  }
}
