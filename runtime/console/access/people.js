// Lists, adds and removes people, and gives them roles.

import { address } from "../lib/address.js";
import { button, copyable, iconButton, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { CallError, DENIED, INVALID, unless } from "../lib/errors.js";
import { ask, input, labelled } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { actionsColumn, badge, empty, table } from "../lib/widgets.js";
import { writeRecord } from "../records/record.js";
import { idsIn, recordsIn, update } from "./directory.js";

/** @import { Context, Person } from "../types.js" */

/** The users file need not define these, so `role:` may not list them. */
const BUILT_IN_ROLES = ["admin", "member", "guest"];

/** @param {Context} context */
export async function peopleTab(context) {
  /** @type {[Person[], string[] | undefined]} */
  const [people, defined] = await Promise.all([
    recordsIn(context, "user"),
    unless(idsIn(context, "role"), DENIED),
  ]);
  const inUse = people.flatMap((person) => person.roles ?? []);
  const roles = [...new Set([...(defined ?? []), ...inUse, ...BUILT_IN_ROLES])];

  const columns = [
    { title: "Person" },
    { title: "Roles" },
    { title: "Teams", class: "minor" },
    actionsColumn(),
  ];
  const rows = people.map((person) => row(context, person, roles));
  const add = () => askNewPerson(context, roles);
  const signingIn = h(
    "div",
    { class: "remedy" },
    h("small", {}, "A person's own token is made only on the daemon's machine, with:"),
    copyable("the command", "alcove user token ID"),
  );
  return {
    actions: button("Add person", add, { symbol: "plus", tone: "primary" }),
    content: [rows.length > 0 ? table(columns, rows) : empty("Nobody is here yet"), signingIn],
  };
}

/**
 * @param {Context} context
 * @param {Person} person
 * @param {string[]} roles
 */
function row(context, person, roles) {
  const { id, roles: held = [], memberships = [] } = person;
  const uri = Uri.ofRecord("user", id);

  const changeRoles = () => {
    const ticks = roleTicks(roles, held);
    const submit = async () => {
      await update(context, uri, (now) => ({ roles: ticks.applyTo(now.roles ?? []) }));
      context.redraw();
    };
    ask(`Roles of ${id}`, { body: ticks.element, verb: "Save", submit });
  };
  const remove = () => {
    const submit = async () => {
      await context.socket.call("resourceDelete", { uri });
      toast(`Removed ${id}.`);
      context.redraw();
    };
    const body = h("p", {}, "Their token ends, with all that they made. Their files stay.");
    ask(`Remove ${id}?`, { body, verb: "Remove", tone: "danger", submit });
  };

  /** @param {string[]} words */
  const badges = (words) =>
    h(
      "span",
      { class: "badges" },
      words.map((word) => badge(word)),
    );
  return [
    h("a", { href: address("records", { scheme: "user", id }) }, id),
    badges(held),
    badges(memberships),
    [
      iconButton(`Roles of ${id}`, "pencil", changeRoles),
      iconButton(`Remove ${id}`, "bin", remove),
    ],
  ];
}

/**
 * @param {Context} context
 * @param {string[]} roles
 */
function askNewPerson(context, roles) {
  const id = input({ required: true });
  const ticks = roleTicks(roles, []);
  const submit = async () => {
    const person = { id: id.value.trim(), roles: ticks.applyTo([]) };
    if (person.roles.length === 0) {
      throw new CallError(INVALID, "Tick at least one role. With none, they could open nothing.");
    }
    await writeRecord(context, new Uri("user"), person);
    context.redraw();
  };
  ask("Add a person", { body: [labelled("Id", id), ticks.element], verb: "Add", submit });
}

/**
 * Returns a tick for each role, and the way to apply what was ticked or cleared to a list of roles.
 * Only those changes are applied, so a role that somebody else took away meanwhile stays away.
 *
 * @param {string[]} roles
 * @param {string[]} held
 */
function roleTicks(roles, held) {
  const ticks = roles.map((value) =>
    h("input", { type: "checkbox", value, checked: held.includes(value) }),
  );
  const fields = ticks.map((tick) => labelled(tick.value, tick));

  /** @param {string[]} current */
  const applyTo = (current) => {
    const result = new Set(current);
    for (const tick of ticks.filter(({ checked, defaultChecked }) => checked !== defaultChecked)) {
      if (tick.checked) {
        result.add(tick.value);
      } else {
        result.delete(tick.value);
      }
    }
    return [...result];
  };
  return { element: h("fieldset", {}, h("legend", {}, "Roles"), fields), applyTo };
}
