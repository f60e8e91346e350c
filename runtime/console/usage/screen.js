// Usage: calls and bytes by day and scheme, and Homes against their quotas.

import { idsIn } from "../access/directory.js";
import { remember } from "../lib/address.js";
import { button } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { number, size } from "../lib/format.js";
import { labelled, select } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { empty, failure, header, section, table } from "../lib/widgets.js";
import { readRecord } from "../records/record.js";
import { Chart } from "./chart.js";
import { homesTable } from "./homes.js";

/** @import { Context, Traffic } from "../types.js" */

const DAY_MS = 24 * 60 * 60 * 1000;

/** @type {[days: string, label: string][]} */
const PERIODS = [
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
  ["90", "Last 90 days"],
];

/** @param {Context} context */
export async function usageScreen(context) {
  // Each half is shown even if the other fails.
  const [traffic, homes] = await Promise.all([
    trafficSections(context).catch((error) => failure(error)),
    homesTable(context).catch((error) => failure(error)),
  ]);
  const detail = "Calls on file: are not counted.";
  const actions = button("Refresh", context.redraw);
  return [header({ title: "Usage", detail, actions }), traffic, section("Homes", homes)];
}

/** @param {Context} context */
async function trafficSections(context) {
  const { params, schemes, session } = context;
  if (!schemes.has("usage")) {
    const advice = "The daemon counts them once it has a users file. Your token must reach usage:.";
    return empty("Calls and bytes cannot be shown", advice);
  }

  const listed = await idsIn(context, "usage");
  // The operator's pool is named for the host.
  const own = listed.find((id) => (id.startsWith("root:") ? "operator" : id) === session.person);
  const wanted = params.get("pool") ?? own ?? listed[0];
  if (!wanted) {
    return empty("No calls yet");
  }
  const pools = new Set([wanted, ...listed]);
  /** @type {[string, string][]} */
  const options = [...pools].map((id) => [id, id]);
  const pool = select(options, wanted);
  const period = select(PERIODS, params.get("days") ?? "30");
  for (const [key, control] of Object.entries({ pool, days: period })) {
    control.dataset.key = key;
    control.onchange = () => {
      remember({ [key]: control.value });
      context.redraw();
    };
  }

  const { days, rows } = await readTraffic(context, pool.value, Number(period.value));
  const choices = h(
    "div",
    { class: "form inline" },
    labelled("Pool", pool),
    labelled("Period", period),
  );
  return [choices, rows.length > 0 ? charts(days, rows) : empty("No calls in this period")];
}

/**
 * Returns the last `length` days, and a pool's traffic on them.
 *
 * @param {Context} context
 * @param {string} pool
 * @param {number} length
 */
async function readTraffic(context, pool, length) {
  // Days begin in the daemon's time zone. So this asks for one more, and is told which is today.
  const [from] = daysUntil(Date.now(), length + 1);
  const report = Uri.ofRecord("usage", pool).child("days").withQuery(`from=${from}`);
  const { value } = await readRecord(context, report);

  const days = daysUntil(Date.parse(String(value.until)), length);
  const rows = /** @type {Traffic[]} */ (value.rows);
  // A provider's time is charged even when it is only asked whether it opens something.
  const used = rows.filter((row) => row.calls + row.bytes > 0);
  return { days, rows: used.filter((row) => row.day >= days[0]) };
}

/**
 * Returns days as `YYYY-MM-DD`, of which the last is that of the instant `last` in UTC.
 *
 * @param {number} last
 * @param {number} length
 */
function daysUntil(last, length) {
  const first = last - (length - 1) * DAY_MS;
  return Array.from({ length }, (_, at) =>
    new Date(first + at * DAY_MS).toISOString().slice(0, 10),
  );
}

/**
 * @param {string[]} days
 * @param {Traffic[]} rows
 */
function charts(days, rows) {
  const chart = new Chart(days, rows);
  const columns = [
    { title: "Day" },
    { title: "Scheme" },
    { title: "Calls", class: "number" },
    { title: "Bytes", class: "number" },
  ];
  const cells = rows.map(({ day, scheme, calls, bytes }) => [
    day,
    scheme,
    number(calls),
    size(bytes),
  ]);
  return [
    h(
      "div",
      { class: "charts" },
      chart.draw("Calls", "calls", number),
      chart.draw("Bytes", "bytes", size),
    ),
    chart.legend(),
    h("details", {}, h("summary", {}, "As a table"), table(columns, cells.reverse())),
  ];
}
