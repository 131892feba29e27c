import { get } from "./api.js";
import { h, href } from "./dom.js";
import { badge, capabilityLink, card, count, empty, facts, heading, json, live, matching, muted } from "./parts.js";
import { noMatch, pagedTable, searchBox, words } from "./parts.js";

const REFRESH_MS = 5000;

const load = () => get("v1/capabilities");

export function catalog({ query, signal }) {
  const rows = pagedTable({
    Name: (each) => capabilityLink(each.name),
    Summary: (each) => [each.summary, each.tags.map((tag) => h("span.tag", {}, tag))],
    Kind: (each) => muted(each.kind),
    Access: (each) => muted(words(each.access)),
    Health: (each) => badge(each.health),
  });
  const size = h("span", {}, "What the mesh can do");
  function draw({ capabilities }) {
    size.textContent = `${count(capabilities.length, "capability", "capabilities")} that you may call`;
    const fields = (each) => [each.name, each.summary, each.kind, words(each.access), words(each.health), each.tags];
    const first = empty("The catalog is empty", "Add to it with ", h("code", {}, "reach catalog apply FILE"), ".");
    return rows(matching(capabilities, query, fields), capabilities.length ? noMatch() : first);
  }
  const view = live(signal, { load, draw, everyMs: REFRESH_MS });
  return [heading("Catalog", size, searchBox(query, "Search the catalog", view.redraw)), card(null, view.element)];
}

export function capability({ id, signal }) {
  const about = (each, health) => ({
    Summary: each.summary,
    Description: each.description,
    Health: badge(health[id] ?? "unknown"),
    Access: words(each.access),
    Endpoint: each.endpoint.type,
    Version: each.version,
    Owner: each.owner,
    Tags: each.tags?.join(", "),
  });
  const draw = ([each, { health }]) => [card(null, facts(about(each, health))), card("Definition", json(each))];
  const both = () => Promise.all([get(`v1/capabilities/${encodeURIComponent(id)}`), get("console/api/health")]);
  const view = live(signal, { load: both, draw, done: () => true });
  const links = [["", "Traffic"], ["tasks", "Recent tasks"]].map(([to, label]) =>
    h("a.button", { href: href(to, null, { q: id }) }, label),
  );
  return [heading(id, "Capability", links), view.element];
}
