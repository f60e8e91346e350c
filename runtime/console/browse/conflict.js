// What a person is shown when their save would replace a version that they have not seen.

import { button } from "../lib/buttons.js";
import { fill, h } from "../lib/dom.js";
import { failure } from "../lib/widgets.js";

/**
 * Shows the other version in `place`, which lies above the person's own.
 *
 * @param {HTMLElement} place
 * @param {string | undefined} theirs It is `undefined` if the resource was deleted.
 * @param {() => unknown} overwrite
 */
export function showConflict(place, theirs, overwrite) {
  if (theirs === undefined) {
    const again = button("Save it anew", overwrite);
    fill(place, failure("Not saved: this was deleted after you opened it.", again));
  } else {
    const message = "Not saved: this changed after you opened it. Both versions are below.";
    const names = { role: "group", "aria-label": "Their version", tabindex: 0 };
    fill(
      place,
      failure(message, button("Replace theirs with mine", overwrite, { tone: "danger" })),
      h("h2", {}, "Their version"),
      h("pre", { class: "panel text theirs", ...names }, theirs),
      h("h2", {}, "Your version"),
    );
  }
  place.scrollIntoView({ block: "nearest" });
}
