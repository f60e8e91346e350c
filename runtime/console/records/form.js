// The forms that create and edit a record.

import { showConflict } from "../browse/conflict.js";
import { askDelete } from "../browse/resource.js";
import { address } from "../lib/address.js";
import { changesAt, request } from "../lib/api.js";
import { button, linkButton, toast } from "../lib/buttons.js";
import { fill, h } from "../lib/dom.js";
import { CONFLICT, CallError, EXISTS, INVALID, hasCode, messageOf } from "../lib/errors.js";
import { form, input, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { header } from "../lib/widgets.js";
import { parseExactly } from "./controls.js";
import { Fields, below } from "./fields.js";
import { createRecord, readForEditing, readRecord, titleOf, writeRecord } from "./record.js";
import { isObject, propertiesOf, simplify } from "./schema.js";

/** @import { Child, Context, Schema, Scheme } from "../types.js" */

/**
 * @param {Context} context
 * @param {Scheme} scheme
 */
export function newView(context, scheme) {
  const manifest = scheme.manifest ?? {};
  const fields = new Fields(manifest, undefined);
  // Where the manifest has no id, the provider may choose one, or take it from the URI.
  const asksId = scheme.isRecords && !simplify(manifest, manifest).properties?.id;
  const id = input();

  /** @param {unknown} record */
  const create = async (record) => {
    if (id.value) {
      await check(scheme, record);
      await createRecord(context, scheme, id.value, record);
    } else {
      await writeRecord(context, new Uri(scheme.name), record);
    }
    toast("Created.");
    context.go(...listOf(scheme));
  };

  const hint = "Leave it empty if the provider chooses one.";
  const above = asksId && labelled("Id", id, hint);
  return [
    header({ title: "New record", trail: trailTo(scheme), detail: scheme.description }),
    recordForm(context, scheme, { fields, above, verb: "Create" }, create),
  ];
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {string} id
 */
export async function editView(context, scheme, id) {
  const uri = Uri.ofRecord(scheme.name, id);
  const [opened, changes] = await Promise.all([readForEditing(context, uri), changesAt(uri)]);
  const fields = new Fields(withFixedId(scheme.manifest ?? {}), opened.value);
  const conflict = h("div", { class: "stack" });
  let expected = opened;

  /** @param {unknown} record */
  const save = async (record) => {
    // The form holds the stored numbers too, so it must not save one that it has rounded.
    parseExactly(opened.text);
    fill(conflict);
    try {
      await replace(context, scheme, uri, record, expected);
      toast(`Saved ${id}.`);
      context.go(...listOf(scheme));
    } catch (error) {
      if (!hasCode(error, CONFLICT)) {
        throw error;
      }
      const theirs = await readForEditing(context, uri);
      showConflict(conflict, theirs.text, () => {
        expected = theirs;
        conflict.closest("form")?.requestSubmit();
      });
    }
  };

  const leave = () => context.go(...listOf(scheme));
  const remove = () => askDelete(context, uri, { isFolder: false }, leave);
  const actions = [
    linkButton("View as JSON", address("browse", { uri })),
    changes.includes("delete") && button("Delete", remove, { symbol: "bin" }),
  ];
  const body = changes.includes("put")
    ? recordForm(context, scheme, { fields, above: conflict, verb: "Save" }, save)
    : h("fieldset", { class: "panel record", disabled: true }, fields.element);
  return [header({ title: id, trail: trailTo(scheme), actions }), body];
}

/**
 * Returns the manifest for a record that exists, whose id cannot be changed.
 *
 * @param {Schema} manifest
 * @returns {Schema}
 */
function withFixedId(manifest) {
  const { properties } = simplify(manifest, manifest);
  if (!properties?.id) {
    return manifest;
  }
  return { ...manifest, properties: { ...properties, id: { ...properties.id, readOnly: true } } };
}

/**
 * Makes a record what the form holds, if it is still `expected`.
 *
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {Uri} uri
 * @param {unknown} record
 * @param {Awaited<ReturnType<typeof readForEditing>>} expected
 */
async function replace(context, scheme, uri, record, expected) {
  if (!isObject(record)) {
    throw new CallError(INVALID, "A record is a JSON object.");
  }
  const manifest = scheme.manifest ?? {};
  const named = propertiesOf(manifest, manifest);
  const writable = named.filter(({ schema }) => !schema.readOnly);
  /**
   * A read may add fields of the provider's own, which a write would be refused for.
   *
   * @param {object} value
   * @param {{ name: string }[]} wanted
   */
  const only = (value, wanted) =>
    Object.entries(value).filter(
      ([key]) => named.length === 0 || wanted.some(({ name }) => name === key),
    );

  await check(scheme, Object.fromEntries(only(record, named)));
  if (!expected.etag && (await readRecord(context, uri)).text !== expected.text) {
    throw new CallError(CONFLICT, "It has changed.");
  }

  // A write merges, so a field that was emptied is sent as null, which removes it.
  const removed = only(expected.value, writable).map(([name]) => [name, null]);
  const body = Object.fromEntries([...removed, ...only(record, writable)]);
  await writeRecord(context, uri, body, { ifMatch: expected.etag });
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {{ fields: Fields, above: Child, verb: string }} parts
 * @param {(record: unknown) => Promise<void>} store
 */
function recordForm({ go, signal }, scheme, { fields, above, verb }, store) {
  const submit = async () => {
    const record = fields.read();
    if (!fields.firstAtFault) {
      await store(record).catch((error) => explain(fields, error));
    }
    const control = fields.firstAtFault;
    if (control instanceof HTMLElement) {
      control.focus();
    }
  };
  const cancel = button("Cancel", () => go(...listOf(scheme)));
  const element = form({ body: [above, fields.element], verb, submit, otherActions: cancel });

  // Once something is typed, the browser asks before a reload loses it.
  const guard = () => addEventListener("beforeunload", (it) => it.preventDefault(), { signal });
  element.addEventListener("input", guard, { once: true });
  return h("div", { class: "panel record" }, element);
}

/**
 * Shows a refusal beside the field that it is about. Any other is thrown, for the form to show.
 *
 * @param {Fields} fields
 * @param {unknown} error
 */
function explain(fields, error) {
  const message = messageOf(error);
  if (hasCode(error, EXISTS) && fields.blame("/id", message)) {
    return;
  }
  if (!hasCode(error, INVALID)) {
    throw error;
  }

  // The daemon's check of the manifest gives a pointer.
  const located = /manifest at "(.*?)": (.*)$/s.exec(message);
  if (located) {
    const [, pointer, cause] = located;
    const missing = /^"(.*)" is a required property$/s.exec(cause);
    if (fields.blame(missing ? below(pointer, missing[1]) : pointer, cause)) {
      return;
    }
  }

  // A provider's own refusal is only words, so it goes to the field that it names first.
  const words = message.split(/[^\p{L}\p{N}_-]+/u);
  const named = words.map((word) => below("", word)).find((word) => fields.pointers.includes(word));
  if (!named || !fields.blame(named, message)) {
    throw error;
  }
}

/**
 * Has the daemon check a record against the manifest, as it does by itself only at the root.
 *
 * @param {Scheme} scheme
 * @param {unknown} record
 */
async function check(scheme, record) {
  if (scheme.manifest) {
    const route = `check/${encodeURIComponent(scheme.name)}`;
    await request(route, { method: "POST", body: JSON.stringify(record) });
  }
}

/**
 * @param {Scheme} scheme
 * @returns {[string, string][]}
 */
function trailTo(scheme) {
  return [
    ["Records", address("records")],
    [titleOf(scheme), address(...listOf(scheme))],
  ];
}

/**
 * Returns the screen on which a scheme's records are seen.
 *
 * @param {Scheme} scheme
 * @returns {[string, Record<string, string>]}
 */
function listOf({ name, isRecords, operations }) {
  if (!operations.includes("list")) {
    return ["records", {}];
  }
  return isRecords ? ["records", { scheme: name }] : ["browse", { uri: String(new Uri(name)) }];
}
