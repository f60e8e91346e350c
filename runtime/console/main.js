// Starts the console, and decides whether the browser sees the sign-in or the screens.

import { forgetUploads, unsentUploads } from "./browse/uploads.js";
import { SECRET_KEY, abandonSession, currentSession, secret, signIn } from "./lib/api.js";
import { button } from "./lib/buttons.js";
import { fill } from "./lib/dom.js";
import { SIGNED_OUT, hasCode } from "./lib/errors.js";
import { count } from "./lib/format.js";
import { failure, note } from "./lib/widgets.js";
import { Shell } from "./shell.js";
import { entrance, linkForm, signInForm } from "./sign-in.js";

const LINK_PREFIX = "#link=";

/** @type {Shell | undefined} */
let shell;

async function start() {
  const link = takeLink();
  leave();
  try {
    const session = secret() ? await currentSession().catch(forgetIfEnded) : undefined;
    if (link && (session || document.body.hasAttribute("data-from-elsewhere"))) {
      // Any site can send a browser to a link of its own, and so to an account that it can read.
      fill(document.body, linkForm(session, link, start));
    } else if (link) {
      await signIn({ link }).then(start, showSignIn);
    } else if (session) {
      leave();
      shell = new Shell(session, (error) => showSignIn(error));
    } else {
      showSignIn();
    }
  } catch (error) {
    fill(document.body, entrance(failure(error, button("Try again", start))));
  }
}

/** Returns the secret of the link that led here, and takes it out of the address at once. */
function takeLink() {
  const { hash } = location;
  if (!hash.startsWith(LINK_PREFIX)) {
    return undefined;
  }
  history.replaceState(null, "", "#/browse");
  return hash.slice(LINK_PREFIX.length);
}

/** @param {unknown} error */
async function forgetIfEnded(error) {
  if (!hasCode(error, SIGNED_OUT)) {
    throw error;
  }
  await abandonSession();
  return undefined;
}

/** @param {unknown} [reason] */
function showSignIn(reason) {
  const unsent = unsentUploads();
  const loss = unsent > 0 && note(`This stopped ${count(unsent, "upload")}.`);
  leave();
  document.title = "Sign in · Alcove";
  fill(document.body, signInForm([reason !== undefined && failure(reason), loss], start));
  document.querySelector("input")?.focus();
}

/** Stops and hides all that was under way for whoever was signed in. */
function leave() {
  shell?.end();
  shell = undefined;
  forgetUploads();
  fill(document.body);
}

addEventListener("hashchange", () => {
  if (location.hash.startsWith(LINK_PREFIX)) {
    start();
  } else {
    shell?.navigate();
  }
});

// The tabs of a browser share one session, so each follows a sign-in or a sign-out in another.
addEventListener("storage", (event) => {
  if (event.key === SECRET_KEY || event.key === null) {
    start();
  }
});

// A browser would leave the console to show a file that is dropped where nothing takes it.
for (const name of /** @type {const} */ (["dragover", "drop"])) {
  addEventListener(name, (event) => {
    if (event.dataTransfer?.types.includes("Files")) {
      event.preventDefault();
    }
  });
}

start();
