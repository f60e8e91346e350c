// Reads and writes one record.

import {
  CallError,
  DENIED,
  EXISTS,
  INVALID,
  NOT_FOUND,
  UNSUPPORTED,
  unless,
} from "../lib/errors.js";
import { Uri } from "../lib/uri.js";
import { isObject } from "./schema.js";

/** @import { Context, Scheme } from "../types.js" */

/** @param {Scheme} scheme */
export function titleOf(scheme) {
  return scheme.title || `${scheme.name}:`;
}

/**
 * Returns a record as its text, as an object, and as a map of its fields.
 *
 * @param {Context} context
 * @param {Uri} uri
 */
export async function readRecord({ socket }, uri) {
  const { data } = await socket.call("resourceRead", { uri });
  const text = String(data).replace(/^\ufeff/, "");
  let value;
  try {
    value = JSON.parse(text);
  } catch {
    // It is refused below, as any other text that is no object.
  }
  if (!isObject(value)) {
    throw new CallError(INVALID, `${uri.label} is not a JSON object.`);
  }
  return { text, value, fields: new Map(Object.entries(value)) };
}

/**
 * Reads a record with its etag, where the scheme gives one. The etag is taken first, so a change in
 * between makes the next write fail, and is never overwritten.
 *
 * @param {Context} context
 * @param {Uri} uri
 */
export async function readForEditing(context, uri) {
  const resolving = context.socket.call("resourceResolve", { uri });
  const metadata = await unless(resolving, UNSUPPORTED, DENIED);
  /** @type {string | undefined} */
  const etag = metadata?.etag;
  return { ...(await readRecord(context, uri)), etag };
}

/**
 * @param {Context} context
 * @param {Uri} uri
 * @param {unknown} body
 * @param {{ ifMatch?: string, createOnly?: boolean }} condition
 */
export function writeRecord({ socket }, uri, body, condition = {}) {
  const content = {
    data: JSON.stringify(body),
    encoding: "utf-8",
    contentType: "application/json",
  };
  return socket.call("resourceWrite", { uri, ...content, ...condition });
}

/**
 * Writes a record under an id that no other has.
 *
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {string} id
 * @param {unknown} body
 */
export async function createRecord(context, scheme, id, body) {
  const uri = Uri.ofRecord(scheme.name, id);
  // A scheme with no resolve takes no condition, so a read is the only check that there can be.
  const createOnly = scheme.operations.includes("resolve");
  if (!createOnly && (await unless(readRecord(context, uri), NOT_FOUND))) {
    throw new CallError(EXISTS, `${uri.label} already exists.`);
  }
  await writeRecord(context, uri, body, { createOnly });
}
