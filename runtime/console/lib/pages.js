// Shows a listing one page at a time, with a filter and an order that the address remembers.

import { remember } from "./address.js";
import { button } from "./buttons.js";
import { fill, h } from "./dom.js";
import { count, number } from "./format.js";
import { input } from "./forms.js";
import { MAX_ENTRIES } from "./listing.js";
import { badge, empty, failure, loading, note } from "./widgets.js";

/** @import { Child, Context, Entry } from "../types.js" */
/** @import { Listing } from "./listing.js" */

const ROWS = 100;

/** Digits are padded to this many, so that `file-9` comes before `file-10`. */
const DIGITS = 12;

/** @typedef {"name" | "size" | "modified"} Order */

export class Pages {
  #body = h("div");
  #status = h("span", { class: "muted" });
  #footer = h("nav", { class: "pager", "aria-label": "Pages" });
  #filter = input({
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
  });

  /**
   * The listing's entries in order. It is made again only when they or the order change.
   * @type {Entry[]}
   */
  #sorted = [];
  #listing;
  #view;
  #page;
  #order;

  /**
   * @param {Context} context
   * @param {Listing} listing
   * @param {object} view
   * @param {(entries: Entry[], pages: Pages) => Child} view.draw Draws a page that has entries.
   * @param {Child} view.whenEmpty
   */
  constructor({ params }, listing, view) {
    this.#listing = listing;
    this.#view = view;
    this.#page = Math.max(Math.trunc(Number(params.get("page"))) || 1, 1);
    this.#order = params.get("order") ?? "name";
    this.#filter.value = params.get("filter") ?? "";
    this.#filter.oninput = () => this.#turnTo(1);

    const tools = h("div", { class: "toolbar" }, this.#filter, this.#status);
    this.element = h("div", { class: "stack" }, tools, this.#body, this.#footer);
    listing.onChange = () => this.#sort();
    this.#sort();
  }

  /**
   * Returns a table's column whose title is a button that sorts by it.
   *
   * @param {string} title
   * @param {Order} order
   */
  sortingColumn(title, order) {
    const onclick = () => {
      this.#order = order;
      this.#sort();
      this.#turnTo(1);
    };
    const direction = order === "name" ? "ascending" : "descending";
    return {
      title: h("button", { type: "button", "data-key": `sort ${order}`, onclick }, title),
      sort: order === this.#order && direction,
    };
  }

  #sort() {
    this.#sorted = sorted(this.#listing.entries.values(), this.#order);
    this.#draw();
  }

  /** @param {number} page */
  #turnTo(page) {
    this.#page = page;
    const order = this.#order !== "name" && this.#order;
    remember({ page: page > 1 && page, filter: this.#filter.value, order });
    this.#draw();
  }

  #draw() {
    const { state, isLive, error } = this.#listing;
    const wanted = this.#filter.value.toLowerCase();
    const matches = this.#sorted.filter((entry) => entry.name.toLowerCase().includes(wanted));
    const lastPage = Math.max(Math.ceil(matches.length / ROWS), 1);
    const page = Math.min(this.#page, lastPage);
    const shown = matches.slice((page - 1) * ROWS, page * ROWS);

    const total = state === "reading" ? "Reading the rest…" : count(matches.length, "item");
    fill(
      this.#status,
      total,
      isLive && !error && h("span", { class: "live" }, badge("Live", "good")),
    );
    fill(
      this.#body,
      error !== undefined && failure(error),
      state === "cut" && note(`Only ${number(MAX_ENTRIES)} of its entries are shown.`),
      error === undefined && this.#drawPage(shown),
    );

    const previous = button("Previous", () => this.#turnTo(page - 1));
    const next = button("Next", () => this.#turnTo(page + 1));
    previous.disabled = page === 1;
    next.disabled = page === lastPage;
    const position = h("span", {}, `Page ${number(page)} of ${number(lastPage)}`);
    fill(this.#footer, lastPage > 1 && [previous, position, next]);
  }

  /** @param {Entry[]} shown */
  #drawPage(shown) {
    if (shown.length > 0) {
      return this.#view.draw(shown, this);
    }
    if (this.#listing.state === "reading") {
      return loading();
    }
    return this.#sorted.length > 0 ? empty("No name matches the filter") : this.#view.whenEmpty;
  }
}

/**
 * Sorts folders first, and then the largest or the newest if that is the order, and then by name.
 *
 * @param {Iterable<Entry>} entries
 * @param {string} order
 */
function sorted(entries, order) {
  // `Intl.Collator` would hold the page up for seconds on a large folder, so each name gets a key.
  const keyed = Array.from(entries, (entry) => ({
    entry,
    isFile: Number(entry.type !== "directory"),
    amount: amountOf(entry, order),
    key: entry.name
      .normalize("NFD")
      .toLowerCase()
      .replace(/\d+/g, (digits) => digits.padStart(DIGITS, "0")),
  }));
  keyed.sort((a, b) => a.isFile - b.isFile || b.amount - a.amount || (a.key < b.key ? -1 : 1));
  return keyed.map(({ entry }) => entry);
}

/**
 * @param {Entry} entry
 * @param {string} order
 */
function amountOf(entry, order) {
  if (order === "size" && entry.type !== "directory") {
    return entry.size ?? 0;
  }
  return order === "modified" ? (entry.modifiedMs ?? 0) : 0;
}
