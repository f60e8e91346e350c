// Makes elements. Every string that passes through here becomes text or an attribute's value, so no
// name, content or title can become markup.

/** @import { Child } from "../types.js" */

/**
 * Returns a new element. An attribute whose value is a function, such as `onclick`, is a listener.
 * One that is `false`, `null` or `undefined` is left out.
 *
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} attributes
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.replace(/^on/, ""), (event) => value(event));
    } else if (value === true) {
      element.setAttribute(name, "");
    } else if (value !== false && value !== null && value !== undefined) {
      element.setAttribute(name, String(value));
    }
  }
  append(element, children);
  return element;
}

/**
 * Replaces all that is in `parent`. If the focus was on an element with a `data-key`, it passes to
 * the new one with that key, so that a live update does not lose a keyboard's place.
 *
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement;
  const key = parent.contains(focused) ? focused?.getAttribute("data-key") : null;

  parent.replaceChildren();
  append(parent, children);

  const successor = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement) {
    successor.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {Child} child
 */
export function append(parent, child) {
  if (Array.isArray(child)) {
    for (const each of child) {
      append(parent, each);
    }
  } else if (child) {
    parent.append(child);
  }
}

let lastId = 0;

/** Returns an id that no other element has. None is made from a stranger's text. */
export function newId() {
  lastId += 1;
  return `id-${lastId}`;
}
