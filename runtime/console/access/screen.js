// Access: tokens, and for whoever may see them, people and teams.

import { address } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { header } from "../lib/widgets.js";
import { peopleTab } from "./people.js";
import { teamsTab } from "./teams.js";
import { tokensTab } from "./tokens.js";

/** @import { Context, Place } from "../types.js" */

const TABS = [
  { name: "tokens", title: "Tokens", draw: tokensTab },
  { name: "people", title: "People", draw: peopleTab, root: "user://" },
  { name: "teams", title: "Teams", draw: teamsTab, root: "team://" },
];

/** @param {Context} context */
export async function accessScreen(context) {
  /** @type {{ roots: Place[] }} */
  const { roots } = await context.socket.call("alcove/listRoots");
  const offered = TABS.filter(({ root }) => !root || roots.some(({ uri }) => uri === root));
  const current = TABS.find(({ name }) => name === context.params.get("tab")) ?? TABS[0];
  const { actions, content } = await current.draw(context);

  const links = offered.map(({ name, title }) => {
    const href = address("access", { tab: name });
    return h("a", { href, "aria-current": name === current.name && "page" }, title);
  });
  return [
    header({ title: "Access", actions }),
    links.length > 1 && h("nav", { class: "tabs", "aria-label": "Access" }, links),
    content,
  ];
}
