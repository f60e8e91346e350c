// Uploads, and the tray that shows them. They go on while the person moves to other screens.

import { button } from "../lib/buttons.js";
import { IF_ABSENT, write } from "../lib/content.js";
import { fill, h } from "../lib/dom.js";
import {
  CallError,
  DENIED,
  EXISTS,
  NOT_FOUND,
  hasCode,
  messageOf,
  nameTaken,
  unless,
} from "../lib/errors.js";
import { count, number, size } from "../lib/format.js";

/** @import { Context } from "../types.js" */
/** @import { Uri } from "../lib/uri.js" */

/** A browser opens six connections to a server, and the screens need some of them. */
const AT_ONCE = 3;

/** The tray names this many of the uploads that failed, and counts the rest. */
const MAX_SHOWN = 20;

/** @typedef {{ uri: Uri, error: unknown }} Failed An upload, or a part of a dropped folder. */

/** One file on its way. */
class Upload {
  bar = h("progress");
  /** @type {unknown} */
  error;
  mayReplace = false;

  /**
   * @param {Uploader} uploader
   * @param {Uri} uri
   * @param {File} file
   */
  constructor(uploader, uri, file) {
    this.uploader = uploader;
    this.uri = uri;
    this.file = file;
    this.bar.ariaLabel = uri.name;
    this.bar.max = Math.max(file.size, 1);
  }

  /** @param {AbortSignal} signal */
  async send(signal) {
    this.bar.value = 0;
    if (!this.mayReplace) {
      await this.uploader.refuseTaken(this.uri);
    }
    /** @param {number} bytes */
    const onProgress = (bytes) => (this.bar.value = bytes);
    await write(this.uri, this.file, this.mayReplace ? {} : IF_ABSENT, { signal, onProgress });
    this.uploader.onMade(this.uri);
  }
}

/** The uploads since the tray was last closed. */
class Batch {
  /** @type {Upload[]} */
  waiting = [];
  /** @type {Set<Upload>} */
  sending = new Set();
  /** @type {Set<Failed>} */
  failed = new Set();
  sent = 0;
  controller = new AbortController();

  get remaining() {
    return this.waiting.length + this.sending.size;
  }

  /** @param {Upload[]} uploads */
  add(uploads) {
    this.waiting = this.waiting.concat(uploads);
    this.#advance();
  }

  /** @param {Failed} failed */
  addFailed(failed) {
    this.failed.add(failed);
    this.#advance();
  }

  /** @param {Upload[]} uploads Those that failed. */
  retry(uploads) {
    for (const upload of uploads) {
      upload.mayReplace ||= hasCode(upload.error, EXISTS);
      this.failed.delete(upload);
    }
    this.add(uploads);
  }

  #advance() {
    if (this.controller.signal.aborted) {
      return;
    }
    for (const upload of this.waiting.splice(0, AT_ONCE - this.sending.size)) {
      this.#send(upload);
    }
    drawTray();
  }

  /** @param {Upload} upload */
  async #send(upload) {
    this.sending.add(upload);
    try {
      await upload.send(this.controller.signal);
      this.sent += 1;
    } catch (error) {
      upload.error = error;
      this.failed.add(upload);
    }
    this.sending.delete(upload);
    this.#advance();
  }
}

let batch = new Batch();

export const uploadTray = h("section", { class: "panel tray", "aria-label": "Uploads" });

/** Returns how many uploads have not arrived, whether they wait or have failed. */
export function unsentUploads() {
  return batch.remaining + batch.failed.size;
}

/** Cancels the uploads that are under way, and closes the tray. */
export function forgetUploads() {
  batch.controller.abort();
  batch = new Batch();
  fill(uploadTray);
}

addEventListener("beforeunload", (event) => {
  if (batch.remaining > 0) {
    event.preventDefault();
  }
});

function drawTray() {
  const { sending, sent, remaining } = batch;
  const failed = [...batch.failed];
  const uploads = failed.filter((one) => one instanceof Upload);
  const taken = uploads.filter((upload) => hasCode(upload.error, EXISTS));
  const total = sent + remaining + failed.length;

  const summary = h("strong", {}, `Uploaded ${number(sent)} of ${count(total, "file")}`);
  const actions = [
    taken.length > 1 && button(`Replace all ${number(taken.length)}`, () => batch.retry(taken)),
    button(remaining > 0 ? "Cancel" : "Close", forgetUploads),
  ];
  const rows = [
    [...sending].map(({ uri, file, bar }) => h("li", {}, `${uri.name} (${size(file.size)})`, bar)),
    failed.slice(0, MAX_SHOWN).map(failedRow),
    failed.length > MAX_SHOWN && h("li", {}, `${number(failed.length - MAX_SHOWN)} more failed.`),
  ];
  fill(uploadTray, h("div", { class: "toolbar" }, summary, actions), h("ul", {}, rows));
}

/** @param {Failed} failed */
function failedRow(failed) {
  const verb = hasCode(failed.error, EXISTS) ? "Replace" : "Try again";
  const cause = h("small", { class: "error" }, messageOf(failed.error));
  const retry = failed instanceof Upload && button(verb, () => batch.retry([failed]));
  return h("li", {}, h("span", {}, h("bdi", {}, failed.uri.name), cause), retry);
}

/** Takes files and folders into one folder. */
export class Uploader {
  #context;
  #folder;

  /**
   * @param {Context} context
   * @param {Uri} folder
   * @param {(uri: Uri) => void} onMade
   */
  constructor(context, folder, onMade) {
    this.#context = context;
    this.#folder = folder;
    this.onMade = onMade;
  }

  /** @param {File[]} files */
  addFiles(files) {
    if (files.length > 0) {
      batch.add(files.map((file) => new Upload(this, this.#folder.child(file.name), file)));
    }
  }

  /** @param {DataTransfer} dropped */
  async addDrop(dropped) {
    // The browser empties `dropped` at the first wait, so all is taken from it before that.
    const files = [];
    const folders = [];
    for (const item of dropped.items) {
      const entry = item.webkitGetAsEntry();
      const file = item.getAsFile();
      if (entry?.isDirectory) {
        folders.push(entry);
      } else if (file) {
        files.push(file);
      }
    }

    const into = batch;
    this.addFiles(files);
    for (const folder of folders) {
      await this.#addTree(into, this.#folder, folder);
    }
  }

  /**
   * @param {Batch} into
   * @param {Uri} parent
   * @param {FileSystemEntry} entry
   */
  async #addTree(into, parent, entry) {
    if (into.controller.signal.aborted) {
      return;
    }
    const uri = parent.child(entry.name);
    await this.#addEntry(into, uri, entry).catch((error) => into.addFailed({ uri, error }));
  }

  /**
   * @param {Batch} into
   * @param {Uri} uri
   * @param {FileSystemEntry} entry
   */
  async #addEntry(into, uri, entry) {
    if (entry.isFile) {
      const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
      const file = await new Promise((resolve, reject) => fileEntry.file(resolve, reject));
      into.add([new Upload(this, uri, file)]);
      return;
    }

    await this.#context.socket.call("resourceMkdir", { uri });
    this.onMade(uri);
    for await (const child of childrenOf(/** @type {FileSystemDirectoryEntry} */ (entry))) {
      await this.#addTree(into, uri, child);
    }
  }

  /**
   * Fails if something has the name already. The write has that condition too, but a browser sends
   * the whole of a file before it reads the refusal.
   *
   * @param {Uri} uri
   */
  async refuseTaken(uri) {
    const { socket, schemes } = this.#context;
    if (!schemes.get(uri.scheme)?.operations.includes("resolve")) {
      throw new CallError(EXISTS, "This scheme cannot tell whether the name is taken.");
    }
    if (await unless(socket.call("resourceResolve", { uri }), NOT_FOUND, DENIED)) {
      throw nameTaken();
    }
  }
}

/**
 * A browser gives a dropped folder's entries some at a time.
 *
 * @param {FileSystemDirectoryEntry} folder
 */
async function* childrenOf(folder) {
  const reader = folder.createReader();
  /** @type {FileSystemEntry[]} */
  let some;
  do {
    some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    yield* some;
  } while (some.length > 0);
}
