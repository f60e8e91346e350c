// The parts from which screens are put together.

import { h } from "./dom.js";
import { messageOf } from "./errors.js";
import { size } from "./format.js";
import { icon } from "./icons.js";

/** @import { Child } from "../types.js" */
/** @import { IconName } from "./icons.js" */

/** A meter turns to a warning's colour once this share of it is used. */
const NEARLY_FULL = 0.9;

/**
 * Returns the top of a screen, with its one heading of the first level.
 *
 * @param {object} parts
 * @param {string} parts.title
 * @param {[label: string, href: string][]} [parts.trail] The screens that lead to this one.
 * @param {Child} [parts.detail]
 * @param {Child} [parts.actions]
 */
export function header({ title, trail = [], detail, actions }) {
  const steps = trail.map(([label, href]) => h("li", {}, h("a", { href }, label)));
  return h(
    "header",
    { class: "header" },
    steps.length > 0 && h("nav", { "aria-label": "Path" }, h("ol", { class: "trail" }, steps)),
    h("div", { class: "titles" }, h("h1", { tabindex: -1 }, title), h("p", {}, detail)),
    h("div", { class: "actions" }, actions),
  );
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export function section(title, ...children) {
  return h("section", { class: "section", "aria-label": title }, h("h2", {}, title), children);
}

/**
 * Returns a table whose rows are lists of cells. A column's class also goes to each of its cells.
 *
 * @param {{ title: Child, class?: string, sort?: string | false }[]} columns
 * @param {Child[][]} rows
 */
export function table(columns, rows) {
  const heads = columns.map((column) =>
    h("th", { scope: "col", class: column.class, "aria-sort": column.sort }, column.title),
  );
  const body = rows.map((cells) => {
    const drawn = cells.map((cell, at) => h("td", { class: columns[at].class }, cell));
    return h("tr", {}, drawn);
  });
  const whole = h("table", {}, h("thead", {}, h("tr", {}, heads)), h("tbody", {}, body));
  return h("div", { class: "panel table" }, whole);
}

/** The last column of a table, which holds each row's buttons. */
export function actionsColumn() {
  return { title: h("span", { class: "unseen" }, "Actions"), class: "row-actions" };
}

/**
 * Returns a link that is drawn as a tile of a grid.
 *
 * @param {{ href: string, symbol: IconName, title: string, detail?: string }} parts
 */
export function tile({ href, symbol, title, detail }) {
  const words = h("span", {}, h("strong", {}, title), h("small", {}, detail));
  return h("a", { class: "panel tile", href }, icon(symbol), words);
}

/**
 * @param {string} text
 * @param {"plain" | "good" | "bad"} tone
 */
export function badge(text, tone = "plain") {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number} limit
 */
export function bytesMeter(label, used, limit) {
  const high = limit * NEARLY_FULL;
  const meter = h("meter", { "aria-label": label, value: used, max: limit, high });
  return h("span", { class: "gauge" }, meter, `${size(used)} of ${size(limit)}`);
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "panel empty" }, h("strong", {}, title), h("p", {}, advice));
}

export function loading() {
  return h("p", { class: "loading", role: "status" }, "Loading…");
}

/** @param {...Child} children */
export function note(...children) {
  return h("div", { class: "notice", role: "status" }, children);
}

/**
 * @param {unknown} error
 * @param {...Child} actions
 */
export function failure(error, ...actions) {
  const message = h("span", {}, messageOf(error));
  return h("div", { class: "notice bad", role: "alert" }, message, actions);
}
