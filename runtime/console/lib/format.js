// Numbers and times as a person reads them.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];

const WHOLE = new Intl.NumberFormat();
const SHORT = new Intl.NumberFormat(undefined, { maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const EXACT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {number} value */
export function number(value) {
  return WHOLE.format(value);
}

/**
 * Returns such as "1 file" or "2,000 files".
 *
 * @param {number} value
 * @param {string} noun
 */
export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** @param {number | null | undefined} bytes */
export function size(bytes) {
  if (bytes === null || bytes === undefined) {
    return "";
  }
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), UNITS.length - 1);
  return `${SHORT.format(bytes / 1024 ** power)} ${UNITS[power]}`;
}

/**
 * Returns a local time. It is empty for one that is unknown, or that no calendar holds.
 *
 * @param {number | string | null | undefined} instant
 * @param {{ hasSeconds?: boolean }} style
 */
export function time(instant, { hasSeconds } = {}) {
  const date = new Date(instant ?? NaN);
  return Number.isNaN(date.getTime()) ? "" : (hasSeconds ? EXACT : TIME).format(date);
}
