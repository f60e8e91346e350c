// Searches below a folder, by content or by name. The daemon does the reading.

import { address, remember } from "../lib/address.js";
import { append, fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { form, input, labelled, select } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { empty, failure, header, loading, note } from "../lib/widgets.js";
import { trailThrough } from "./resource.js";

/** @import { Context, SearchBatch, SearchResult } from "../types.js" */

const MAX_RESULTS = 500;
const MAX_LINE = 300;

/** The most files that are named as unreadable. */
const MAX_PROBLEMS = 5;

/**
 * @param {Context} context
 * @param {Uri} uri
 */
export function searchView(context, uri) {
  const { params } = context;
  const text = input({ type: "search", required: true, autofocus: true, value: params.get("for") });
  /** @type {[string, string][]} */
  const kinds = [
    ["contents", "Contents"],
    ["names", "Names"],
  ];
  const kind = select(kinds, params.get("in") ?? "contents");
  const matchCase = h("input", { type: "checkbox", checked: params.has("case") });
  const isRegex = h("input", { type: "checkbox", checked: params.has("regex") });

  const submit = () => {
    const flags = { case: matchCase.checked && 1, regex: isRegex.checked && 1 };
    remember({ for: text.value, in: kind.value, ...flags });
    context.redraw();
  };
  const body = [
    labelled("Search for", text),
    labelled("In", kind),
    labelled("Match case", matchCase),
    labelled("Regular expression", isRegex),
  ];
  const query = form({ body, verb: "Search", submit });
  query.classList.add("inline");
  text.dataset.key = "search";

  const outcome = h("div", { class: "stack" });
  if (params.has("for")) {
    search(context, uri, outcome).catch((error) => fill(outcome, failure(error)));
  }
  return [header({ title: `Search ${uri.name}`, trail: trailThrough(uri) }), query, outcome];
}

/**
 * Runs the search that the address holds, and shows its results as they come.
 *
 * @param {Context} context
 * @param {Uri} uri
 * @param {HTMLElement} outcome
 */
async function search({ socket, params, signal }, uri, outcome) {
  const isOfNames = params.get("in") === "names";
  const status = h("div", { class: "stack" }, loading());
  const list = h("ol", { class: "panel results", "aria-label": "Results" });
  fill(outcome, status, list);

  /** @type {SearchBatch} */
  let batch = await socket.call("alcove/createSearch", {
    text: params.get("for"),
    matchCase: params.has("case"),
    isRegex: params.has("regex"),
    maxResults: MAX_RESULTS,
    maxLineLength: isOfNames ? undefined : MAX_LINE,
    targets: [{ kind: isOfNames ? "fileNames" : "fileText", roots: [uri] }],
  });

  const problems = [];
  for (;;) {
    const items = batch.results.map((result) => drawResult(uri, result));
    append(list, items);
    problems.push(...batch.problems);
    if (batch.end) {
      break;
    }
    if (signal.aborted) {
      await socket.call("alcove/cancelSearch", { search: batch.search });
      return;
    }
    batch = await socket.call("alcove/readSearch", { search: batch.search });
  }

  const found = list.children.length;
  const named = problems.slice(0, MAX_PROBLEMS);
  fill(
    status,
    found > 0 && h("p", { class: "muted", role: "status" }, count(found, "result")),
    found === 0 && empty("Nothing was found", "Binary files, and what git ignores, are skipped."),
    batch.end.status === "limitReached" && note(`It stopped early: ${batch.end.reason}.`),
    named.map(({ resource, message }) => note(`${Uri.parse(resource).label}: ${message}`)),
    problems.length > named.length && note(`${number(problems.length)} could not be searched.`),
  );
}

/**
 * @param {Uri} top
 * @param {SearchResult} result
 */
function drawResult(top, { resource, text = "", range, isCut }) {
  const uri = Uri.parse(resource);
  const path = uri.pathFrom(top);
  if (!range) {
    return h("li", {}, h("a", { href: address("browse", { uri }) }, path));
  }

  const line = range.start.line + 1;
  const href = address("browse", { uri, view: "source", line });
  const start = range.start.character;
  const end = range.end.character;
  // The range counts from the start of the whole line, which a text that was cut may lack.
  const marked = [text.slice(0, start), h("mark", {}, text.slice(start, end)), text.slice(end)];
  return h("li", {}, h("a", { href }, `${path}:${line}`), h("code", {}, isCut ? text : marked));
}
