// Browse: finds out what the address names, and hands it to the view that shows it.

import { changesAt } from "../lib/api.js";
import { button } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { NOT_FOUND, hasCode } from "../lib/errors.js";
import { Uri } from "../lib/uri.js";
import { failure, header } from "../lib/widgets.js";
import { editorView } from "./editor.js";
import { fileView } from "./file.js";
import { folderView } from "./folder.js";
import { historyView } from "./history.js";
import { placesView } from "./places.js";
import { Resource, historyButton, trailTo } from "./resource.js";
import { searchView } from "./search.js";

/** @import { Context } from "../types.js" */

/** @param {Context} context */
export async function browseScreen(context) {
  const named = context.params.get("uri");
  if (!named) {
    return placesView(context);
  }

  const uri = Uri.parse(named);
  try {
    return await viewOf(context, uri);
  } catch (error) {
    // What was deleted still has a way up, and may have a history.
    const top = header({
      title: uri.name,
      trail: trailTo(uri),
      actions: historyButton(context, uri),
    });
    const retry = button("Try again", context.redraw);
    const create = hasCode(error, NOT_FOUND) && (await createButton(context, uri));
    return [top, failure(error, h("span", { class: "actions" }, create, retry))];
  }
}

/**
 * A person may be granted a folder that is not there yet, and nothing of its parent.
 *
 * @param {Context} context
 * @param {Uri} uri
 */
async function createButton({ socket, redraw }, uri) {
  const create = () => socket.call("resourceMkdir", { uri }).then(redraw);
  return (await changesAt(uri)).includes("mkdir") && button("Make it a folder", create);
}

/**
 * @param {Context} context
 * @param {Uri} uri
 */
async function viewOf(context, uri) {
  switch (context.params.get("view")) {
    case "edit":
      return editorView(context, uri);
    case "history":
      return historyView(context, uri);
    case "search":
      return searchView(context, uri);
  }
  const resource = await Resource.find(context, uri);
  return resource.isFolder ? folderView(context, resource) : fileView(context, resource);
}
