// Providers: what serves each scheme, what it may reach, and what has gone wrong in it.

import { address } from "../lib/address.js";
import { button, copyable, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { CallError, NOT_FOUND } from "../lib/errors.js";
import { count, time } from "../lib/format.js";
import { ask, input, labelled } from "../lib/forms.js";
import { badge, bytesMeter, empty, header, note, section, table } from "../lib/widgets.js";

/** @import { Child, Context, Incident, Provider, Remedy, Scheme } from "../types.js" */

/** @param {Context} context */
export async function providersScreen(context) {
  const name = context.params.get("scheme");
  if (!name) {
    return overview(context);
  }
  const scheme = context.schemes.get(name);
  if (!scheme?.provider) {
    throw new CallError(NOT_FOUND, `No provider of ${name}: is open to you.`);
  }
  return details(context, scheme, scheme.provider);
}

/** @param {Context} context */
function overview({ schemes, redraw }) {
  const rows = [];
  for (const scheme of schemes.values()) {
    const { name, title, provider } = scheme;
    if (provider) {
      const link = h("a", { href: address("providers", { scheme: name }) }, `${name}:`);
      const concerns = h("span", { class: "badges" }, concernsOf(scheme, provider));
      rows.push([[link, h("small", {}, title)], concerns, memoryOf(name, provider)]);
    }
  }

  const hasMemory = rows.some((row) => row[2]);
  const columns = [
    { title: "Scheme" },
    { title: "State" },
    { title: hasMemory && "Memory", class: "minor" },
  ];
  const detail = "Each is a WebAssembly component, which reaches only what it was granted.";
  return [
    header({ title: "Providers", detail, actions: button("Refresh", redraw) }),
    rows.length > 0 ? table(columns, rows) : empty("No provider serves a scheme of yours"),
  ];
}

/**
 * @param {Scheme} scheme
 * @param {Provider} provider
 */
function concernsOf({ secret }, { permissions, traps = [], denials = [] }) {
  /** @param {Incident[]} incidents */
  const total = (incidents) => incidents.reduce((sum, incident) => sum + incident.count, 0);
  const concerns = [
    permissions.some((permission) => !permission.isGranted) && "Lacks a grant",
    secret && !secret.isSet && "Needs your secret",
    traps.length > 0 && count(total(traps), "trap"),
    denials.length > 0 && count(total(denials), "denial"),
  ];
  const badges = concerns.flatMap((concern) => (concern ? badge(concern, "bad") : []));
  return badges.length > 0 ? badges : badge("Loaded", "good");
}

/**
 * @param {string} name
 * @param {Provider} provider
 */
function memoryOf(name, { memory }) {
  return memory && bytesMeter(`Memory of ${name}:`, memory.used, memory.limit);
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 * @param {Provider} provider
 */
function details(context, scheme, provider) {
  const { name, title, description, operations } = scheme;
  const { digest, source, traps, denials } = provider;

  const words = operations.map((operation) => badge(operation));
  const facts = [
    fact("Operations", h("span", { class: "badges" }, words)),
    fact("Source", source && h("code", {}, source)),
    fact("SHA-256", h("code", {}, digest)),
    fact("Memory", memoryOf(name, provider)),
  ];
  return [
    header({
      title: `${name}:`,
      trail: [["Providers", address("providers")]],
      detail: [title, description].filter(Boolean).join(" · "),
      actions: button("Refresh", context.redraw),
    }),
    h("dl", { class: "panel facts" }, facts),
    secretSection(context, scheme),
    section("Permissions", permissionsTable(provider)),
    traps && section("Latest traps", incidentList(traps, "No traps")),
    denials && section("Latest denials", incidentList(denials, "No denials")),
    !traps && note("Only the operator and admins see its traps, its denials and its full grants."),
  ];
}

/**
 * @param {string} term
 * @param {Child} value
 */
function fact(term, value) {
  return value && [h("dt", {}, term), h("dd", {}, value)];
}

/** @param {Provider} provider */
function permissionsTable({ permissions }) {
  if (permissions.length === 0) {
    return empty("It asks for nothing, and is granted nothing");
  }
  const columns = [
    { title: "Permission", class: "wide" },
    { title: "Asked" },
    { title: "Granted" },
  ];
  const rows = permissions.map(({ name, isAsked, isGranted, remedy }) => [
    [h("code", {}, name), remedy && drawRemedy(remedy)],
    badge(isAsked ? "Yes" : "No"),
    isGranted ? badge("Yes", "good") : badge("No", "bad"),
  ]);
  return table(columns, rows);
}

/**
 * @param {Incident[]} incidents
 * @param {string} whenNone
 */
function incidentList(incidents, whenNone) {
  if (incidents.length === 0) {
    return empty(whenNone, "This counts from the daemon's start.");
  }
  const items = incidents.map(({ message, remedy, count: times, lastMs }) => {
    const when = h("small", {}, `${count(times, "time")}, last on ${time(lastMs)}`);
    return h("li", {}, h("span", {}, message), when, remedy && drawRemedy(remedy));
  });
  return h("ul", { class: "panel results" }, items);
}

/** @param {Remedy} remedy */
function drawRemedy({ table: heading, line }) {
  // The guest chose what to ask for, so this must not read as advice to grant it.
  const words = ["If you trust it with that, put this under ", h("code", {}, heading), ":"];
  return h("div", { class: "remedy" }, h("small", {}, words), copyable("the line", line));
}

/**
 * @param {Context} context
 * @param {Scheme} scheme
 */
function secretSection({ socket, redraw }, { name: scheme, secret }) {
  if (!secret) {
    return undefined;
  }
  const destination = `It goes only to ${secret.origins.join(", ")}. The provider never sees it.`;

  const set = () => {
    const typed = input({ type: "password", required: true });
    const submit = async () => {
      await socket.call("alcove/setSecret", { scheme, secret: typed.value.trim() });
      toast("Your secret is set.");
      redraw();
    };
    const body = labelled("Secret", typed, destination);
    ask(`Your secret for ${scheme}:`, { body, verb: "Save", submit });
  };
  const remove = async () => {
    await socket.call("alcove/removeSecret", { scheme });
    toast("Your secret is removed.");
    redraw();
  };

  const panel = h(
    "div",
    { class: "panel toolbar" },
    secret.isSet ? badge("Set", "good") : badge("Not set", "bad"),
    h("span", { class: "grow" }, destination),
    secret.isSet && button("Remove secret", remove),
    button("Set secret", set, { tone: "primary" }),
  );
  return section("Your secret", panel);
}
