// Records: the schemes that have records or a form, and the list of each.

import { address } from "../lib/address.js";
import { changesAt } from "../lib/api.js";
import { linkButton } from "../lib/buttons.js";
import { fill, h } from "../lib/dom.js";
import { CallError, DENIED, NOT_FOUND, hasCode } from "../lib/errors.js";
import { Listing } from "../lib/listing.js";
import { Pages } from "../lib/pages.js";
import { Uri } from "../lib/uri.js";
import { empty, header, table, tile } from "../lib/widgets.js";
import { editView, newView } from "./form.js";
import { readRecord, titleOf } from "./record.js";
import { kindOf, propertiesOf } from "./schema.js";

/** @import { Context, Entry, Scheme } from "../types.js" */

/** The most fields that the list shows beside each id. */
const MAX_COLUMNS = 3;

/** A value in the list is cut to this many characters. */
const MAX_SUMMARY = 120;

/** @param {Context} context */
export async function recordsScreen(context) {
  const { params, schemes } = context;
  const name = params.get("scheme");
  if (!name) {
    return overview([...schemes.values()].filter((scheme) => scheme.isRecords || scheme.manifest));
  }

  const scheme = schemes.get(name);
  if (!scheme) {
    throw new CallError(NOT_FOUND, `No scheme ${name}: is open to you.`);
  }
  const id = params.get("id");
  if (id) {
    return editView(context, scheme, id);
  }
  // A tree with a manifest has a form for its root, and Browse shows what that makes.
  const hasList = scheme.isRecords && scheme.operations.includes("list");
  if (!hasList || params.has("new")) {
    return newView(context, scheme);
  }
  return listView(context, scheme).catch((error) => ownRecordView(context, scheme, error));
}

/**
 * Somebody who may not list a scheme may still read the record of their own id, as in `user:`.
 *
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {unknown} error Why it could not be listed.
 */
async function ownRecordView(context, scheme, error) {
  if (!hasCode(error, DENIED)) {
    throw error;
  }
  const id = context.session.person.replace(/^user:/, "");
  return editView(context, scheme, id).catch(() => Promise.reject(error));
}

/** @param {Scheme[]} schemes */
function overview(schemes) {
  const tiles = schemes.map((scheme) =>
    tile({
      href: address("records", { scheme: scheme.name }),
      symbol: "records",
      title: titleOf(scheme),
      detail: scheme.description ?? `${scheme.name}:`,
    }),
  );
  return [
    header({ title: "Records", detail: "Each form is drawn from its scheme's manifest." }),
    tiles.length > 0 && h("div", { class: "tiles" }, tiles),
    tiles.length === 0 && empty("No scheme of records is open to you"),
  ];
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 */
async function listView(context, scheme) {
  const root = new Uri(scheme.name);
  const [listing, changes] = await Promise.all([Listing.open(context, root), changesAt(root)]);
  const canWrite = changes.includes("put");
  const fields = propertiesOf(scheme.manifest ?? {}, scheme.manifest ?? {})
    .filter(({ name, schema }) => name !== "id" && schema.format !== "password")
    .filter(({ schema }) => !["object", "map", "json"].includes(kindOf(schema, undefined)))
    .slice(0, MAX_COLUMNS);
  const columns = fields.map(({ label }, at) => ({ title: label, class: at > 0 ? "minor" : "" }));

  /**
   * A listing makes a new entry for a record that has changed, so only that one is read again.
   * @type {WeakMap<Entry, HTMLElement[]>}
   */
  const summaries = new WeakMap();
  /** @param {Entry} entry */
  const row = (entry) => {
    const { name: id } = entry;
    const names = fields.map((field) => field.name);
    const cells = summaries.get(entry) ?? summarize(context, listing.uriOf(id), names);
    summaries.set(entry, cells);
    const href = address("records", { scheme: scheme.name, id });
    return [h("a", { href, "data-key": `open ${id}` }, id), ...cells];
  };

  const pages = new Pages(context, listing, {
    whenEmpty: empty("No records yet", canWrite && "Choose New record to make the first."),
    draw: (entries) => table([{ title: "Id" }, ...columns], entries.map(row)),
  });
  const form = address("records", { scheme: scheme.name, new: 1 });
  const top = header({
    title: titleOf(scheme),
    trail: [["Records", address("records")]],
    detail: scheme.description,
    actions: canWrite && linkButton("New record", form, { symbol: "plus", tone: "primary" }),
  });
  return [top, pages.element];
}

/**
 * Returns an element for each of a record's fields, which is filled once the record has been read.
 *
 * @param {Context} context
 * @param {Uri} uri
 * @param {string[]} names
 */
function summarize(context, uri, names) {
  const cells = names.map(() => h("span"));
  if (names.length > 0) {
    readRecord(context, uri).then(
      (record) => names.forEach((name, at) => fill(cells[at], inBrief(record.fields.get(name)))),
      // The record's own page gives the cause.
      () => fill(cells[0], h("small", {}, "Cannot be read")),
    );
  }
  return cells;
}

/** @param {unknown} value */
function inBrief(value) {
  const parts = [value ?? []].flat();
  const words = parts.map((part) => (typeof part === "string" ? part : JSON.stringify(part)));
  const text = words.join(", ");
  return text.length > MAX_SUMMARY ? `${text.slice(0, MAX_SUMMARY)}…` : text;
}
