// The forms that create and edit a record.

import { askDelete } from "../browse/resource.js";
import { address, go } from "../lib/address.js";
import { request } from "../lib/api.js";
import { button, linkButton, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { CONFLICT, CallError, EXISTS, INVALID, hasCode, messageOf } from "../lib/errors.js";
import { form, input, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { header } from "../lib/widgets.js";
import { parseExactly } from "./controls.js";
import { Fields, below } from "./fields.js";
import { readForEditing, readRecord, titleOf, writeRecord } from "./record.js";
import { isObject, propertiesOf, simplify } from "./schema.js";

/** @import { Child, Context, Scheme } from "../types.js" */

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
      await writeRecord(context, Uri.ofRecord(scheme.name, id.value), record, { createOnly: true });
    } else {
      await writeRecord(context, new Uri(scheme.name), record);
    }
    toast("Created.");
    leave(scheme);
  };

  const hint = "Leave it empty if the provider chooses one.";
  const body = [asksId && labelled("Id", id, hint), fields.element];
  return [
    header({ title: "New record", trail: trailTo(scheme), detail: scheme.description }),
    recordForm(scheme, fields, body, "Create", create),
  ];
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {string} id
 */
export async function editView(context, scheme, id) {
  const uri = Uri.ofRecord(scheme.name, id);
  const stored = await readForEditing(context, uri);
  const manifest = simplify(scheme.manifest ?? {}, scheme.manifest);
  const properties = propertiesOf(scheme.manifest ?? {}, manifest);

  // A read may add fields of the provider's own, which a write would be refused for.
  const writable = properties.filter(({ schema }) => !schema.readOnly).map(({ name }) => name);
  /** @param {unknown} record */
  const writableOf = (record) =>
    Object.entries(record ?? {}).filter(
      ([name]) => !manifest.properties || writable.includes(name),
    );

  const fixedId = manifest.properties?.id && { id: { ...manifest.properties.id, readOnly: true } };
  const drawn = {
    ...manifest,
    properties: fixedId ? { ...manifest.properties, ...fixedId } : manifest.properties,
  };
  const fields = new Fields({ ...scheme.manifest, $ref: undefined, ...drawn }, stored.value);

  /** @param {unknown} record */
  const save = async (record) => {
    parseExactly(stored.text);
    if (!isObject(record)) {
      throw new CallError(INVALID, "A record is a JSON object.");
    }
    const written = writableOf(record);
    await check(scheme, Object.fromEntries(written));
    if (!stored.etag && (await readRecord(context, uri)).text !== stored.text) {
      throw new CallError(CONFLICT, "It has changed.");
    }

    // A write merges, so a field that was emptied is sent as null, which removes it.
    const removed = writableOf(stored.value).map(([name]) => [name, null]);
    const body = Object.fromEntries([...removed, ...written]);
    await writeRecord(context, uri, body, { ifMatch: stored.etag });
    toast(`Saved ${id}.`);
    leave(scheme);
  };

  const remove = () => askDelete(context, uri, { isFolder: false }, () => leave(scheme));
  const actions = [
    linkButton("View as JSON", address("browse", { uri })),
    scheme.operations.includes("delete") && button("Delete", remove, { symbol: "bin" }),
  ];
  const readOnly = () => h("fieldset", { class: "panel record", disabled: true }, fields.element);
  const canWrite = scheme.operations.includes("put");
  return [
    header({ title: id, trail: trailTo(scheme), actions }),
    canWrite ? recordForm(scheme, fields, fields.element, "Save", save) : readOnly(),
  ];
}

/**
 * @param {Scheme} scheme
 * @param {Fields} fields
 * @param {Child} body
 * @param {string} verb
 * @param {(record: unknown) => Promise<void>} store
 */
function recordForm(scheme, fields, body, verb, store) {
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
  const cancel = button("Cancel", () => leave(scheme));
  return h("div", { class: "panel record" }, form({ body, verb, submit, otherActions: cancel }));
}

/**
 * Shows a refusal beside the field that it is about. Any other is thrown, for the form to show.
 *
 * @param {Fields} fields
 * @param {unknown} error
 */
function explain(fields, error) {
  if (hasCode(error, CONFLICT)) {
    throw new Error("Not saved: this record changed after you opened it. Reload to see how.");
  }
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

/** @param {Scheme} scheme */
function leave(scheme) {
  go(...listOf(scheme));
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
