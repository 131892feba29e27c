import { get, post, taskPath } from "./api.js";
import { h, show } from "./dom.js";
import { action, capabilityLink, card, empty, facts, heading, json, live, muted } from "./parts.js";
import { outcomeFacts, taskLink, when } from "./parts.js";

function approval({ task_id: id, principal, capability, arguments: given, expires_in_s }) {
  const [output, buttons] = [h("div", { role: "status" }), h("div.row")];
  const verdict = (selector, label) =>
    action(selector, label, output, async () => {
      await post(`${taskPath(id)}/${label.toLowerCase()}`);
      close();
      return outcomeFacts(await get(`${taskPath(id)}?wait_s=30`));
    });
  const close = () => show(buttons, muted("No longer waiting."));
  buttons.append(verdict("button.primary", "Approve"), verdict("button.danger", "Reject"));
  const about = facts({
    "Asked by": principal,
    Task: taskLink(id),
    Expires: when(Date.now() / 1000 + expires_in_s),
    Arguments: given ? json(given) : "Too large to show.",
  });
  return { element: card(capabilityLink(capability), about, buttons, output), close };
}

export function approvals({ me, signal }) {
  const top = heading("Approvals", "Calls that wait for a person. What runs is exactly what is shown.");
  if (!me.may.includes("approve")) {
    return [top, card(null, empty("You may not approve calls", `${me.name} has no role that may "approve".`))];
  }
  // Cards are only added, at the end, so that another call never slides under a pointer that is about to approve.
  const [cards, list] = [new Map(), h("div")];
  function draw({ approvals: waiting }) {
    const ids = new Set(waiting.map((each) => each.task_id));
    for (const [id, shown] of cards) if (!ids.has(id)) shown.close();
    for (const each of waiting.filter(({ task_id }) => !cards.has(task_id))) {
      cards.set(each.task_id, approval(each));
      list.append(cards.get(each.task_id).element);
    }
    const none = empty("Nothing waits for you", "A call to a capability with full access stops here first.");
    return cards.size ? list : card(null, none);
  }
  return [top, live(signal, { load: () => get("v1/approvals"), draw }).element];
}
