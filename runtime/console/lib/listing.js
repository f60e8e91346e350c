// A folder's entries, which a watch keeps up to date.
//
// The daemon gives its pages in no order. So the first is shown at once, the rest are read behind
// it, and the order is final only after the last.

import { NOT_FOUND, hasCode } from "./errors.js";
import { sleep } from "./time.js";
import { Uri } from "./uri.js";

/** @import { Change, Context, Entry, Metadata } from "../types.js" */

/** The most entries that the daemon gives in a page. */
const PAGE = 4096;

/** No more are read than this, so that a vast folder cannot use up the browser's memory. */
export const MAX_ENTRIES = 250_000;

/** Past this many changes, one listing is cheaper than a call for each. */
const MAX_SINGLE_CHANGES = 64;

/** How long the first listing waits for the watch. If that comes later, it lists again. */
const WATCH_WAIT_MS = 150;

/** The least rest between updates. A slow update rests for as long as it took. */
const REST_MS = 100;

export class Listing {
  /** @type {Map<string, Entry>} */
  entries = new Map();
  /** @type {"reading" | "whole" | "cut"} */
  state = "reading";
  isLive = false;
  /**
   * Why the latest update failed, if it did.
   * @type {unknown}
   */
  error;
  onChange = () => {};

  /** @type {Set<string>} */
  #staleNames = new Set();
  #isAllStale = false;
  #isUpdating = true;
  #context;

  /**
   * @param {Context} context
   * @param {Uri} uri
   */
  constructor(context, uri) {
    this.#context = context;
    this.uri = uri;
  }

  /**
   * Returns a listing that has its first entries, or fails as the listing does.
   *
   * @param {Context} context
   * @param {Uri} uri
   */
  static async open(context, uri) {
    const listing = new Listing(context, uri);
    await listing.#watch();
    const cursor = await listing.#readPage(listing.entries, undefined);
    if (!cursor) {
      listing.state = "whole";
    }
    listing.#update(() => listing.#readRest(listing.entries, cursor));
    return listing;
  }

  /** @param {string} name */
  uriOf(name) {
    const { scheme, names } = this.uri;
    const isRecord = this.#context.schemes.get(scheme)?.isRecords && names.length === 0;
    return isRecord ? Uri.ofRecord(scheme, name) : this.uri.child(name);
  }

  /**
   * Looks again at the entry that holds `uri`. The page calls this after its own changes too,
   * since not every scheme has a watch.
   *
   * @param {Uri} uri
   */
  refresh(uri) {
    if (!this.uri.contains(uri)) {
      return;
    }
    const name = uri.names[this.uri.names.length];
    if (name === undefined || this.#staleNames.size >= MAX_SINGLE_CHANGES) {
      this.#isAllStale = true;
    } else {
      this.#staleNames.add(name);
    }
    if (!this.#isUpdating) {
      this.#update(() => this.#readStale());
    }
  }

  async #watch() {
    const { socket, signal } = this.#context;
    /** @param {Change[]} changes */
    const onChanges = (changes) => {
      for (const change of changes) {
        this.refresh(Uri.parse(change.uri));
      }
    };

    let isLate = false;
    const watching = socket.watch(this.uri, signal, onChanges).then((isLive) => {
      this.isLive = isLive;
      if (isLive && isLate) {
        this.refresh(this.uri);
      }
    });
    await Promise.race([watching, sleep(WATCH_WAIT_MS)]);
    isLate = true;
  }

  /**
   * Runs `step`, and then deals with whatever went stale meanwhile. Only one update runs at a time,
   * so an old answer never replaces a newer one.
   *
   * @param {() => Promise<void>} step
   */
  async #update(step) {
    this.#isUpdating = true;
    const began = performance.now();
    try {
      await step();
      this.error = undefined;
    } catch (error) {
      this.error = error;
    }
    if (this.#context.signal.aborted) {
      return;
    }
    this.onChange();

    await sleep(Math.max(REST_MS, performance.now() - began));
    this.#isUpdating = false;
    if (this.#isAllStale || this.#staleNames.size > 0) {
      this.#update(() => this.#readStale());
    }
  }

  async #readStale() {
    const names = [...this.#staleNames];
    const isAllStale = this.#isAllStale || this.error !== undefined;
    this.#staleNames.clear();
    this.#isAllStale = false;

    if (!isAllStale) {
      const outcomes = await Promise.allSettled(names.map((name) => this.#readEntry(name)));
      // A scheme may list what it cannot resolve.
      if (outcomes.every((outcome) => outcome.status === "fulfilled")) {
        return;
      }
    }
    const entries = new Map();
    await this.#readRest(entries, await this.#readPage(entries, undefined));
    this.entries = entries;
  }

  /** @param {string} name */
  async #readEntry(name) {
    try {
      const params = { uri: this.uriOf(name), followSymlinks: false };
      /** @type {Metadata} */
      const { type, size, mtime } = await this.#context.socket.call("resourceResolve", params);
      // Only a listing tells both that it is a link and what it leads to.
      this.#isAllStale ||= type === "symlink";
      const modifiedMs = mtime ? Date.parse(mtime) : undefined;
      this.entries.set(name, { name, type, size, modifiedMs });
    } catch (error) {
      if (!hasCode(error, NOT_FOUND)) {
        throw error;
      }
      this.entries.delete(name);
    }
  }

  /**
   * @param {Map<string, Entry>} entries
   * @param {string | undefined} cursor
   */
  async #readRest(entries, cursor) {
    while (cursor && entries.size < MAX_ENTRIES && !this.#context.signal.aborted) {
      cursor = await this.#readPage(entries, cursor);
    }
    this.state = cursor ? "cut" : "whole";
  }

  /**
   * Adds a page to `entries`, and returns the cursor of the next.
   *
   * @param {Map<string, Entry>} entries
   * @param {string | undefined} cursor
   * @returns {Promise<string | undefined>}
   */
  async #readPage(entries, cursor) {
    const params = { uri: this.uri, _meta: { "alcove.page": { cursor, limit: PAGE } } };
    const page = await this.#context.socket.call("resourceList", params);
    for (const entry of page.entries) {
      entries.set(entry.name, entry);
    }
    return page._meta["alcove.next"] ?? undefined;
  }
}
