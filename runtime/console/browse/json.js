// Shows JSON indented and coloured. It works on the text, since parsing would round long numbers.

import { h } from "../lib/dom.js";

/** Deeper values are indented no further, or a short text could become a vast one. */
const MAX_INDENT = 32;

/** A string with any colon after it, an empty container, a bracket, a comma or a bare word. */
const TOKEN = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],]+/g;

/**
 * Returns nothing if `text` is not JSON.
 *
 * @param {string} text
 */
export function drawJson(text) {
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }

  const block = h("pre", { class: "panel text json" });
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;

  for (const [token, string, colon] of text.matchAll(TOKEN)) {
    if (colon) {
      block.append(h("span", { class: "key" }, string), ": ");
    } else if (token === "{" || token === "[") {
      depth += 1;
      block.append(token + newLine());
    } else if (token === "}" || token === "]") {
      depth -= 1;
      block.append(newLine() + token);
    } else if (token === ",") {
      block.append(token + newLine());
    } else {
      block.append(h("span", { class: string ? "string" : "literal" }, token));
    }
  }
  return block;
}
