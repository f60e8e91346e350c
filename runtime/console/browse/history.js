// The versions of a file, or of all the files below a folder, and the way back to one.

import { address } from "../lib/address.js";
import { button, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { count, number, size, time } from "../lib/format.js";
import { ask, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { actionsColumn, badge, empty, header, note, table } from "../lib/widgets.js";
import { trailThrough } from "./resource.js";

/** @import { Context, Stamp, Version } from "../types.js" */

const MAX_VERSIONS = 500;

/**
 * @param {Context} context
 * @param {Uri} uri
 */
export async function historyView(context, uri) {
  /** @type {{ versions: Version[], more: boolean }} */
  const history = await context.socket.call("alcove/listHistory", { uri, limit: MAX_VERSIONS });
  const { versions, more } = history;

  const columns = [
    { title: "File", class: "wide" },
    { title: "Size", class: "number minor" },
    { title: "Written", class: "minor" },
    { title: "Ended" },
    actionsColumn(),
  ];
  const rows = versions.map((version) => row(context, uri, version));
  const actions = button("Restore to a time", () => askTime(context, uri), { symbol: "clock" });
  return [
    header({ title: `History of ${uri.name}`, trail: trailThrough(uri), actions }),
    rows.length > 0 && table(columns, rows),
    rows.length === 0 && empty("No old versions", "What is replaced or deleted will show here."),
    more && note(`These are the newest ${number(MAX_VERSIONS)}. A file's own history has more.`),
  ];
}

/**
 * @param {Context} context
 * @param {Uri} top
 * @param {Version} described
 */
function row(context, top, described) {
  const { version, written, ended } = described;
  const uri = Uri.parse(described.uri);
  const path = uri.names.slice(top.names.length).join("/") || uri.name;
  // Of a file that was moved, the history keeps only a note.
  const isReadable = described.size !== null;

  const target = version ? uri.withQuery(`version=${version}`) : uri;
  const link = h("a", { href: isReadable && address("browse", { uri: target }) }, path);
  const bringBack = button("Restore", () => restore(context, { uri, version }));
  return [
    link,
    size(described.size),
    written && stamp("", written),
    ended ? stamp(ended.how, ended) : badge("Current", "good"),
    version && isReadable && bringBack,
  ];
}

/**
 * @param {string} what
 * @param {Stamp} stamp
 */
function stamp(what, { time: when, by, token }) {
  const author = by && h("small", {}, `by ${by}`, token && ` (${token})`);
  return [`${what} ${time(when)}`.trim(), author];
}

/**
 * @param {Context} context
 * @param {Uri} uri
 */
function askTime(context, uri) {
  const moment = h("input", { type: "datetime-local", step: 1, required: true });
  const hint = "What was made later is removed. The history keeps that too, so you can go back.";
  ask(`Restore ${uri.name}`, {
    body: labelled("Make it what it was at", moment, hint),
    verb: "Restore",
    submit: () => restore(context, { uri, at: new Date(moment.value).toISOString() }),
  });
}

/**
 * @param {Context} context
 * @param {{ uri: Uri, version?: string, at?: string }} params
 */
async function restore({ socket, redraw }, params) {
  const { restored, removed, missing } = await socket.call("alcove/restore", params);
  const outcome = [
    `Restored ${count(restored, "file")}.`,
    removed > 0 && `Removed ${number(removed)} that came later.`,
    missing > 0 && `Left ${number(missing)} whose version of that time is gone.`,
  ];
  toast(outcome.filter(Boolean).join(" "), missing > 0 ? "bad" : "plain");
  redraw();
}
