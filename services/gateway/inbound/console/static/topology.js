import { get } from "./api.js";
import { h, href, svg } from "./dom.js";
import { around, grouped, layout, total } from "./graph.js";
import { capabilityLink, card, choice, duration, empty, heading, live, matching, muted } from "./parts.js";
import { noMatch, pagedTable, searchBox, words } from "./parts.js";

const ROW_PX = 68; // a node and its gap in console.css
const WINDOWS = [["", "Last 5 minutes"], ["60", "Last minute"], ["900", "Last 15 minutes"]];
const TITLES = ["Callers", "Capabilities"];

const success = (sum) => `${Math.floor((100 * sum.good) / sum.count)}%`;
const latency = (sum) => duration(sum.ms / sum.count);
const tone = (sum) => (sum.good >= 0.95 * sum.count ? "good" : sum.good >= 0.5 * sum.count ? "warn" : "bad");

export function topology({ query, signal }) {
  const seconds = () => Number(query.get("last_s") ?? 300);
  function rate(sum) {
    const each = (60 * sum.count) / seconds();
    return `${each.toLocaleString("en", { maximumFractionDigits: each < 1 ? 2 : each < 10 ? 1 : 0 })}/min`;
  }

  function node(sum, depth) {
    const name = sum.folded ? `${sum.folded} others` : (sum.key ?? "No route");
    const link = sum.key ? href("", null, { ...Object.fromEntries(query), q: sum.key }) : null;
    const target = sum.key === null && depth === 1 ? href("unmet") : link;
    const numbers = muted(`${rate(sum)} · ${success(sum)} · ${latency(sum)}`);
    return h("a.node", { href: target, title: name, "data-tone": tone(sum) }, h("strong", {}, name), numbers);
  }

  function graph(flows) {
    const columns = layout(flows);
    const height = ROW_PX * Math.max(...columns.map((each) => each.nodes.length));
    const busiest = Math.max(...columns.flatMap((each) => each.edges ?? []).map((edge) => edge.count));
    const y = (depth, row) => height / 2 + ROW_PX * (row - (columns[depth].nodes.length - 1) / 2);
    function edge(sum, depth) {
      const [from, to] = sum.key.split(" ").map((row, side) => y(depth - 1 + side, Number(row)));
      const shape = { d: `M0 ${from}C50 ${from} 50 ${to} 100 ${to}`, "stroke-width": 1.5 + (7 * sum.count) / busiest };
      return svg("path", { ...shape, "data-tone": tone(sum) }, svg("title", {}, `${rate(sum)} · ${success(sum)}`));
    }
    const frame = { viewBox: `0 0 100 ${height}`, height, preserveAspectRatio: "none", "aria-hidden": "true" };
    const drawn = columns.map(({ nodes, edges }, depth) => [
      edges && svg("svg", frame, edges.map((each) => edge(each, depth))),
      h("div.column", {}, h("h2", {}, TITLES[depth] ?? "Delegations"), h("div", {}, nodes.map((n) => node(n, depth)))),
    ]);
    return columns.length > 1 && card(null, h("div.graph", {}, drawn));
  }

  function failures(sum) {
    const ends = grouped(sum.flows, (flow) => flow.status).filter((each) => !each.good);
    return muted(ends.map((each) => `${each.count} ${words(each.key)}`).join(", "));
  }

  const paths = pagedTable({
    From: ({ flows: [flow] }) => (flow.parent ? capabilityLink(flow.parent) : flow.principal),
    To: ({ flows: [flow] }) => capabilityLink(flow.capability),
    Failures: failures,
    "#Rate": rate,
    "#Success": success,
    "#Mean latency": latency,
  });

  function draw({ flows: all }) {
    if (!all.length) {
      const link = h("a", { href: href("try") }, "Try a request");
      return card(null, empty("No tasks in this window", link, ", and it will show here within seconds."));
    }
    const flows = around(all, matching(all, query, (flow) => [flow.principal, flow.capability]));
    if (!flows.length) return card(null, noMatch());
    const sum = total(flows);
    const used = new Set(flows.map((flow) => flow.capability).filter(Boolean)).size;
    const figures = {
      Tasks: sum.count.toLocaleString("en"),
      Rate: rate(sum),
      Success: success(sum),
      "Mean latency": latency(sum),
      "Capabilities used": used,
    };
    const tiles = Object.entries(figures).map(([name, value]) => card(null, muted(name), h("strong", {}, value)));
    const ways = grouped(flows, (each) => JSON.stringify([each.parent, each.parent ?? each.principal, each.capability]));
    return [h("div.tiles", {}, tiles), graph(flows), card(null, paths(ways))];
  }

  const view = live(signal, { load: () => get(`console/api/flows?last_s=${seconds()}`), draw });
  const tools = [
    searchBox(query, "Filter by name", view.redraw),
    choice(query, "last_s", "Window", WINDOWS, () => view.reload().then(view.redraw)),
  ];
  return [heading("Topology", "Who calls what, and how it goes. Updated live.", tools), view.element];
}
