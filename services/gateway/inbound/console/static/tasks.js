import { get, taskPath } from "./api.js";
import { h } from "./dom.js";
import { badge, capabilityLink, card, choice, duration, empty, facts, heading, json, live } from "./parts.js";
import { matching, muted, noMatch, outcomeFacts, pagedTable, ranking, searchBox } from "./parts.js";
import { taskLink, when, words } from "./parts.js";

const STATUSES = ["ok", "empty", "needs_input", "no_route", "denied", "failed", "timed_out", "cancelled"];
const TASK_FIELDS = ["child", "parent", "replay_of", "of_task"];

export function tasks({ query, signal }) {
  const rows = pagedTable({
    Time: (task) => when(task.at),
    Task: (task) => taskLink(task.task_id, task.task_id.slice(0, 12)),
    Status: (task) => badge(task.status),
    Caller: (task) => (task.parent ? capabilityLink(task.parent) : h("span.name", {}, task.principal)),
    Capability: (task) => capabilityLink(task.capability),
    Summary: (task) => h("span.clip", { title: task.summary }, task.summary),
    "#Took": (task) => duration(task.elapsed_ms),
  });
  function draw({ tasks: all }) {
    const chosen = all.filter((task) => [null, task.status].includes(query.get("status")));
    const fields = (task) => [task.task_id, task.principal, task.parent, task.capability, task.code, task.summary];
    const id = query.get("q")?.trim();
    const older = id && empty("No recent task matches", "If that is an older task's id, open ", taskLink(id), ".");
    const none = all.length ? noMatch() : empty("No tasks yet", "Each task is listed here when it ends.");
    return rows(matching(chosen, query, fields), older || none);
  }
  const view = live(signal, { load: () => get("console/api/recent"), draw });
  const statuses = [["", "Any status"], ...STATUSES.map((status) => [status, words(status)])];
  const tools = [searchBox(query, "Search, or paste an id", view.redraw), choice(query, "status", "Status", statuses, view.redraw)];
  return [heading("Tasks", "The latest to end, newest first.", tools), card(null, view.element)];
}

function field(name, value) {
  if (value == null) return null;
  if (TASK_FIELDS.includes(name)) return taskLink(value);
  if (name === "capability") return capabilityLink(value);
  if (name === "status") return badge(value);
  if (typeof value !== "object") return String(value);
  if (!Object.keys(value).length) return null;
  const scored = Array.isArray(value) && value.every((each) => each?.name && typeof each.score === "number");
  return scored ? ranking(value) : json(value);
}

function step({ service, event, at, ...rest }, start) {
  const fields = Object.fromEntries(Object.entries(rest).map(([name, value]) => [words(name), field(name, value)]));
  const offset = h("time", {}, `+${duration(Math.max(0, at - start) * 1000)}`);
  return h("li", {}, offset, h("div", {}, h("strong", {}, words(event)), " ", muted(service), facts(fields)));
}

export function task({ id, signal }) {
  // The outcome first: once it is final, the trace that is read after it is whole.
  const load = async () => ({ outcome: await get(taskPath(id)), trace: await get(`${taskPath(id)}/trace`) });
  const draw = ({ outcome, trace: { steps, ...about } }) => [
    card("Outcome", outcomeFacts(outcome), facts({ "Failure class": about.failure_class })),
    card("Timeline", h("ol.timeline", {}, steps.map((each) => step(each, steps[0].at)))),
  ];
  const done = ({ outcome }) => !["pending", "needs_approval", "needs_answer"].includes(outcome.status);
  return [heading("Task", h("span.mono", {}, id)), live(signal, { load, draw, done }).element];
}
