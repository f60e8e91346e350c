// Reads and changes the records of `user:` and `team:`.

import { NOT_FOUND, unless } from "../lib/errors.js";
import { Uri } from "../lib/uri.js";
import { readForEditing, readRecord, writeRecord } from "../records/record.js";

/** @import { Context } from "../types.js" */

/** This many records are read at once. A connection may have only so many calls in flight. */
const AT_ONCE = 32;

/**
 * @param {Context} context
 * @param {string} scheme
 */
export async function idsIn({ socket }, scheme) {
  /** @type {{ entries: { name: string }[] }} */
  const { entries } = await socket.call("resourceList", { uri: new Uri(scheme) });
  return entries.map((entry) => entry.name);
}

/**
 * Returns all the records of a scheme, less any that is deleted meanwhile.
 *
 * @param {Context} context
 * @param {string} scheme
 * @returns {Promise<any[]>}
 */
export async function recordsIn(context, scheme) {
  const uris = (await idsIn(context, scheme)).map((id) => Uri.ofRecord(scheme, id));
  const records = [];
  while (uris.length > 0) {
    const reads = uris.splice(0, AT_ONCE).map((uri) => unless(readRecord(context, uri), NOT_FOUND));
    records.push(...(await Promise.all(reads)));
  }
  return records.flatMap((record) => record?.value ?? []);
}

/**
 * Writes the fields that `change` makes from a record as it is now. A field is replaced whole, so
 * the write has a condition, and fails if somebody else's came between.
 *
 * @param {Context} context
 * @param {Uri} uri
 * @param {(record: any) => object} change
 */
export async function update(context, uri, change) {
  const { value, etag } = await readForEditing(context, uri);
  await writeRecord(context, uri, change(value), { ifMatch: etag });
}
