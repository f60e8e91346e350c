// Makes, lists and revokes narrowed tokens.

import { button, copyable, toast } from "../lib/buttons.js";
import { fill, h } from "../lib/dom.js";
import { CallError, INVALID } from "../lib/errors.js";
import { time } from "../lib/format.js";
import { ask, input, labelled, linesOf, select } from "../lib/forms.js";
import { actionsColumn, badge, empty, section, table } from "../lib/widgets.js";

/** @import { Context, Token } from "../types.js" */

const HOUR_MS = 60 * 60 * 1000;
const DAY_MS = 24 * HOUR_MS;

/** @type {[milliseconds: string, label: string][]} */
const LIFETIMES = [
  [String(HOUR_MS), "1 hour"],
  [String(8 * HOUR_MS), "8 hours"],
  [String(7 * DAY_MS), "7 days"],
  [String(30 * DAY_MS), "30 days"],
  [String(365 * DAY_MS), "1 year"],
  ["", "As long as my own access"],
];

/** @param {Context} context */
export async function tokensTab(context) {
  const made = h("div");
  const list = h("div");

  const drawList = async () => {
    /** @type {{ tokens: Token[] }} */
    const { tokens } = await context.socket.call("alcove/listTokens");
    const columns = [
      { title: "Name" },
      { title: "Reaches" },
      { title: "Ends", class: "minor" },
      actionsColumn(),
    ];
    const rows = tokens.reverse().map((token) => row(context, token));
    const advice = "A token gives an agent or a script a part of your access, for a time.";
    fill(list, rows.length > 0 ? table(columns, rows) : empty("No tokens", advice));
  };
  await drawList();

  const create = () =>
    askToken(context, (token) => {
      fill(made, setUps(token));
      return drawList();
    });
  const actions = button("New token", create, { symbol: "plus", tone: "primary" });
  return { actions, content: [made, list] };
}

/**
 * @param {Context} context
 * @param {Token} token
 */
function row({ session, socket, redraw }, { id, name, maker, read, write, hide, expiresMs }) {
  const submit = async () => {
    await socket.call("alcove/revokeToken", { id });
    toast(`Revoked ${name}.`);
    redraw();
  };
  const body = h("p", {}, "Whatever uses it is cut off at once, and so is any token that it made.");
  const revoke = button("Revoke", () =>
    ask(`Revoke ${name}?`, { body, verb: "Revoke", tone: "danger", submit }),
  );
  revoke.ariaLabel = `Revoke ${name}`;

  /**
   * @param {string} verb
   * @param {string[]} targets
   */
  const lines = (verb, targets) =>
    targets.map((target) => h("div", {}, `${verb} `, h("code", {}, target)));
  const reach = [
    read.length + write.length === 0 && h("div", {}, "All that its maker does"),
    lines("Writes", write),
    lines("Reads", read),
    lines("Hides", hide),
  ];
  return [
    [name, id === session.token?.id && badge("This session"), h("small", {}, `by ${maker}`)],
    reach,
    time(expiresMs) || "With its maker's access",
    revoke,
  ];
}

/**
 * @param {Context} context
 * @param {(token: Token & { token: string }) => unknown} onMade
 */
function askToken({ socket }, onMade) {
  /** @param {string} placeholder */
  const lines = (placeholder) =>
    h("textarea", { class: "code", rows: 2, spellcheck: "false", placeholder });
  const name = input({ required: true, placeholder: "agent" });
  const write = lines("home:///notes");
  const read = lines("home://web/");
  const hide = lines("**/.env");
  const lifetime = select(LIFETIMES, String(8 * HOUR_MS));

  const submit = async () => {
    const roots = { write: linesOf(write), read: linesOf(read) };
    // To the daemon, a token with no root has all of its maker's. An empty form must not mean that.
    if (roots.write.length + roots.read.length === 0) {
      throw new CallError(INVALID, "Name at least one URI that it may read or change.");
    }
    const ttlMs = Number(lifetime.value) || undefined;
    const params = { name: name.value, ...roots, hide: linesOf(hide), ttlMs };
    await onMade(await socket.call("alcove/createToken", params));
  };
  const body = [
    labelled("Name", name, "The audit log calls it this."),
    labelled("May read and change", write, "One URI to a line, each with all that is below it."),
    labelled("May only read", read),
    labelled("Hide", hide, "One glob to a line. What matches is out of its reach."),
    labelled("Lasts", lifetime),
  ];
  ask("New token", { body, verb: "Create", submit });
}

/**
 * Returns a new token, and what each kind of client needs in order to use it.
 *
 * @param {Token & { token: string }} made
 */
function setUps({ name, token }) {
  // This is the daemon as the browser reaches it, which holds for a proxy too.
  const daemon = new URL("..", location.href).href;
  const headers = { Authorization: `Bearer ${token}` };
  const mcp = { mcpServers: { alcove: { type: "http", url: `${daemon}mcp`, headers } } };
  const remote = [`url=${daemon}dav/`, "vendor=owncloud", "user=me", `pass=${token}`];
  // Without the flag, rclone takes so long a password for one that is obscured already.
  const webdav = `rclone config create --obscure alcove webdav ${remote.map(quoted).join(" ")}`;
  const socket = quoted(daemon.replace(/^http/, "ws"));
  const mount = `mkdir -p ~/alcove && ALCOVE_TOKEN=${quoted(token)} alcovectl --url ${socket} mount ~/alcove`;

  const panel = h(
    "div",
    { class: "panel stack" },
    h("p", { role: "status" }, "Copy it now. The daemon keeps only its hash."),
    copyable("the token", token),
    h("h3", {}, "MCP"),
    copyable("the MCP set-up", JSON.stringify(mcp, null, 2)),
    h("h3", {}, "WebDAV"),
    copyable("the WebDAV set-up", webdav),
    h("h3", {}, "Mount"),
    copyable("the mount set-up", mount),
  );
  return section(`The token ${name}`, panel);
}

/**
 * Makes a word safe for a shell.
 *
 * @param {string} word
 */
function quoted(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
