// What the views of Browse share: what a resource is, the way to it, and what can be done to it.

import { address } from "../lib/address.js";
import { changesAt } from "../lib/api.js";
import { linkButton, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { DENIED, NOT_FOUND, UNSUPPORTED, unless } from "../lib/errors.js";
import { ask, input, labelled } from "../lib/forms.js";

/** @import { Context, Metadata } from "../types.js" */
/** @import { Uri } from "../lib/uri.js" */

export class Resource {
  #changes;

  /**
   * @param {Uri} uri
   * @param {Metadata} metadata
   * @param {string[]} changes
   */
  constructor(uri, metadata, changes) {
    this.uri = uri;
    this.metadata = metadata;
    this.#changes = changes;
  }

  /**
   * @param {Context} context
   * @param {Uri} uri
   */
  static async find(context, uri) {
    const [metadata, changes] = await Promise.all([metadataOf(context, uri), changesAt(uri)]);
    return new Resource(uri, metadata, changes);
  }

  get isFolder() {
    return this.metadata.type === "directory";
  }

  /**
   * Whether to offer a change of this resource, or of what is in it. A query names a view, such as
   * an old version, and gets none.
   *
   * @param {"put" | "mkdir" | "move" | "delete"} operation
   */
  offers(operation) {
    return !this.uri.query && this.#changes.includes(operation);
  }
}

/**
 * @param {Context} context
 * @param {Uri} uri
 * @returns {Promise<Metadata>}
 */
async function metadataOf({ socket }, uri) {
  const resolved = await unless(socket.call("resourceResolve", { uri }), UNSUPPORTED, DENIED);
  if (resolved) {
    return resolved;
  }
  // With no resolve, a folder is whatever can be listed. The read of anything else says the rest.
  const listing = socket.call("resourceList", { uri, _meta: { "alcove.page": { limit: 1 } } });
  const isListed = await unless(listing, UNSUPPORTED, DENIED, NOT_FOUND);
  return { type: isListed ? "directory" : "file" };
}

/**
 * Returns the links from the start of Browse to the folder that holds `uri`.
 *
 * @param {Uri} uri
 */
export function trailTo(uri) {
  /** @type {[string, string][]} */
  const trail = [];
  for (let folder = uri; !folder.isTop; folder = folder.parent) {
    trail.unshift([folder.parent.name, address("browse", { uri: folder.parent })]);
  }
  trail.unshift(["Browse", address("browse")]);
  return trail;
}

/**
 * Returns the links from the start of Browse to `uri` itself, for a view that is about it.
 *
 * @param {Uri} uri
 * @returns {[string, string][]}
 */
export function trailThrough(uri) {
  return [...trailTo(uri), [uri.name, address("browse", { uri: uri.withQuery("") })]];
}

/**
 * @param {Context} context
 * @param {Uri} uri
 */
function hasHistory({ handshake }, uri) {
  return uri.scheme === "home" && Boolean(handshake._meta["alcove.history"]?.keptForMs);
}

/**
 * Returns a link to the history of `uri`, or nothing if it has none.
 *
 * @param {Context} context
 * @param {Uri} uri
 */
export function historyButton(context, uri) {
  const href = address("browse", { uri: uri.withQuery(""), view: "history" });
  return hasHistory(context, uri) && linkButton("History", href, { symbol: "clock" });
}

/**
 * Asks for a name in a dialog, and hands it to `use`.
 *
 * @param {{ title: string, verb: string, initial?: string }} words
 * @param {(name: string) => Promise<unknown>} use
 */
export function askName({ title, verb, initial }, use) {
  const name = input({ required: true, value: initial });
  ask(title, { body: labelled("Name", name), verb, submit: () => use(name.value) });
  name.select();
}

/**
 * @param {Context} context
 * @param {Uri} source
 * @param {(destination: Uri) => void} onDone
 */
export function askRename({ socket }, source, onDone) {
  const words = { title: `Rename ${source.name}`, verb: "Rename", initial: source.name };
  askName(words, async (name) => {
    if (name !== source.name) {
      const destination = source.parent.child(name);
      await socket.call("resourceMove", { source, destination, failIfExists: true });
      onDone(destination);
    }
  });
}

/**
 * @param {Context} context
 * @param {Uri} uri
 * @param {{ isFolder: boolean }} kind
 * @param {() => void} onDone
 */
export function askDelete(context, uri, { isFolder }, onDone) {
  const body = h(
    "p",
    {},
    isFolder && "All that is in it goes too. ",
    hasHistory(context, uri) ? "The history can bring it back." : "This cannot be undone.",
  );
  const submit = async () => {
    await context.socket.call("resourceDelete", { uri, recursive: isFolder });
    toast(`Deleted ${uri.name}.`);
    onDone();
  };
  ask(`Delete ${uri.name}?`, { body, verb: "Delete", tone: "danger", submit });
}
