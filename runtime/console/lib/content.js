// Reads and writes a resource's bytes over HTTP, which unlike the socket has no limit of size.

import { refusal, request, secret } from "./api.js";
import { h } from "./dom.js";
import { unreachable } from "./errors.js";

/** @import { Uri } from "./uri.js" */

/** The most of a resource that is fetched to be shown or edited. */
export const MAX_TEXT = 2 * 1024 * 1024;
export const MAX_IMAGE = 16 * 1024 * 1024;

const IMAGE_TYPE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/;

/** The start of one version of a resource. */
export class Content {
  /**
   * @param {Uint8Array<ArrayBuffer>} bytes
   * @param {string} type
   * @param {string | null} etag As HTTP spells it.
   * @param {boolean} isWhole
   */
  constructor(bytes, type, etag, isWhole) {
    this.bytes = bytes;
    this.type = type;
    this.etag = etag;
    this.isWhole = isWhole;
  }

  get isImage() {
    return IMAGE_TYPE.test(this.type);
  }

  /** Returns the text without its byte order mark, or `undefined` if it is not UTF-8 text. */
  text() {
    if (this.bytes.includes(0)) {
      return undefined;
    }
    try {
      // As a stream, it may end within a character.
      const decoder = new TextDecoder("utf-8", { fatal: true });
      return decoder.decode(this.bytes, { stream: !this.isWhole });
    } catch {
      return undefined;
    }
  }

  /**
   * Returns an address for an `img`. A `blob:` would have our origin, so an SVG that somebody opened
   * in a tab of its own would run as us. A `data:` has no origin.
   *
   * @returns {Promise<string>}
   */
  dataUrl() {
    return new Promise((resolve, reject) => {
      const reader = new FileReader();
      reader.onload = () => resolve(String(reader.result));
      reader.onerror = () => reject(reader.error);
      reader.readAsDataURL(new Blob([this.bytes], { type: this.type }));
    });
  }
}

/**
 * Reads a resource, as far as `MAX_IMAGE` of an image and `MAX_TEXT` of anything else.
 *
 * @param {Uri} uri
 * @param {AbortSignal} signal
 */
export async function read(uri, signal) {
  const response = await request(route(uri), { signal });
  const [type] = (response.headers.get("Content-Type") ?? "").split(";");
  const limit = IMAGE_TYPE.test(type) ? MAX_IMAGE : MAX_TEXT;

  const chunks = [];
  let length = 0;
  const reader = response.body?.getReader();
  while (reader && length <= limit) {
    const { value } = await reader.read();
    if (!value) {
      break;
    }
    chunks.push(value);
    length += value.length;
  }
  await reader?.cancel();

  const bytes = new Uint8Array(await new Blob(chunks).slice(0, limit).arrayBuffer());
  return new Content(bytes, type, response.headers.get("ETag"), length <= limit);
}

/** The condition that nothing has the name yet. */
export const IF_ABSENT = { "If-None-Match": "*" };

/**
 * Writes a resource, whole or not at all. It does not use `fetch`, which tells of no progress.
 *
 * @param {Uri} uri
 * @param {Blob} body
 * @param {Record<string, string>} condition HTTP's headers for one.
 * @param {{ signal?: AbortSignal, onProgress?: (bytes: number) => void }} options
 * @returns {Promise<void>}
 */
export function write(uri, body, condition, { signal, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const put = new XMLHttpRequest();
    put.open("PUT", `api/${route(uri)}`);
    put.setRequestHeader("Authorization", `Bearer ${secret()}`);
    for (const [name, value] of Object.entries(condition)) {
      put.setRequestHeader(name, value);
    }

    const abort = () => put.abort();
    signal?.addEventListener("abort", abort);
    put.upload.onprogress = (event) => onProgress?.(event.loaded);
    put.onloadend = () => {
      signal?.removeEventListener("abort", abort);
      if (put.status === 204) {
        resolve();
      } else {
        reject(put.status ? refusal(put.status, put.responseText) : unreachable());
      }
    };
    put.send(body);
  });
}

/**
 * Has the browser save a resource, which then goes straight to its disk.
 *
 * @param {Uri} uri
 */
export async function download(uri) {
  // The answer to a form that fails would replace the page, so the same read is tried here first.
  const trial = await request(route(uri));
  await trial.body?.cancel();

  const form = h(
    "form",
    { method: "post", action: "api/download", hidden: true },
    h("input", { type: "hidden", name: "secret", value: secret() }),
    h("input", { type: "hidden", name: "uri", value: uri }),
  );
  document.body.append(form);
  form.submit();
  form.remove();
}

/** @param {Uri} uri */
function route(uri) {
  return `content?${new URLSearchParams({ uri: String(uri) })}`;
}
