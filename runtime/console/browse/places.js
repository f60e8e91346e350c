// Where browsing starts: each scheme, team folder and granted folder that the person may open.

import { address, go } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { form, input, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { empty, header, tile } from "../lib/widgets.js";

/** @import { Context, Place } from "../types.js" */

/** @param {Context} context */
export async function placesView(context) {
  const { socket, handshake } = context;
  /** @type {[{ roots: Place[] }, { places: Place[] }]} */
  const [{ roots }, { places }] = await Promise.all([
    socket.call("alcove/listRoots"),
    socket.call("alcove/listPlaces"),
  ]);

  const tops = roots.map((root) => Uri.parse(root.uri));
  const granted = [handshake.defaultDirectory ?? [], places.map((place) => place.uri)].flat();
  const folders = granted.map(Uri.parse).filter((uri) => !uri.isTop);
  const unique = new Map([...tops, ...folders].map((uri) => [uri.label, uri]));

  /** @param {Uri} uri */
  const isRecords = (uri) => Boolean(context.schemes.get(uri.scheme)?.isRecords);
  const treesFirst = [...unique.values()].sort((a, b) => +isRecords(a) - +isRecords(b));

  const tiles = treesFirst.map((uri) =>
    tile({
      href: address("browse", { uri }),
      symbol: isRecords(uri) ? "records" : "folder",
      title: titleOf(context, uri),
      detail: uri.label,
    }),
  );
  return [
    header({ title: "Browse", detail: "Everything that you may reach." }),
    tiles.length > 0 && h("div", { class: "tiles" }, tiles),
    tiles.length === 0 && empty("Nothing is open to you yet", "The operator can give you a role."),
    uriForm(),
  ];
}

/**
 * @param {Context} context
 * @param {Uri} uri
 */
function titleOf({ schemes }, uri) {
  if (!uri.isTop) {
    return uri.name;
  }
  if (uri.authority) {
    return `Team ${uri.names[0]}`;
  }
  return schemes.get(uri.scheme)?.title || `${uri.scheme}:`;
}

/** A scheme may serve what it does not list, and this is the only way there. */
function uriForm() {
  const typed = input({ required: true, placeholder: "home:///notes/plan.md" });
  const submit = () => go("browse", { uri: Uri.parse(typed.value.trimStart()) });
  const opener = form({ body: labelled("Go to a URI", typed), verb: "Open", submit });
  opener.classList.add("inline");
  return opener;
}
