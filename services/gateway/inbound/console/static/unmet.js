import { get } from "./api.js";
import { h, href } from "./dom.js";
import { card, empty, heading, live, muted, pagedTable, taskLink, when } from "./parts.js";

const REFRESH_MS = 30_000;

function request({ capability, examples }) {
  const others = examples.filter((each, place) => (capability ? each.text !== capability : place > 0));
  const title = capability ? [h("strong.mono", {}, capability), muted(" by name")] : h("strong", {}, examples[0].text);
  return [title, others.map((each) => h("div.muted", {}, each.text, each.count > 1 && ` ×${each.count}`))];
}

export function unmet({ signal }) {
  const rows = pagedTable({
    "#Asked": (each) => h("strong", {}, each.count),
    Request: request,
    Latest: (each) => taskLink(each.last_task_id, when(each.last_at)),
    "#Routing": ({ capability, examples }) =>
      !capability && h("a.button", { href: href("try", null, { text: examples[0].text }) }, "See ranking"),
  });
  const none = empty("No unmet requests", "Requests that no capability fits will be grouped here.");
  const draw = ({ wishes }) => rows(wishes, none);
  const view = live(signal, { load: () => get("console/api/wishes"), draw, everyMs: REFRESH_MS });
  return [heading("Unmet requests", "What people ask for that nothing provides."), card(null, view.element)];
}
