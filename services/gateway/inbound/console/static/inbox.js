// What waits for a person: calls to approve, and questions to answer.
//
// A card is only ever added, at the end, and keeps its size whatever becomes of it. So another call never slides under a
// pointer, or a finger, that is about to approve.

import { get, post, taskPath, unlessMissing } from "./api.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import {
  OPEN,
  badge,
  capabilityLink,
  card,
  empty,
  facts,
  failure,
  heading,
  json,
  spelt,
  taskLink,
  when,
} from "./parts.js";
import { questionForm } from "./task.js";

const NAMED_CHARS = 120;

/**
 * `list` gives what waits now, each with a `key`. Once one has left that list, `follow` fills in what became of it, until
 * it sets `isOver`.
 */
function inbox(signal, { list, follow, drawOne, none }) {
  const known = new Map();
  async function load() {
    const waiting = new Map((await list()).map((each) => [each.key, each]));
    for (const [key, each] of waiting) if (!known.has(key)) known.set(key, each);
    // A decision follows its own call. If we redrew that card first, its button would vanish with the focus.
    const hasLeft = (each) => !waiting.has(each.key) && !each.isOver && !each.isDeciding;
    await Promise.all([...known.values()].filter(hasLeft).map(follow));
    return [...known.values()].map((each) => ({ key: each.key, ending: each.ending }));
  }
  const one = (each) => h("section.card.waiting", { "data-key": each.key }, drawOne(each, view));
  const draw = () => (known.size ? [...known.values()].map(one) : card(null, none()));
  // The cards keep still by themselves, and one under the pointer must still show that it no longer waits.
  const view = live(signal, { load, draw, isSteady: true });
  function clear() {
    for (const each of known.values()) if (each.ending) known.delete(each.key);
    view.reload();
  }
  return { element: view.element, clear: h("button", { onclick: clear }, "Clear finished") };
}

/** The call in a line, numbers first: an amount is what tells two refunds apart. */
function named({ capability, arguments: given }) {
  const pairs = Object.entries(given ?? {}).map(([name, value]) => `${spelt(name).slice(1, -1)}: ${spelt(value)}`);
  const isNumber = (pair) => /: -?\d[^ ]*$/.test(pair);
  const text = pairs.sort((a, b) => isNumber(b) - isNumber(a) || a.length - b.length).join(", ");
  const shown = text.length > NAMED_CHARS ? `${text.slice(0, NAMED_CHARS)}…` : text;
  return shown ? `${capability} (${shown})` : capability;
}

function ending(call, { verdict, outcome }, me) {
  if (!verdict) return "No longer waiting, and no longer kept.";
  const who = verdict.by === me.name && (call.isOurs || me.auth) ? "You" : verdict.by;
  const what = verdict.by ? `${who} ${verdict.state} ${named(call)}.` : verdict.message;
  const said = who === "You" ? what : `No longer waiting. ${what}`;
  const ran = verdict.state === "approved" && outcome;
  const result = ran && (outcome.error?.message ?? (outcome.result == null ? outcome.summary : spelt(outcome.result)));
  return [h("div", {}, h("strong", {}, said)), h("div", {}, badge(outcome?.status ?? verdict.state), " ", result)];
}

export function approvals({ me, signal }) {
  const lead = "Calls that wait for a person. What runs is exactly what is shown.";
  if (!me.may.includes("approve")) {
    const refusal = empty("You may not approve calls", `${me.name} has no role that may "approve".`);
    return [heading("Approvals", lead), card(null, refusal)];
  }

  async function list() {
    const dated = (each) => ({ ...each, key: each.task_id, expiresAt: Date.now() / 1000 + each.expires_in_s });
    return (await get("v1/approvals")).approvals.map(dated);
  }

  async function follow(call) {
    const verdict = await get(`v1/approvals/${encodeURIComponent(call.key)}`).catch(unlessMissing);
    if (verdict?.state === "waiting") return;
    const maySee = verdict && (verdict.by === me.name || me.may.includes("operate"));
    const outcome = maySee ? await get(taskPath(call.key)).catch(unlessMissing) : null;
    call.ending = { verdict, outcome: outcome && { ...outcome, elapsed_ms: 0, expires_in_s: 0 } };
    call.isOver = !OPEN.includes(outcome?.status);
  }

  function drawOne(call, view) {
    async function decide(action) {
      if (call.isBusy) return;
      Object.assign(call, { isBusy: true, isDeciding: true, error: null });
      view.redraw();
      try {
        // A job that somebody has approved meanwhile would pass this decision on to whichever of its children waits.
        const only = new URLSearchParams({ held_task_id: call.key });
        await follow(call);
        call.isOurs = !call.ending && Boolean(await post(`${taskPath(call.key)}/${action}?${only}`));
      } catch (error) {
        call.error = error;
      }
      await follow(call).catch((error) => (call.error ??= error));
      Object.assign(call, { isBusy: !call.error, isDeciding: false });
      // The focus stays on this card, so that a second key press cannot decide on the next.
      const foot = view.element.querySelector(`[data-key="${CSS.escape(call.key)}"] .verdict`);
      if (call.ending && foot?.contains(document.activeElement)) foot.focus({ preventScroll: true });
      view.redraw();
    }
    const button = (selector, action, label, full) =>
      h(
        selector,
        { onclick: () => decide(action), "aria-disabled": call.isBusy && "true", "aria-label": full, title: full },
        label,
      );
    const [approve, reject] = [`Approve ${named(call)}`, `Reject ${named(call)}`];
    const buttons = h(
      "div.row",
      {},
      button("button.primary", "approve", approve, approve),
      button("button.danger", "reject", "Reject", reject),
    );
    const about = facts({
      "Asked by": call.principal,
      "For user": call.user,
      Task: taskLink(call.key),
      Expires: when(call.expiresAt),
      Arguments: json(call.arguments),
    });
    const foot = call.ending ? ending(call, call.ending, me) : [buttons, call.error && failure(call.error)];
    return [
      h("h2", {}, capabilityLink(call.capability)),
      about,
      h("div.verdict", { role: "status", tabindex: -1 }, foot),
    ];
  }

  const none = () => empty("Nothing waits for you", "A call to a capability with full access stops here first.");
  const { element, clear } = inbox(signal, { list, follow, drawOne, none });
  return [heading("Approvals", lead, clear), element];
}

export function questions({ signal }) {
  async function list() {
    const { tasks } = await get("v1/tasks?status=needs_answer&limit=500");
    // A job shows its child's question too. The oldest of them is the one that a person started.
    const keyed = tasks.map((each) => [`${each.waiting_on.task_id} ${each.waiting_on.question_id}`, each]);
    return [...new Map(keyed)].map(([key, each]) => ({ ...each, key })).reverse();
  }

  async function follow(asked) {
    const outcome = await get(taskPath(asked.task_id)).catch(unlessMissing);
    const { task_id, question_id } = outcome?.waiting_on ?? {};
    if (`${task_id} ${question_id}` === asked.key) return;
    const trace = await get(`${taskPath(asked.waiting_on.task_id)}/trace`).catch(unlessMissing);
    const by =
      asked.ending?.by ??
      trace?.steps.findLast((step) => step.event === "answered" && step.at > asked.at + asked.elapsed_ms / 1000)?.by;
    asked.ending = {
      by,
      status: outcome?.status,
      said: outcome?.error?.message ?? (outcome?.status === "ok" ? outcome.summary : ""),
    };
    asked.isOver = !OPEN.includes(outcome?.status);
  }

  function drawOne(asked, view) {
    const { by, status, said } = asked.ending ?? {};
    const over = [h("strong", {}, by ? `${by} answered. ` : "No longer waiting. "), status && badge(status), " ", said];
    const about = facts({
      "Started by": asked.principal,
      "For user": asked.user,
      Task: taskLink(asked.task_id),
      Expires: when(asked.waiting_on.expires_at),
    });
    const form = h(
      "fieldset",
      { disabled: Boolean(asked.ending) },
      questionForm(asked.task_id, asked.waiting_on, view.poll),
    );
    const foot = h("div.answered", { role: "status" }, asked.ending && over);
    return [h("h2", {}, capabilityLink(asked.waiting_on.capability)), about, h("div", {}, form), foot];
  }

  const none = () => empty("No question waits", "When a job asks a person something, it is listed here.");
  const { element, clear } = inbox(signal, { list, follow, drawOne, none });
  return [heading("Questions", "Jobs that wait for an answer.", clear), element];
}
