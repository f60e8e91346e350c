// Lists teams, with their members and the folders of each.
//
// A member is two facts: the person's record names the team, and the team's names their folders.

import { address } from "../lib/address.js";
import { button, iconButton, toast } from "../lib/buttons.js";
import { h } from "../lib/dom.js";
import { CONFLICT, CallError, DENIED, INVALID, unless } from "../lib/errors.js";
import { ask, input, labelled, linesOf, select } from "../lib/forms.js";
import { Uri } from "../lib/uri.js";
import { actionsColumn, empty, section, table } from "../lib/widgets.js";
import { writeRecord } from "../records/record.js";
import { recordsIn, update } from "./directory.js";

/** @import { Context, Folders, Person, Team } from "../types.js" */

/** The path that stands for the whole of a team's folder. */
const ALL = ".";

/** @param {Context} context */
export async function teamsTab(context) {
  /** @type {[Team[], Person[] | undefined]} */
  const [teams, people = []] = await Promise.all([
    recordsIn(context, "team"),
    unless(recordsIn(context, "user"), DENIED),
  ]);
  const sections = teams.map((team) => teamSection(context, team, people));
  return {
    actions: button("New team", () => askNewTeam(context), { symbol: "plus", tone: "primary" }),
    content: teams.length > 0 ? sections : empty("No teams yet", "A team shares a folder."),
  };
}

/**
 * Whether a membership, which is `team`, `team:*` or `team:project`, is of this team.
 *
 * @param {string} membership
 * @param {Team} team
 */
function isOf(membership, team) {
  return membership.split(":")[0] === team.id;
}

/** @param {Team} team */
function foldersOf(team) {
  return new Map(Object.entries(team.folders ?? {}));
}

/**
 * @param {Context} context
 * @param {Team} team
 * @param {Person[]} people
 */
function teamSection(context, team, people) {
  const folders = foldersOf(team);
  const named = people.filter((person) => person.memberships?.some((one) => isOf(one, team)));
  const members = new Set([...named.map((person) => person.id), ...folders.keys()]);
  const others = people.map((person) => person.id).filter((id) => !members.has(id));

  const columns = [{ title: "Member" }, { title: "Writes" }, { title: "Reads" }, actionsColumn()];
  const rows = [...members].map((id) => {
    const { writes = [], reads = [] } = folders.get(id) ?? {};
    const change = () => askMember(context, team, [id], { writes, reads });
    const remove = () => askRemoveMember(context, team, id);
    const actions = [
      iconButton(`Folders of ${id} in ${team.id}`, "pencil", change),
      iconButton(`Remove ${id} from ${team.id}`, "bin", remove),
    ];
    return [id, inWords(writes), inWords(reads), actions];
  });

  const add = button("Add member", () => askMember(context, team, others, { writes: [ALL] }));
  add.disabled = others.length === 0;
  const record = h("a", { href: address("records", { scheme: "team", id: team.id }) }, "Settings");
  return section(
    team.title ? `${team.title} (${team.id})` : team.id,
    rows.length > 0 ? table(columns, rows) : empty("No members yet"),
    h("div", { class: "actions" }, add, record),
  );
}

/** @param {string[]} paths */
function inWords(paths) {
  return paths.map((path) => (path === ALL ? "All" : path)).join(", ") || "—";
}

/** @param {Context} context */
function askNewTeam(context) {
  const id = input({ required: true });
  const submit = async () => {
    await writeRecord(context, new Uri("team"), { id: id.value.trim() });
    context.redraw();
  };
  const body = labelled("Id", id, "Its folder will be home://ID/.");
  ask("New team", { body, verb: "Create", submit });
}

/**
 * @param {Context} context
 * @param {Team} team
 * @param {string[]} candidates
 * @param {Folders} initial
 */
function askMember(context, team, candidates, initial) {
  /** @type {[string, string][]} */
  const options = candidates.map((id) => [id, id]);
  const person = select(options, candidates[0]);
  const writes = h("textarea", { class: "code", rows: 2 }, initial.writes?.join("\n"));
  const reads = h("textarea", { class: "code", rows: 2 }, initial.reads?.join("\n"));

  const submit = async () => {
    const folders = { writes: linesOf(writes), reads: linesOf(reads) };
    if (folders.writes.length + folders.reads.length === 0) {
      throw new CallError(INVALID, "Name at least one folder.");
    }
    await saveMember(context, team, person.value, folders);
    context.redraw();
  };
  const body = [
    labelled("Person", person),
    labelled("Writes", writes, "One folder to a line, or a dot for all. Writing includes reading."),
    labelled("Reads", reads),
  ];
  ask(`A member of ${team.id}`, { body, verb: "Save", submit });
}

/**
 * Gives a person folders of a team, and makes them a member if they were none.
 *
 * @param {Context} context
 * @param {Team} team As the screen shows it.
 * @param {string} id
 * @param {Folders} folders
 */
async function saveMember(context, team, id, folders) {
  /** @param {Team} now */
  const withFolders = (now) => {
    // Otherwise this could give back what somebody else has just taken away.
    if (JSON.stringify(foldersOf(now).get(id)) !== JSON.stringify(foldersOf(team).get(id))) {
      throw new CallError(CONFLICT, `Not saved: ${id}'s folders have changed. Reload to see how.`);
    }
    return { folders: Object.fromEntries(foldersOf(now).set(id, folders)) };
  };

  let hasJoined = false;
  await update(context, Uri.ofRecord("user", id), (/** @type {Person} */ { memberships = [] }) => {
    hasJoined = !memberships.some((membership) => isOf(membership, team));
    return { memberships: hasJoined ? [...memberships, team.id] : memberships };
  });
  try {
    await update(context, Uri.ofRecord("team", team.id), withFolders);
  } catch (error) {
    if (hasJoined) {
      await endMembership(context, team, id);
    }
    throw error;
  }
}

/**
 * @param {Context} context
 * @param {Team} team
 * @param {string} id
 */
function endMembership(context, team, id) {
  return update(context, Uri.ofRecord("user", id), (/** @type {Person} */ now) => ({
    memberships: now.memberships?.filter((membership) => !isOf(membership, team)),
    primary: now.primary && isOf(now.primary, team) ? null : undefined,
  }));
}

/**
 * @param {Context} context
 * @param {Team} team
 * @param {string} id
 */
function askRemoveMember(context, team, id) {
  const submit = async () => {
    await update(context, Uri.ofRecord("team", team.id), (now) => {
      const folders = foldersOf(now);
      folders.delete(id);
      return { folders: Object.fromEntries(folders) };
    });
    await endMembership(context, team, id);
    toast(`Removed ${id} from ${team.id}.`);
    context.redraw();
  };
  const body = h("p", {}, "They lose the team's folder at once. What they wrote there stays.");
  ask(`Remove ${id} from ${team.id}?`, { body, verb: "Remove", tone: "danger", submit });
}
