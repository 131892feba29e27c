import { get, post, taskPath } from "./api.js";
import { h, href } from "./dom.js";
import { action, badge, card, empty, facts, heading, json, live, noMatch, outcomeFacts } from "./parts.js";
import { searchBox, table, taskLink, when } from "./parts.js";

const TYPING_MS = 300;
const letterPath = (id) => `v1/dead-letters/${encodeURIComponent(id)}`;

function replayButton(id, output, describe) {
  return action("button", "Replay", output, async () => {
    const { task_id } = await post(`${letterPath(id)}/replay?wait=false`);
    return describe(await get(`${taskPath(task_id)}?wait_s=30`));
  });
}

function replayCell(letter) {
  const output = h("div", { role: "status" });
  return [replayButton(letter.id, output, (outcome) => taskLink(outcome.task_id, badge(outcome.status))), output];
}

export function letters({ query, signal }) {
  function load() {
    const filters = Object.entries({ text: query.get("q"), before: query.get("before") }).filter(([, value]) => value);
    return get(`v1/dead-letters?${new URLSearchParams(filters)}`);
  }
  function draw({ letters: found, next_before: before }) {
    const none = empty("No dead letters", "A task with no route, or a record that cannot be served, lands here.");
    if (!found.length) return query.size ? noMatch() : none;
    const older = h("a.button", { href: href("letters", null, { ...Object.fromEntries(query), before }) }, "Older");
    const listed = table(found, {
      Letter: (each) => h("a.mono", { href: href("letters", each.id) }, `#${each.id}`),
      Time: (each) => when(each.at),
      Reason: (each) => badge(each.reason),
      Request: (each) => [each.text ?? each.capability, h("div.muted", {}, each.message)],
      "#Action": replayCell,
    });
    return [listed, before !== null && h("div.pager", {}, older)];
  }
  // Not refreshed by itself: a row must not move from under a pointer that is about to replay it.
  const view = live(signal, { load, draw, done: () => true });
  let typing;
  function search() {
    clearTimeout(typing);
    typing = setTimeout(view.reload, TYPING_MS);
  }
  const tools = [searchBox(query, "Search letters", search), h("button", { onclick: view.reload }, "Refresh")];
  return [heading("Dead letters", "Replaying twice never repeats a call.", tools), card(null, view.element)];
}

export function letter({ id, signal }) {
  const draw = ({ at, reason, message, task_id, ...rest }) => [
    card(null, facts({ Reason: badge(reason), Message: message, Time: when(at), Task: task_id && taskLink(task_id) })),
    card("Contents", json(rest)),
  ];
  const output = h("div", { role: "status" });
  const replay = replayButton(id, output, (outcome) => card("Replay", outcomeFacts(outcome)));
  const view = live(signal, { load: () => get(letterPath(id)), draw, done: () => true });
  return [heading(`Dead letter ${id}`, "As it was received.", replay), output, view.element];
}
