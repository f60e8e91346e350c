// A folder, as a table of its entries.

import { address } from "../lib/address.js";
import { button, iconButton, linkButton, run } from "../lib/buttons.js";
import { IF_ABSENT, download, write } from "../lib/content.js";
import { h } from "../lib/dom.js";
import { nameTaken } from "../lib/errors.js";
import { size, time } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { Listing } from "../lib/listing.js";
import { Pages } from "../lib/pages.js";
import { actionsColumn, badge, empty, header, table } from "../lib/widgets.js";
import { askDelete, askName, askRename, historyButton, trailTo } from "./resource.js";
import { Uploader } from "./uploads.js";

/** @import { Context, Entry } from "../types.js" */
/** @import { Resource } from "./resource.js" */

/**
 * @param {Context} context
 * @param {Resource} folder
 */
export async function folderView(context, folder) {
  const { uri } = folder;
  const listing = await Listing.open(context, uri);
  const isRecords = context.schemes.get(uri.scheme)?.isRecords;
  const takesFiles = folder.offers("put") && !isRecords;
  const uploader = new Uploader(context, uri, (made) => listing.refresh(made));

  const pages = new Pages(context, listing, {
    whenEmpty: empty("This folder is empty", takesFiles && "Drop files here to upload them."),
    draw: (entries, pages) => {
      const columns = [
        { ...pages.sortingColumn("Name", "name"), class: "wide" },
        { ...pages.sortingColumn("Size", "size"), class: "number" },
        { ...pages.sortingColumn("Modified", "modified"), class: "minor" },
        actionsColumn(),
      ];
      const rows = entries.map((entry) => row(context, folder, listing, entry));
      return table(columns, rows);
    },
  });

  const actions = [
    linkButton("Search", address("browse", { uri, view: "search" }), { symbol: "search" }),
    historyButton(context, uri),
    isRecords && linkButton("Open in Records", address("records", { scheme: uri.scheme })),
    folder.offers("mkdir") && newFolderButton(context, listing),
    takesFiles && [newFileButton(context, listing), uploadButton(uploader)],
  ];
  const top = header({ title: uri.name, trail: trailTo(uri), actions });
  const view = h("div", { class: "stack folder" }, top, pages.element);
  if (takesFiles) {
    acceptDrops(view, uploader);
  }
  return view;
}

/**
 * @param {Context} context
 * @param {Resource} folder
 * @param {Listing} listing
 * @param {Entry} entry
 */
function row(context, folder, listing, entry) {
  const { name } = entry;
  const uri = listing.uriOf(name);
  const isFolder = entry.type === "directory";

  const link = h(
    "a",
    { class: "entry", href: address("browse", { uri }), "data-key": `open ${name}` },
    icon(isFolder ? "folder" : "file"),
    h("bdi", {}, name),
  );
  const rename = () =>
    askRename(context, uri, (destination) => {
      listing.refresh(uri);
      listing.refresh(destination);
    });
  const remove = () => askDelete(context, uri, { isFolder }, () => listing.refresh(uri));
  const actions = [
    !isFolder && iconButton(`Download ${name}`, "download", () => download(uri)),
    folder.offers("move") && iconButton(`Rename ${name}`, "pencil", rename),
    folder.offers("delete") && iconButton(`Delete ${name}`, "bin", remove),
  ];
  return [
    [link, entry.link && badge("link")],
    !isFolder && size(entry.size),
    time(entry.modifiedMs),
    actions,
  ];
}

/**
 * @param {Context} context
 * @param {Listing} listing
 */
function newFolderButton({ socket }, listing) {
  const create = () =>
    askName({ title: "New folder", verb: "Create" }, async (name) => {
      const uri = listing.uriOf(name);
      // To the daemon, a folder that is there already is a success.
      if (listing.entries.has(name)) {
        throw nameTaken();
      }
      await socket.call("resourceMkdir", { uri });
      listing.refresh(uri);
    });
  return button("New folder", create, { symbol: "folder" });
}

/**
 * @param {Context} context
 * @param {Listing} listing
 */
function newFileButton({ go }, listing) {
  const create = () =>
    askName({ title: "New file", verb: "Create" }, async (name) => {
      const uri = listing.uriOf(name);
      await write(uri, new Blob(), IF_ABSENT);
      go("browse", { uri, view: "edit" });
    });
  return button("New file", create, { symbol: "file" });
}

/** @param {Uploader} uploader */
function uploadButton(uploader) {
  const chooser = h("input", { type: "file", multiple: true, hidden: true });
  chooser.onchange = () => {
    uploader.addFiles([...(chooser.files ?? [])]);
    // Otherwise the same file, if it were chosen again, would be no change.
    chooser.value = "";
  };
  return [chooser, button("Upload", () => chooser.click(), { symbol: "upload", tone: "primary" })];
}

/**
 * @param {HTMLElement} view
 * @param {Uploader} uploader
 */
function acceptDrops(view, uploader) {
  view.ondragover = (event) => {
    view.classList.toggle("dropping", event.dataTransfer?.types.includes("Files"));
  };
  view.ondragleave = () => view.classList.remove("dropping");
  view.ondrop = ({ dataTransfer }) => {
    view.classList.remove("dropping");
    if (dataTransfer) {
      run(() => uploader.addDrop(dataTransfer));
    }
  };
}
