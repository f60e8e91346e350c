// Edits a text file. A save never replaces a version that the person has not seen.

import { button, toast } from "../lib/buttons.js";
import { IF_ABSENT, MAX_TEXT, read, write } from "../lib/content.js";
import { h } from "../lib/dom.js";
import { CONFLICT, CallError, EXISTS, INVALID, NOT_FOUND, hasCode, unless } from "../lib/errors.js";
import { size } from "../lib/format.js";
import { form } from "../lib/forms.js";
import { header, note } from "../lib/widgets.js";
import { showConflict } from "./conflict.js";
import { trailThrough } from "./resource.js";

/** @import { Context } from "../types.js" */
/** @import { Content } from "../lib/content.js" */
/** @import { Uri } from "../lib/uri.js" */

const BYTE_ORDER_MARK = [0xef, 0xbb, 0xbf];

/**
 * The unsaved texts, each with the version that it began from, by person and URI. They outlast a
 * move to another screen, and a session that ends by itself, but not the tab.
 *
 * @type {Map<string, { text: string, base: Content }>}
 */
const drafts = new Map();

export function hasDrafts() {
  return drafts.size > 0;
}

export function forgetDrafts() {
  drafts.clear();
}

addEventListener("beforeunload", (event) => {
  if (hasDrafts()) {
    event.preventDefault();
  }
});

/**
 * @param {Context} context
 * @param {Uri} uri
 */
export async function editorView(context, uri) {
  const key = JSON.stringify([context.session.person, uri]);
  const draft = drafts.get(key);
  if (draft) {
    // The draft may be from a sign-in with a wider token than this one.
    await unless(read(uri, context.signal), NOT_FOUND);
  }
  const base = draft?.base ?? (await read(uri, context.signal));
  const original = base.text();
  if (original === undefined || !base.isWhole) {
    throw new CallError(INVALID, `Only UTF-8 text of up to ${size(MAX_TEXT)} can be edited here.`);
  }

  const attributes = { class: "editor", "aria-label": "Content", spellcheck: "false" };
  const editor = h("textarea", { ...attributes, autofocus: true });
  editor.value = draft?.text ?? original;
  editor.setSelectionRange(0, 0);
  editor.oninput = () => drafts.set(key, { text: editor.value, base });

  const leave = () => {
    drafts.delete(key);
    context.go("browse", { uri });
  };
  const conflict = h("div", { class: "stack" });

  /** @param {Content | undefined} expected The version to replace, if the file is there. */
  const saveOver = async (expected) => {
    // What was typed during a slow save would be lost as the editor closes.
    editor.readOnly = true;
    try {
      await writeOver(context, uri, encodeLike(base, editor.value), expected);
      toast(`Saved ${uri.name}.`);
      leave();
    } catch (error) {
      editor.readOnly = false;
      if (!hasCode(error, CONFLICT, EXISTS, NOT_FOUND)) {
        throw error;
      }
      const theirs = await unless(read(uri, context.signal), NOT_FOUND);
      // Nothing has changed since, so the refusal had another cause, such as a folder that is gone.
      if (isSame(theirs, expected)) {
        throw error;
      }
      const text = theirs && (theirs.text() ?? "It is no longer text.");
      showConflict(conflict, text, () => saveOver(theirs));
    }
  };

  const editing = form({
    body: [conflict, editor],
    verb: "Save",
    submit: () => saveOver(base),
    otherActions: button("Discard changes", leave),
  });
  editing.onkeydown = (event) => {
    if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      editing.requestSubmit();
    }
  };

  const isRecord = context.schemes.get(uri.scheme)?.isRecords;
  const hasMixedEnds = original.includes("\r") && !hasOnlyCrlf(original);
  return [
    header({ title: `Edit ${uri.name}`, trail: trailThrough(uri), detail: "Ctrl+S saves." }),
    draft && note("These are the changes that you have not saved."),
    isRecord && note("A save merges into the record. To remove a field, set it to null."),
    hasMixedEnds && note("Its lines end in different ways. A save ends them all with LF."),
    editing,
  ];
}

/**
 * Writes `body` only if the file is still `expected`.
 *
 * @param {Context} context
 * @param {Uri} uri
 * @param {Blob} body
 * @param {Content | undefined} expected
 */
async function writeOver({ signal }, uri, body, expected) {
  if (!expected) {
    return write(uri, body, IF_ABSENT);
  }
  if (expected.etag) {
    return write(uri, body, { "If-Match": expected.etag });
  }
  // The scheme has no etags, so a second read is the only check that there can be.
  if (!isSame(await read(uri, signal), expected)) {
    throw new CallError(CONFLICT, "It has changed.");
  }
  return write(uri, body, {});
}

/**
 * @param {Content | undefined} one
 * @param {Content | undefined} other
 */
function isSame(one, other) {
  return one?.etag === other?.etag && one?.text() === other?.text();
}

/**
 * Gives `text` the byte order mark and the line ends of `base`, which a text area drops.
 *
 * @param {Content} base
 * @param {string} text
 */
function encodeLike(base, text) {
  const hasMark = BYTE_ORDER_MARK.every((byte, at) => base.bytes[at] === byte);
  const ended = hasOnlyCrlf(base.text() ?? "") ? text.replaceAll("\n", "\r\n") : text;
  return new Blob([hasMark ? "\ufeff" : "", ended], { type: base.type });
}

/** @param {string} text */
function hasOnlyCrlf(text) {
  return text.includes("\r\n") && !/[\r\n]/.test(text.replaceAll("\r\n", ""));
}
