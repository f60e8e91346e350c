// How full each Home and each team's folder is.

import { idsIn } from "../access/directory.js";
import { address } from "../lib/address.js";
import { fill, h } from "../lib/dom.js";
import { messageOf } from "../lib/errors.js";
import { Uri } from "../lib/uri.js";
import { bytesMeter, empty, table } from "../lib/widgets.js";

/** @import { Context, Place } from "../types.js" */

/** @typedef {{ title: string, uri: Uri }} Home */

/** @param {Context} context */
export async function homesTable(context) {
  const homes = await homesOf(context);
  if (homes.length === 0) {
    return empty("No Home is open to you");
  }

  const cells = homes.map(() => h("span", { class: "muted" }, "Counting…"));
  measure(context, homes, cells);
  const rows = homes.map(({ title, uri }, at) => [
    h("a", { href: address("browse", { uri }) }, title),
    cells[at],
  ]);
  return table([{ title: "Home" }, { title: "Used" }], rows);
}

/**
 * Returns the person's own Home and their teams' folders. The operator alone reaches everybody's.
 *
 * @param {Context} context
 * @returns {Promise<Home[]>}
 */
async function homesOf(context) {
  /** @type {{ roots: Place[] }} */
  const { roots } = await context.socket.call("alcove/listRoots");
  const homes = roots
    .map((root) => Uri.parse(root.uri))
    .filter((uri) => uri.scheme === "home")
    .map((uri) => ({ uri, title: uri.authority ? `Team ${uri.names[0]}` : "Your Home" }));

  const isOperator = context.handshake._meta["alcove.isOperator"];
  if (homes.length > 0 && isOperator && context.schemes.has("user")) {
    for (const id of await idsIn(context, "user")) {
      homes.push({ uri: Uri.ofRecord("home", `user:${id}`), title: id });
    }
  }
  return homes;
}

/**
 * Fills the cells one after another, since the first count of a Home reads all of its names.
 *
 * @param {Context} context
 * @param {Home[]} homes
 * @param {HTMLElement[]} cells
 */
async function measure({ socket, signal }, homes, cells) {
  for (const [at, { title, uri }] of homes.entries()) {
    if (signal.aborted) {
      return;
    }
    try {
      const { used, available } = await socket.call("alcove/getSpace", { uri });
      const unknown = "Not shown, since only a part of it is open to you";
      fill(cells[at], used === undefined ? unknown : bytesMeter(title, used, used + available));
    } catch (error) {
      fill(cells[at], messageOf(error));
    }
  }
}
