"""What feedback on every other request does for the rest: python benchmarks/routing_feedback.py DATA/routing/toole"""

import asyncio
import sys
from collections import defaultdict
from pathlib import Path

from agent_reach.router.engine import Engine
from agent_reach.router.index.searcher import Searcher
from agent_reach.router.tuning.evaluation import attempt, report
from agent_reach.router.tuning.labelled import read_set
from agent_reach.shared.catalog.search_text import feedback_id_for
from agent_reach.shared.contracts.messages import FeedbackExample
from agent_reach.shared.models.embedding import load_embedder
from agent_reach.shared.settings.routing import EmbeddingSettings, RoutingSettings
from agent_reach.shared.text.rewriting import rewrite


async def main(folder, embedder=None):
    tools, queries = read_set(folder)
    engine = Engine(Searcher(embedder or await load_embedder(EmbeddingSettings())), RoutingSettings())
    valid, foreign = [each for each in queries if each.expect], [each for each in queries if not each.expect]

    async def measure(corrected, asked):
        feedback = defaultdict(list)
        for query in corrected:
            text = rewrite(query.text)
            feedback[query.expect[0]].append(
                FeedbackExample(id=feedback_id_for(text), text=text, principal="benchmark", at=0)
            )
        await engine.searcher.update([(tool, None) for tool in tools], [], feedback)
        return [await attempt(engine, query) for query in asked]

    results = defaultdict(list)
    for corrected, asked in (
        (valid[::2], valid[1::2]),
        (valid[1::2], valid[::2]),
    ):  # each half is feedback for the other
        wrong = [each.query for each in await measure([], corrected) if not each.right]
        for title, some in (("None", []), ("On the requests ranked wrongly", wrong), ("On every request", corrected)):
            results[title] += await measure(some, asked + foreign)
    print("| Feedback | Wrong tool first | Routed | Right, of those routed | Out of scope, routed |")
    print("|---" * 5 + "|")
    for title, trials in results.items():
        found = report(trials, len(tools))
        shares = (found.valid["route"], found.routed_right, found.out_of_scope["route"])
        print(f"| {title} | {100 - found.top_1.percent:.1f}% |", " | ".join(f"{each.percent}%" for each in shares), "|")


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
