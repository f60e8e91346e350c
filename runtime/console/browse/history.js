// The versions of a file, or of all the files below a folder, and the way back to one.

import { address } from "../lib/address.js";
import { button } from "../lib/buttons.js";
import { fill, h } from "../lib/dom.js";
import { count, number, size, time } from "../lib/format.js";
import { ask, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { actionsColumn, badge, empty, header, note, table } from "../lib/widgets.js";
import { trailThrough } from "./resource.js";

/** @import { Context, Stamp, Version } from "../types.js" */

const MAX_VERSIONS = 500;

/** @typedef {(params: { uri: Uri, version?: string, at?: string }) => Promise<void>} Restore */

/**
 * @param {Context} context
 * @param {Uri} uri
 */
export async function historyView({ socket }, uri) {
  const outcome = h("div");
  const list = h("div", { class: "stack" });

  const drawList = async () => {
    const history = await socket.call("alcove/listHistory", { uri, limit: MAX_VERSIONS });
    fill(list, drawVersions(uri, history, restore));
  };
  /** @type {Restore} */
  const restore = async (params) => {
    const done = await socket.call("alcove/restore", params);
    const undo = button("Undo", () => restore({ uri: params.uri, at: done.undoAt }));
    fill(outcome, note(h("span", {}, inWords(done)), undo));
    outcome.scrollIntoView({ block: "nearest" });
    await drawList();
  };
  await drawList();

  const actions = button("Restore to a time", () => askTime(uri, restore), { symbol: "clock" });
  const top = header({ title: `History of ${uri.name}`, trail: trailThrough(uri), actions });
  return [top, outcome, list];
}

/**
 * @param {Uri} top
 * @param {{ versions: Version[], more: boolean }} history
 * @param {Restore} restore
 */
function drawVersions(top, { versions, more }, restore) {
  if (versions.length === 0) {
    return empty("No old versions", "What is replaced or deleted will show here.");
  }
  const columns = [
    { title: "File", class: "wide" },
    { title: "Size", class: "number minor" },
    { title: "Written", class: "minor" },
    { title: "Ended" },
    actionsColumn(),
  ];
  const rows = versions.map((version) => row(top, version, restore));
  return [
    table(columns, rows),
    more && note(`These are the newest ${number(MAX_VERSIONS)}. A file's own history has more.`),
  ];
}

/**
 * @param {Uri} top
 * @param {Version} described
 * @param {Restore} restore
 */
function row(top, described, restore) {
  const { version, written, ended } = described;
  const uri = Uri.parse(described.uri);
  // Of a file that was moved, the history keeps only a note.
  const isReadable = described.size !== null;

  const target = version ? uri.withQuery(`version=${version}`) : uri;
  const href = isReadable && address("browse", { uri: target });
  return [
    h("a", { href }, uri.pathFrom(top)),
    size(described.size),
    written && stamp("", written),
    ended ? stamp(ended.how, ended) : badge("Current", "good"),
    version && isReadable && button("Restore", () => restore({ uri, version })),
  ];
}

/**
 * @param {string} what
 * @param {Stamp} stamp
 */
function stamp(what, { time: when, by, token }) {
  // A person types the time to restore to from these, and a minute may hold many changes.
  const exactly = time(when, { hasSeconds: true });
  const author = by && `by ${by}${token ? ` (${token})` : ""}`;
  return [exactly, h("small", {}, [what, author].filter(Boolean).join(" "))];
}

/**
 * @param {Uri} uri
 * @param {Restore} restore
 */
function askTime(uri, restore) {
  const moment = h("input", { type: "datetime-local", step: 1, required: true });
  const hint = "What was made later is removed. The history keeps that too, so you can go back.";
  ask(`Restore ${uri.name}`, {
    body: labelled("Make it what it was at", moment, hint),
    verb: "Restore",
    submit: () => restore({ uri, at: new Date(moment.value).toISOString() }),
  });
}

/** @param {{ restored: number, removed: number, missing: number }} done */
function inWords({ restored, removed, missing }) {
  const sentences = [
    `Restored ${count(restored, "file")}.`,
    removed > 0 && `Removed ${number(removed)} that came later.`,
    missing > 0 && `Left ${number(missing)} whose version of that time is gone.`,
  ];
  return sentences.filter(Boolean).join(" ");
}
