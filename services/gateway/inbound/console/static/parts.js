// The pieces that views share.

import { h, href, remember, show } from "./dom.js";

const PAGE_ROWS = 50;
const REFRESH_MS = 2000;
const TONES = {
  good: ["ok", "route", "healthy"],
  warn: ["empty", "needs_input", "needs_approval", "needs_answer", "no_route", "ambiguous", "no_match", "no_provider", "disabled"],
  bad: ["failed", "timed_out", "denied", "unavailable", "unhealthy", "circuit_open", "poison"],
};

export const words = (code) => String(code).replaceAll("_", " ");
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString("en")} ${number === 1 ? one : many}`;
export const duration = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(ms < 10_000 ? 2 : 0)} s`);
export const muted = (...text) => h("span.muted", {}, text);
export const taskLink = (id, label = id) => h("a.mono", { href: href("tasks", id) }, label);
export const capabilityLink = (name) => (name ? h("a.mono", { href: href("catalog", name) }, name) : muted("none"));
export const card = (title, ...body) => h("section.card", {}, title && h("h2", {}, title), body);
export const empty = (title, ...hint) => h("div.empty", {}, h("strong", {}, title), h("p", {}, hint));
export const failure = (error) => h("p.error", { role: "alert" }, error.message);
export const loading = () => h("div", {}, h("p.empty", {}, "Loading…"));

export function badge(state) {
  const tone = Object.keys(TONES).find((each) => TONES[each].includes(state));
  return h("span.badge", { "data-tone": tone }, words(state));
}

export function when(at) {
  const date = new Date(at * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return h("time", { title: date.toString() }, today ? date.toLocaleTimeString() : date.toLocaleString());
}

/** Characters that are invisible or reorder their neighbours are spelt out, so what is read is what is there. */
export function json(value) {
  const spelt = (found) => found.split("").map((unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2).replace(/\p{Cf}/gu, (each) => spelt(each).join("")));
}

export const heading = (title, lead, ...tools) =>
  h("header", {}, h("div", {}, h("h1", {}, title), h("p", {}, lead)), h("div.row", {}, tools));

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value != null && value !== "" && value !== false);
  return h("dl", {}, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** `columns` maps a title to the function that gives a row's cell. A title that starts with # is for numbers. */
export function table(rows, columns) {
  const cell = (tag, title, content) => h(title.startsWith("#") ? `${tag}.number` : tag, {}, content);
  const titles = Object.keys(columns);
  const head = h("tr", {}, titles.map((title) => cell("th", title, title.replace("#", ""))));
  const body = rows.map((row) => h("tr", {}, titles.map((title) => cell("td", title, columns[title](row)))));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** A table that draws one page of its rows, however many there are. */
export function pagedTable(columns) {
  const element = h("div");
  let page = 0;
  function draw(rows) {
    const last = Math.max(0, Math.ceil(rows.length / PAGE_ROWS) - 1);
    page = Math.max(0, Math.min(page, last));
    const turn = (label, by, off) => h("button", { disabled: off, onclick: () => ((page += by), draw(rows)) }, label);
    const place = muted(`Page ${page + 1} of ${last + 1} · ${count(rows.length, "row")}`);
    const pager = h("div.pager", {}, place, turn("Previous", -1, page === 0), turn("Next", 1, page === last));
    show(element, table(rows.slice(page * PAGE_ROWS, (page + 1) * PAGE_ROWS), columns), last > 0 && pager);
  }
  return (rows, nothing) => (rows.length ? draw(rows) : show(element, nothing), element);
}

const folded = (text) => text.normalize("NFKC").toLowerCase();

/** The rows whose `fields` hold every word in the search box. */
export function matching(rows, query, fields) {
  const wanted = folded(query.get("q") ?? "").split(/\s+/).filter(Boolean);
  if (!wanted.length) return rows;
  return rows.filter((row) => {
    const text = folded(fields(row).join(" "));
    return wanted.every((word) => text.includes(word));
  });
}

export const noMatch = () => empty("Nothing matches", "Try fewer words, or clear the filter.");

export function searchBox(query, label, changed) {
  const oninput = (event) => (remember(query, "q", event.target.value), changed());
  return h("input", { type: "search", placeholder: label, "aria-label": label, value: query.get("q"), oninput });
}

export function choice(query, name, label, options, changed) {
  const onchange = (event) => (remember(query, name, event.target.value), changed());
  const listed = options.map(([value, text]) => h("option", { value, selected: value === query.get(name) }, text));
  return h("select", { "aria-label": label, onchange }, listed);
}

/** A button that cannot be pressed again while it works, and shows in `output` what came of it. */
export function action(selector, label, output, work) {
  async function onclick() {
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true";
    show(output, muted("Working…"));
    show(output, await work().catch(failure));
    button.ariaDisabled = null;
  }
  const button = h(selector, { type: "button", onclick }, label);
  return button;
}

/**
 * Keeps `element` showing `draw(await load())` until the view is left or `done(data)`.
 * After an error the last good data stays, under the reason.
 */
export function live(signal, { load, draw, everyMs = REFRESH_MS, done = () => false }) {
  const [notice, body] = [h("div"), loading()];
  let data, seen, timer, round = 0;
  const redraw = () => {
    const drawn = data && draw(data);
    if (drawn && drawn !== body.firstChild) show(body, drawn);
  };
  async function reload() {
    clearTimeout(timer);
    const mine = ++round;
    try {
      const fresh = document.hidden && data ? data : await load();
      if (mine !== round || signal.aborted) return;
      show(notice);
      if (seen !== (seen = JSON.stringify((data = fresh)))) redraw();
      if (done(data)) return;
    } catch (error) {
      if (mine !== round) return;
      if (notice.textContent !== error.message) show(notice, failure(error));
      if (!data) show(body);
      if (error.status < 500) return;
    }
    if (!signal.aborted) timer = setTimeout(reload, everyMs);
  }
  signal.addEventListener("abort", () => clearTimeout(timer));
  reload();
  return { element: h("div", {}, notice, body), redraw, reload };
}

export function outcomeFacts(outcome) {
  return facts({
    Status: [badge(outcome.status), " ", outcome.error && muted(words(outcome.error.code))],
    Task: taskLink(outcome.task_id),
    Capability: outcome.capability && capabilityLink(outcome.capability),
    Summary: outcome.summary,
    Missing: outcome.missing.map((each) => each.name).join(", "),
    Took: duration(outcome.elapsed_ms),
    Tokens: outcome.raw_tokens > 0 && `${outcome.tokens} in the context, ${outcome.raw_tokens} in the raw result`,
    Result: outcome.result != null && json(outcome.result),
  });
}

export function ranking(candidates) {
  const score = (each) => [h("meter", { value: each.score, "aria-hidden": "true" }), " ", each.score.toFixed(2)];
  const about = (each) => [capabilityLink(each.name), h("div.muted", {}, each.summary ?? each.reason)];
  return table(candidates, { Candidate: about, "#Score": score });
}
