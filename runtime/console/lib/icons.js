// Small line drawings, each one path on a grid of 20 by 20.

const PATHS = {
  folder: "M2.5 15.5v-11h5l2 2h8v9z",
  file: "M5 2.5h6.5L15 6v11.5H5zM11 2.5v4h4",
  records: "M3 3.5h14v13H3zM3 8h14M8 8v8.5",
  plug: "M7 2.5v4M13 2.5v4M4.5 6.5h11v2.5a5.5 5.5 0 0 1-11 0zM10 14.5v3",
  key: "M9 10a3.2 3.2 0 1 1-6.4 0 3.2 3.2 0 0 1 6.4 0zh8.5v3M14 10v2.5",
  chart: "M3 3v14h14M7 13.5v-4M11 13.5v-8M15 13.5v-6",
  search: "M13.5 8.5a5 5 0 1 1-10 0 5 5 0 0 1 10 0zM12.2 12.2 17 17",
  clock: "M17 10a7 7 0 1 1-14 0 7 7 0 0 1 14 0zM10 6v4l2.8 1.8",
  upload: "M10 13V3.5M6 7.5l4-4 4 4M3.5 13v3.5h13V13",
  download: "M10 3.5V13M6 9l4 4 4-4M3.5 13v3.5h13V13",
  pencil: "M3.5 16.5V13l9.5-9.5L16.5 7 7 16.5zM11 5.5 14.5 9",
  bin: "M3.5 5.5h13M8 5.5V3h4v2.5M5 5.5l.8 11.5h8.4L15 5.5",
  plus: "M10 4v12M4 10h12",
  cross: "M5 5l10 10M15 5 5 15",
  copy: "M7 7h10v10H7zM13 7V3H3v10h4",
};

const SVG = "http://www.w3.org/2000/svg";

/** @typedef {keyof typeof PATHS} IconName */

/**
 * Returns an icon that a screen reader skips, so whatever holds it needs words too.
 *
 * @param {IconName} name
 */
export function icon(name) {
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", PATHS[name]);

  const drawing = document.createElementNS(SVG, "svg");
  drawing.setAttribute("class", `icon icon-${name}`);
  drawing.setAttribute("viewBox", "0 0 20 20");
  drawing.setAttribute("aria-hidden", "true");
  drawing.append(path);
  return drawing;
}
