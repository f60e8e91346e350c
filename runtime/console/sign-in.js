// What a browser sees before it is signed in.

import { signIn } from "./lib/api.js";
import { button } from "./lib/buttons.js";
import { fill, h } from "./lib/dom.js";
import { form, input, labelled } from "./lib/forms.js";

/** @import { Child, Session } from "./types.js" */

/** @param {...Child} children */
export function entrance(...children) {
  const title = h(
    "h1",
    { class: "brand" },
    h("img", { src: "assets/icon.svg", alt: "" }),
    "Alcove",
  );
  return h("main", { class: "entrance" }, h("div", { class: "panel stack" }, title, children));
}

/**
 * @param {Child} notices Why the last session or link ended, if there was one.
 * @param {() => void} onDone
 */
export function signInForm(notices, onDone) {
  const earlier = h("div", { class: "stack" }, notices);
  // It has no name, so that no form could ever put it in an address.
  const token = input({ type: "password", required: true });
  const submit = async () => {
    fill(earlier);
    await signIn({ token: token.value.trim() });
    onDone();
  };

  const hint = ["Or run ", h("code", {}, "alcovectl console"), ", and open the link it prints."];
  return entrance(earlier, form({ body: labelled("Token", token, hint), verb: "Sign in", submit }));
}

/**
 * Asks before a link is used that replaces a session, or that another site led to.
 *
 * @param {Session | undefined} session
 * @param {string} link
 * @param {() => void} onDone
 */
export function linkForm(session, link, onDone) {
  const body = h(
    "p",
    {},
    session && ["You are signed in as ", h("strong", {}, describeSession(session)), ". "],
    "This link signs you in as whoever made it, so use it only if that was you.",
  );
  const submit = () => signIn({ link }).then(onDone);
  const otherActions = button("Stay as I am", onDone);
  return entrance(form({ body, verb: "Use the link", submit, otherActions }));
}

/** @param {Session} session */
export function describeSession({ person, token }) {
  const name = person === "operator" ? "the operator" : person.replace(/^user:/, "");
  return token ? `${name} (${token.name})` : name;
}
