// A file, shown as text, JSON, Markdown or an image, and read again when it changes.

import { address } from "../lib/address.js";
import { button, linkButton } from "../lib/buttons.js";
import { MAX_IMAGE, MAX_TEXT, download, read } from "../lib/content.js";
import { fill, h } from "../lib/dom.js";
import { INVALID, unless } from "../lib/errors.js";
import { size, time } from "../lib/format.js";
import { sleep } from "../lib/time.js";
import { Uri } from "../lib/uri.js";
import { empty, failure, header, note } from "../lib/widgets.js";
import { drawJson } from "./json.js";
import { drawMarkdown } from "./markdown.js";
import { Resource, askDelete, askRename, historyButton, trailTo } from "./resource.js";

/** @import { Child, Context } from "../types.js" */
/** @import { Content } from "../lib/content.js" */

/** A longer text is shown plain, since each of its parts would be an element. */
const MAX_FORMATTED = 256 * 1024;

/** A file that changes all the time, as a log does, is read again at most this often. */
const REST_MS = 500;

/**
 * @param {Context} context
 * @param {Resource} file
 */
export async function fileView(context, file) {
  const { uri } = file;
  const view = h("div", { class: "stack" });
  let isStale = false;
  let isDrawing = true;

  const drawChanges = async () => {
    isDrawing = true;
    while (isStale && !context.signal.aborted) {
      isStale = false;
      try {
        fill(view, await draw(context, await Resource.find(context, uri)));
      } catch (error) {
        const actions = historyButton(context, uri);
        fill(view, header({ title: uri.name, trail: trailTo(uri), actions }), failure(error));
      }
      await sleep(REST_MS);
    }
    isDrawing = false;
  };
  if (!uri.query) {
    await context.socket.watch(uri, context.signal, () => {
      isStale = true;
      if (!isDrawing) {
        drawChanges();
      }
    });
  }

  fill(view, await draw(context, file));
  drawChanges();
  return view;
}

/**
 * @param {Context} context
 * @param {Resource} file
 */
async function draw(context, file) {
  const { uri, metadata } = file;
  const content = await read(uri, context.signal);
  const text = content.text();
  const format = formatOf(uri, content);
  const showsSource = context.params.get("view") === "source";
  const isEditable = file.offers("put") && content.isWhole && text !== undefined;

  const rename = () => askRename(context, uri, (renamed) => context.go("browse", { uri: renamed }));
  // A record is a top, and is listed at its scheme's root.
  const goUp = () => context.go("browse", { uri: uri.isTop ? new Uri(uri.scheme) : uri.parent });
  const remove = () => askDelete(context, uri, { isFolder: false }, goUp);
  const otherView = address("browse", { uri, view: !showsSource && "source" });
  const editor = address("browse", { uri, view: "edit" });
  const actions = [
    format && text !== undefined && linkButton(showsSource ? "Formatted" : "Source", otherView),
    historyButton(context, uri),
    file.offers("move") && button("Rename", rename),
    file.offers("delete") && button("Delete", remove, { symbol: "bin" }),
    button("Download", () => download(uri), { symbol: "download" }),
    isEditable && linkButton("Edit", editor, { symbol: "pencil", tone: "primary" }),
  ];

  const facts = [size(metadata.size), time(metadata.mtime), content.type].filter(Boolean);
  return [
    header({ title: uri.name, trail: trailTo(uri), detail: facts.join(" · "), actions }),
    new URLSearchParams(uri.query).has("version") && note("This is an old version."),
    (!showsSource && (await drawFormatted(context, uri, content))) || drawPlain(context, content),
  ];
}

/**
 * @param {Uri} uri
 * @param {Content} content
 */
function formatOf(uri, content) {
  if (content.isImage) {
    return "image";
  }
  if (!content.isWhole || content.bytes.length > MAX_FORMATTED) {
    return undefined;
  }
  if (content.type === "text/markdown" || /\.(md|markdown)$/i.test(uri.name)) {
    return "markdown";
  }
  return /[/+]json$/.test(content.type) || /\.json$/i.test(uri.name) ? "json" : undefined;
}

/**
 * Returns nothing if the content has no format, or is not what its name says.
 *
 * @param {Context} context
 * @param {Uri} uri
 * @param {Content} content
 * @returns {Promise<Child>}
 */
async function drawFormatted({ signal }, uri, content) {
  const format = formatOf(uri, content);
  if (format === "image") {
    return drawImage(uri, content);
  }
  const text = content.text();
  if (text && format === "markdown") {
    return unless(drawMarkdown(text, uri, signal), INVALID);
  }
  return text && format === "json" && drawJson(text);
}

/**
 * @param {Uri} uri
 * @param {Content} content
 */
async function drawImage(uri, content) {
  if (!content.isWhole) {
    return empty(`This image is larger than ${size(MAX_IMAGE)}`, "Download it to see it.");
  }
  const image = h("img", { src: await content.dataUrl(), alt: uri.name });
  const frame = h("div", { class: "panel picture" }, image);
  image.onerror = () => frame.replaceWith(empty("This browser cannot draw this image"));
  return frame;
}

/**
 * @param {Context} context
 * @param {Content} content
 */
function drawPlain({ params }, content) {
  const text = content.text();
  if (text === undefined) {
    return empty("This is not UTF-8 text", "Download it to open it.");
  }
  if (!text) {
    return empty("This file is empty");
  }
  return [
    !content.isWhole && note(`This is its first ${size(MAX_TEXT)}. Download it for the rest.`),
    h("pre", { class: "panel text" }, withLineMarked(text, Number(params.get("line")))),
  ];
}

/**
 * Marks the line that a search led to, which is counted from 1.
 *
 * @param {string} text
 * @param {number} line
 */
function withLineMarked(text, line) {
  const lines = line >= 1 ? text.split("\n") : [];
  if (lines[line - 1] === undefined) {
    return text;
  }
  const before = lines.slice(0, line - 1).map((earlier) => `${earlier}\n`);
  const after = lines.slice(line).map((later) => `\n${later}`);
  const marked = h("mark", { tabindex: -1, autofocus: true }, lines[line - 1]);
  return [before.join(""), marked, after.join("")];
}
