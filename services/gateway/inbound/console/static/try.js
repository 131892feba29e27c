import { parse, post } from "./api.js";
import { h, remember } from "./dom.js";
import { action, badge, card, empty, heading, outcomeFacts, ranking } from "./parts.js";

const DECISIONS = {
  route: "The first candidate would be chosen.",
  ambiguous: "The caller would be asked to choose.",
  no_route: "Nothing fits well enough.",
};

export function tryRequest({ query }) {
  const text = h("input", { value: query.get("text"), placeholder: "Where is order AB123456?" });
  const given = h("textarea.mono", { rows: 2, placeholder: '{"order_id": "AB123456"}', spellcheck: "false" });
  const first = empty("See how a request is routed", "Rank calls nothing. Run really calls the chosen capability.");
  const [ranked, ran] = [h("div", { role: "status" }, card(null, first)), h("div", { role: "status" })];

  function asked() {
    if (!text.value.trim()) throw new Error("Type a request first.");
    remember(query, "text", text.value);
    return text.value;
  }
  function givenArguments() {
    try {
      return given.value.trim() ? parse(given.value) : undefined;
    } catch (error) {
      throw new Error(`The arguments are not JSON: ${error.message}`);
    }
  }

  const rank = action("button.primary", "Rank", ranked, async () => {
    ran.replaceChildren();
    const { decision, candidates } = await post("v1/search", { text: asked(), limit: 8 });
    const verdict = h("p", {}, badge(decision), " ", DECISIONS[decision]);
    return card("Ranking", verdict, candidates.length > 0 && ranking(candidates));
  });
  const run = action("button", "Run", ran, async () => {
    const task = { text: asked(), arguments: givenArguments(), source: "console" };
    rank.click();
    return card("Outcome", outcomeFacts(await post("v1/tasks?wait_s=30", task)));
  });
  // Enter also confirms a word in a Chinese input method.
  text.addEventListener("keydown", (event) => event.key === "Enter" && !event.isComposing && rank.click());
  // A link may rank, but never run.
  if (text.value) rank.click();

  const fields = [h("label", {}, "Request", text), h("label", {}, "Arguments as JSON, if any", given)];
  const lead = "Ask as an agent would, in English or Chinese.";
  return [heading("Try a request", lead), card(null, h("div.form", {}, fields, h("div.row", {}, rank, run))), ran, ranked];
}
