// Builds Markdown's elements from the steps into which the daemon has parsed it.

import { address } from "../lib/address.js";
import { request } from "../lib/api.js";
import { read } from "../lib/content.js";
import { h } from "../lib/dom.js";

/** @import { MarkdownStep } from "../types.js" */
/** @import { Uri } from "../lib/uri.js" */

/** A text may name any number of images, and only this many are fetched. The rest are links. */
const MAX_IMAGES = 16;

const OUTSIDE = /^(https?|mailto):/i;

/** It has a scheme or a host of its own, or is a place within the text. */
const NOT_A_PATH = /^([^/]*:|\/\/|#|$)/;

/**
 * @param {string} text
 * @param {Uri} uri The file, from which its relative links start.
 * @param {AbortSignal} signal
 */
export async function drawMarkdown(text, uri, signal) {
  const answer = await request("markdown", { method: "POST", body: text, signal });
  /** @type {MarkdownStep[]} */
  const steps = await answer.json();

  const article = h("article", { class: "panel prose" });
  /** @type {[link: HTMLElement, image: Uri][]} */
  const images = [];
  /** @type {HTMLElement} */
  let parent = article;

  for (const step of steps) {
    switch (step.step) {
      case "open":
        parent = parent.appendChild(h(step.tag));
        break;
      case "numbered":
        parent = parent.appendChild(h("ol", { start: step.start }));
        break;
      case "link":
      case "image": {
        const target = neighbour(uri, step.url);
        parent = parent.appendChild(link(step.url, target));
        if (step.step === "image" && target) {
          images.push([parent, target]);
        }
        break;
      }
      case "close":
        parent = parent.parentElement ?? article;
        break;
      case "leaf":
        parent.append(h(step.tag, {}, step.text));
        break;
      case "text":
        parent.append(step.text);
    }
  }

  showImages(images.slice(0, MAX_IMAGES), signal);
  return article;
}

/**
 * Returns the resource that a path leads to, which is in the same scheme and authority.
 *
 * @param {Uri} uri
 * @param {string} url
 */
function neighbour(uri, url) {
  const [path] = url.split(/[?#]/);
  return NOT_A_PATH.test(url) ? undefined : uri.parent.join(path);
}

/**
 * Any address but one of the web, of mail or of a neighbour stays text, as `javascript:` does.
 *
 * @param {string} url
 * @param {Uri | undefined} target
 */
function link(url, target) {
  if (target) {
    return h("a", { href: address("browse", { uri: target }) });
  }
  if (OUTSIDE.test(url)) {
    return h("a", { href: url, target: "_blank", rel: "noopener noreferrer" });
  }
  return h("span");
}

/**
 * Puts each image in place of its link. One that cannot be read stays a link.
 *
 * @param {[link: HTMLElement, image: Uri][]} images
 * @param {AbortSignal} signal
 */
async function showImages(images, signal) {
  for (const [standIn, uri] of images) {
    const content = await read(uri, signal).catch(() => undefined);
    if (content?.isImage && content.isWhole) {
      standIn.replaceWith(h("img", { src: await content.dataUrl(), alt: standIn.textContent }));
    }
  }
}
