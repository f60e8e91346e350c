// Labelled controls, forms and dialogs.

import { button } from "./buttons.js";
import { fill, h, newId } from "./dom.js";
import { failure } from "./widgets.js";

/** @import { Child } from "../types.js" */

/**
 * Returns an input for names, paths and tokens, which a browser should not correct or remember.
 *
 * @param {Record<string, unknown>} attributes
 */
export function input(attributes = {}) {
  const verbatim = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h("input", { type: "text", ...verbatim, ...attributes });
}

/**
 * @param {[value: string, label: string][]} options
 * @param {string} chosen
 */
export function select(options, chosen) {
  const drawn = options.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", {}, drawn);
}

/**
 * Returns a control with its label, and a hint that is read out with it.
 *
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Child} [hint]
 */
export function labelled(label, control, hint) {
  const help = h("small", { id: newId() }, hint);
  control.id = newId();
  control.setAttribute("aria-describedby", help.id);

  const caption = h("label", { for: control.id }, label);
  if (control.getAttribute("type") === "checkbox") {
    return h("div", { class: "field check" }, control, caption, help);
  }
  return h("div", { class: "field" }, caption, control, help);
}

/**
 * Returns the lines of a text that are not blank.
 *
 * @param {HTMLTextAreaElement} control
 */
export function linesOf(control) {
  const lines = control.value.split("\n").map((line) => line.trim());
  return lines.filter(Boolean);
}

/**
 * @typedef {object} FormParts
 * @property {Child} body
 * @property {string} verb The label of the button that submits it.
 * @property {() => unknown} submit
 * @property {"primary" | "danger"} [tone]
 * @property {Child} [otherActions]
 */

/**
 * Returns a form that runs `submit` once at a time. If that fails, the form shows why and keeps all
 * that was typed.
 *
 * @param {FormParts} parts
 */
export function form({ body, verb, submit, tone = "primary", otherActions }) {
  const problem = h("div");
  const confirm = h("button", { type: "submit", class: `button ${tone}` }, verb);

  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (confirm.ariaDisabled) {
      return;
    }
    // A button that is truly disabled would drop the keyboard's focus.
    confirm.ariaDisabled = "true";
    fill(problem);
    try {
      await submit();
    } catch (error) {
      fill(problem, failure(error));
    } finally {
      confirm.ariaDisabled = null;
    }
  };

  const actions = h("div", { class: "actions" }, confirm, otherActions);
  return h("form", { class: "form", onsubmit }, body, problem, actions);
}

/**
 * Shows a form in a dialog, which closes once the form has been submitted with success.
 *
 * @param {string} title
 * @param {FormParts} parts
 */
export function ask(title, parts) {
  const submit = async () => {
    await parts.submit();
    dialog.close();
  };
  const cancel = button("Cancel", () => dialog.close());
  // A stray Enter must not confirm what cannot be undone.
  cancel.autofocus = parts.tone === "danger";

  const heading = h("h2", { id: newId() }, title);
  const attributes = { "aria-labelledby": heading.id, onclose: () => dialog.remove() };
  const dialog = h("dialog", attributes, heading, form({ ...parts, submit, otherActions: cancel }));
  document.body.append(dialog);
  dialog.showModal();
}

/** Closes every dialog, since one belongs to the screen that opened it. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.close();
  }
}
