// A chart with a bar for each day, in which each scheme has a part.

import { h } from "../lib/dom.js";
import { number, size } from "../lib/format.js";

/** @import { Traffic } from "../types.js" */

/** The style sheet has this many colours. Schemes past the last but one share the last. */
const COLOURS = 8;

const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });

/**
 * @param {Traffic[]} rows
 * @param {"calls" | "bytes"} measure
 */
function sum(rows, measure) {
  return rows.reduce((total, row) => total + row[measure], 0);
}

export class Chart {
  #days;
  #rows;
  #schemes;

  /**
   * @param {string[]} days
   * @param {Traffic[]} rows
   */
  constructor(days, rows) {
    this.#days = days;
    this.#rows = rows;
    const groups = [...Map.groupBy(rows, (row) => row.scheme)];
    groups.sort(([, a], [, b]) => sum(b, "calls") - sum(a, "calls"));
    this.#schemes = groups.map(([name, rows], rank) => ({
      name: name || "other",
      rows,
      colour: `colour-${Math.min(rank + 1, COLOURS)}`,
    }));
  }

  /**
   * @param {string} title
   * @param {"calls" | "bytes"} measure
   * @param {(amount: number) => string} format
   */
  draw(title, measure, format) {
    const byDay = Map.groupBy(this.#rows, (row) => row.day);
    const highest = Math.max(1, ...[...byDay.values()].map((rows) => sum(rows, measure)));

    const bars = new Map(this.#days.map((day) => [day, h("div", { class: "bar" })]));
    for (const { name, rows, colour } of this.#schemes) {
      for (const row of rows) {
        const hint = `${dayOf(row.day)}, ${name}: ${format(row[measure])}`;
        const part = h("div", { class: colour, title: hint });
        part.style.height = `${(100 * row[measure]) / highest}%`;
        bars.get(row.day)?.append(part);
      }
    }

    const total = format(sum(this.#rows, measure));
    const label = `${title} by day and scheme: ${total} in all, and at most ${format(highest)} a day`;
    const ends = [this.#days[0], this.#days[this.#days.length - 1]];
    return h(
      "figure",
      { class: "panel chart" },
      h("figcaption", {}, title, h("strong", {}, total)),
      h("small", {}, format(highest)),
      h("div", { class: "bars", role: "img", "aria-label": label }, [...bars.values()]),
      h(
        "div",
        { class: "axis" },
        ends.map((day) => h("small", {}, dayOf(day))),
      ),
    );
  }

  legend() {
    const items = this.#schemes.map(({ name, rows, colour }) => {
      const totals = h("small", {}, `${number(sum(rows, "calls"))} · ${size(sum(rows, "bytes"))}`);
      return h("li", {}, h("span", { class: `swatch ${colour}` }), name, totals);
    });
    return h("ul", { class: "legend", "aria-label": "Schemes" }, items);
  }
}

/** @param {string} day As `YYYY-MM-DD`. */
function dayOf(day) {
  return DAY.format(new Date(day));
}
