// Buttons, and the short message that tells what one did.

import { fill, h } from "./dom.js";
import { messageOf } from "./errors.js";
import { icon } from "./icons.js";

/** @import { IconName } from "./icons.js" */

/**
 * @typedef {object} Look
 * @property {IconName} [symbol]
 * @property {"primary" | "danger"} [tone]
 */

const TOAST_MS = 6000;

/** It stays in the page, since a screen reader tells only of changes within a region it knows. */
export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {string} text
 * @param {"plain" | "bad"} tone
 */
export function toast(text, tone = "plain") {
  const message = h("p", { class: `toast ${tone}` }, text);
  fill(toasts, message);
  setTimeout(() => message.remove(), TOAST_MS);
}

/**
 * Returns a button that runs `action`, and shows its failure.
 *
 * @param {string} label
 * @param {() => unknown} action
 * @param {Look} look
 */
export function button(label, action, { symbol, tone } = {}) {
  const attributes = { type: "button", class: `button ${tone ?? ""}`, "data-key": label };
  return h("button", { ...attributes, onclick: () => run(action) }, symbol && icon(symbol), label);
}

/**
 * Returns a button that shows only an icon.
 *
 * @param {string} label
 * @param {IconName} symbol
 * @param {() => unknown} action
 */
export function iconButton(label, symbol, action) {
  const names = { "aria-label": label, title: label, "data-key": label };
  const attributes = { type: "button", class: "button bare", onclick: () => run(action) };
  return h("button", { ...attributes, ...names }, icon(symbol));
}

/**
 * Returns a link that looks like a button.
 *
 * @param {string} label
 * @param {string} href
 * @param {Look} look
 */
export function linkButton(label, href, { symbol, tone } = {}) {
  const attributes = { class: `button ${tone ?? ""}`, href, "data-key": label };
  return h("a", attributes, symbol && icon(symbol), label);
}

/**
 * Returns a block of text with a button that copies it.
 *
 * @param {string} label What the text is, such as "the token".
 * @param {string} text
 */
export function copyable(label, text) {
  const block = h("pre", { tabindex: 0, role: "group", "aria-label": label }, text);
  const copy = async () => {
    // A page that came over plain HTTP from another machine has no clipboard.
    if (window.isSecureContext) {
      await navigator.clipboard.writeText(text);
      toast(`Copied ${label}.`);
    } else {
      getSelection()?.selectAllChildren(block);
      toast("Selected. Copy it with your keyboard.");
    }
  };
  return h("div", { class: "copyable" }, block, iconButton(`Copy ${label}`, "copy", copy));
}

/**
 * Runs what a person asked for, and shows its failure.
 *
 * @param {() => unknown} action
 */
export async function run(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), "bad");
  }
}
