// The frame around the screens of somebody who is signed in. It draws the one that the address names.

import { accessScreen } from "./access/screen.js";
import { forgetDrafts, hasDrafts } from "./browse/editor.js";
import { browseScreen } from "./browse/screen.js";
import { forgetUploads, unsentUploads, uploadTray } from "./browse/uploads.js";
import { address, currentAddress, go } from "./lib/address.js";
import { abandonSession, currentSession, request, signOut } from "./lib/api.js";
import { button, toasts } from "./lib/buttons.js";
import { fill, h } from "./lib/dom.js";
import { SIGNED_OUT, hasCode, messageOf } from "./lib/errors.js";
import { ask, closeDialogs } from "./lib/forms.js";
import { icon } from "./lib/icons.js";
import { Socket } from "./lib/socket.js";
import { failure, header, loading } from "./lib/widgets.js";
import { providersScreen } from "./providers/screen.js";
import { recordsScreen } from "./records/screen.js";
import { describeSession } from "./sign-in.js";
import { usageScreen } from "./usage/screen.js";

/** @import { Child, Context, Scheme, Session } from "./types.js" */
/** @import { IconName } from "./lib/icons.js" */

/**
 * @typedef {object} Screen
 * @property {string} name
 * @property {string} title
 * @property {IconName} symbol
 * @property {(context: Context) => Promise<Child>} draw
 */

/** @type {Screen[]} */
const SCREENS = [
  { name: "browse", title: "Browse", symbol: "folder", draw: browseScreen },
  { name: "records", title: "Records", symbol: "records", draw: recordsScreen },
  { name: "providers", title: "Providers", symbol: "plug", draw: providersScreen },
  { name: "access", title: "Access", symbol: "key", draw: accessScreen },
  { name: "usage", title: "Usage", symbol: "chart", draw: usageScreen },
];

/** How often an idle page asks whether it is still signed in. */
const CHECK_MS = 5000;

export class Shell {
  #main = h("main", { class: "main" });
  #links = h("nav", { "aria-label": "Screens" });
  #banner = h("div", { class: "banner" });
  #socket = new Socket(() => this.#checkSession());
  #timer = setInterval(() => this.#checkSession(), CHECK_MS);
  #visit = new AbortController();
  #isEnded = false;
  #session;
  #onSignedOut;

  /**
   * @param {Session} session
   * @param {(reason?: unknown) => void} onSignedOut
   */
  constructor(session, onSignedOut) {
    this.#session = session;
    this.#onSignedOut = onSignedOut;

    const logo = h("img", { src: "assets/icon.svg", alt: "" });
    const brand = h("a", { class: "brand", href: address("browse") }, logo, "Alcove");
    const who = h("span", {}, h("small", {}, "Signed in as "), describeSession(session));
    const leave = button("Sign out", () => this.#askSignOut());
    const account = h("div", { class: "account" }, who, leave);
    const sidebar = h("header", { class: "sidebar" }, brand, this.#links, account);

    const column = h("div", { class: "column" }, this.#banner, this.#main, uploadTray);
    fill(document.body, h("div", { class: "shell" }, sidebar, column), toasts);
    this.navigate();
  }

  /** Draws the screen that the address names, and puts the focus at its start. */
  async navigate() {
    closeDialogs();
    fill(this.#main, loading());
    if (await this.#draw()) {
      const first = this.#main.querySelector("[autofocus]") ?? this.#main.querySelector("h1");
      if (first instanceof HTMLElement) {
        first.focus({ preventScroll: true });
      }
    }
  }

  end() {
    this.#isEnded = true;
    clearInterval(this.#timer);
    this.#visit.abort();
    this.#socket.end();
    fill(toasts);
  }

  /** Returns false if another screen was asked for meanwhile. */
  async #draw() {
    this.#visit.abort();
    this.#visit = new AbortController();
    const { signal } = this.#visit;
    const wanted = currentAddress();
    const screen = SCREENS.find(({ name }) => name === wanted.screen) ?? SCREENS[0];
    this.#drawLinks(screen);

    let content;
    try {
      content = await screen.draw(await this.#context(wanted.params, signal));
    } catch (error) {
      const retry = button("Try again", () => this.navigate());
      content = [header({ title: screen.title }), failure(error, retry)];
    }
    if (signal.aborted) {
      return false;
    }
    fill(this.#main, content);
    document.title = `${this.#main.querySelector("h1")?.textContent} · Alcove`;
    return true;
  }

  /**
   * @param {URLSearchParams} params
   * @param {AbortSignal} signal
   * @returns {Promise<Context>}
   */
  async #context(params, signal) {
    // Grants and providers change while a page is open, so each screen asks for the schemes anew.
    const [handshake, answer] = await Promise.all([this.#socket.handshake(), request("schemes")]);
    /** @type {Scheme[]} */
    const schemes = await answer.json();
    return {
      session: this.#session,
      socket: this.#socket,
      handshake,
      schemes: new Map(schemes.map((scheme) => [scheme.name, scheme])),
      params,
      signal,
      redraw: () => signal.aborted || this.#draw(),
      go: (screen, wanted) => signal.aborted || go(screen, wanted),
    };
  }

  /** @param {Screen} current */
  #drawLinks(current) {
    const links = SCREENS.map(({ name, title, symbol }) => {
      const state = { "aria-current": name === current.name && "page", "data-key": name };
      return h("a", { href: address(name), ...state }, icon(symbol), title);
    });
    fill(this.#links, links);
  }

  async #checkSession() {
    if (this.#isEnded) {
      return;
    }
    try {
      await currentSession();
      fill(this.#banner);
    } catch (error) {
      if (hasCode(error, SIGNED_OUT) && !this.#isEnded) {
        abandonSession();
        this.#onSignedOut(error);
      } else if (this.#banner.textContent !== messageOf(error)) {
        fill(this.#banner, failure(error));
      }
    }
  }

  #askSignOut() {
    const submit = () => this.#signOut();
    if (!hasDrafts() && unsentUploads() === 0) {
      return submit();
    }
    const body = h("p", {}, "Your unsaved text and your unfinished uploads will be lost.");
    ask("Sign out?", { body, verb: "Sign out", tone: "danger", submit });
  }

  async #signOut() {
    this.end();
    forgetDrafts();
    forgetUploads();
    // The next person at this browser should not be led to where this one was.
    history.replaceState(null, "", address("browse"));
    await signOut().then(() => this.#onSignedOut(), this.#onSignedOut);
  }
}
