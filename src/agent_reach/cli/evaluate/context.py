"""`reach eval context`: how often the answer survives the token budget."""

import json
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import click

from agent_reach.cli.terminal import json_option, output
from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput

_HANDLE = "q7Zx0Kf3Vb9LmT2cWy5RdA"  # costs what a real `more` handle does
_CONTENT_TYPES = {".json": "application/json", ".html": "text/html", ".md": "text/markdown", ".csv": "text/csv"}


@dataclass(frozen=True)
class Case:
    group: str
    kind: str
    id: str
    body: bytes
    content_type: str
    request: str
    answers: list[str]
    needs_all: bool  # or else any one of `answers` will do

    def survives_in(self, text: str) -> bool:
        found = (each in text or json.dumps(each, ensure_ascii=False)[1:-1] in text for each in self.answers)
        return all(found) if self.needs_all else any(found)


@dataclass(frozen=True)
class Trial:
    case: Case
    in_context: bool
    in_result: bool
    tokens: int
    raw_tokens: int
    cpu_ms: float


@click.command()
@click.argument("directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--budget",
    type=click.IntRange(limits.MIN_BUDGET_TOKENS, limits.MAX_BUDGET_TOKENS),
    default=600,
    show_default=True,
    help="The token budget of each case.",
)
@click.option("--misses", is_flag=True, help="List the cases whose answer was lost.")
@json_option
def context(directory: Path, budget: int, misses: bool) -> None:
    """Measure how often the answer survives the token budget.

    Runs every cases.jsonl under DIR with no output profile. A line is {id, result (a file), request, must_keep}, or
    {id, document, question, answers} beside documents.jsonl and paragraphs.jsonl.
    """
    cases = [case for path in sorted(directory.rglob("cases.jsonl")) for case in _cases(path, directory)]
    if not cases:
        raise click.ClickException(f"{directory} has no cases.jsonl with a case in it.")
    with click.progressbar(cases, label="Fitting", file=sys.stderr, hidden=not sys.stderr.isatty()) as progress:
        trials = [_tried(case, budget) for case in progress]
    groups: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[trial.case.group].append(trial)
    report = {name: _figures(group, budget) for name, group in groups.items()}
    output({"budget_tokens": budget, "sets": report}, *_table(report, budget, misses=misses))


def json_lines(path: Path) -> Iterator[dict[str, Any]]:
    from agent_reach.shared.parsing.json_lines import objects_in

    try:
        yield from (row for _, row in objects_in(path))
    except InvalidInput as error:
        raise click.ClickException(str(error)) from error


def _cases(path: Path, top: Path) -> Iterator[Case]:
    folder = path.parent
    group = folder.relative_to(top).as_posix() if folder != top else folder.resolve().name
    payload = cache(Path.read_bytes)

    @cache
    def documents() -> dict[str, bytes]:
        texts = {row["id"]: row["text"] for row in json_lines(folder / "paragraphs.jsonl")}
        rows = json_lines(folder / "documents.jsonl")
        return {row["id"]: "\n\n".join(texts[each] for each in row["paragraphs"]).encode() for row in rows}

    for number, row in enumerate(json_lines(path), 1):
        try:
            name, kind = str(row.get("id", number)), row.get("kind", "")
            if "document" in row:
                body = documents()[row["document"]]
                yield Case(group, kind, name, body, "text/plain", row["question"], row["answers"], needs_all=False)
            else:
                file = folder / row["result"]
                media = _CONTENT_TYPES.get(file.suffix, "text/plain")
                yield Case(group, kind, name, payload(file), media, row["request"], row["must_keep"], needs_all=True)
        except KeyError as error:
            raise click.ClickException(f"{path}, case {number}: {error} is missing.") from error
        except (AttributeError, TypeError) as error:
            raise click.ClickException(f"{path}, case {number}: this is not a case; see --help.") from error
        except OSError as error:
            raise click.ClickException(f"{path}, case {number}: {error.filename}: {error.strerror}.") from error


def _tried(case: Case, budget: int) -> Trial:
    from agent_reach.adapter.fit import fit
    from agent_reach.shared.text.tokens import count_tokens

    started = time.process_time()
    fitted = fit(
        case.body,
        content_type=case.content_type,
        capability="evaluation.case",
        request=case.request,
        budget_tokens=budget,
        more=_HANDLE,
    )
    cpu_ms = (time.process_time() - started) * 1000
    # The opening tag can quote the request's values and the extremes of what was dropped: that is not survival.
    in_context = case.survives_in(fitted.context.partition("\n")[2])
    in_result = case.survives_in(json.dumps(fitted.result, ensure_ascii=False))
    return Trial(case, in_context, in_result, count_tokens(fitted.context), fitted.raw_tokens, cpu_ms)


def percent(passes: list[bool]) -> float | None:
    return round(100 * sum(passes) / len(passes), 1) if passes else None


def _figures(trials: list[Trial], budget: int) -> dict[str, Any]:
    kinds = sorted({trial.case.kind for trial in trials} - {""})
    return {
        "cases": len(trials),
        "in_context": percent([trial.in_context for trial in trials]),
        "in_result": percent([trial.in_result for trial in trials]),
        "over_budget": sum(trial.tokens > budget for trial in trials),
        "median_tokens": round(statistics.median(trial.tokens for trial in trials)),
        "median_raw_tokens": round(statistics.median(trial.raw_tokens for trial in trials)),
        "median_cpu_ms": round(statistics.median(trial.cpu_ms for trial in trials), 1),
        "kinds": {kind: percent([each.in_context for each in trials if each.case.kind == kind]) for kind in kinds},
        "misses": [{"id": each.case.id, "request": each.case.request} for each in trials if not each.in_context],
    }


def _table(report: dict[str, dict[str, Any]], budget: int, *, misses: bool) -> Iterator[str]:
    headings = ("cases", "in context %", "in result %", "over budget", "tokens", "raw tokens", "CPU ms")
    width = max(map(len, report))
    yield f"Answers kept within {budget} tokens. Tokens and CPU are medians.\n"
    yield "  ".join([" " * width, *headings])
    for name, figures in report.items():
        cells = (str(figure).rjust(len(heading)) for heading, figure in zip(headings, figures.values(), strict=False))
        yield "  ".join([name.ljust(width), *cells])
        if figures["kinds"]:
            yield "  " + ", ".join(f"{kind} {kept}" for kind, kept in figures["kinds"].items())
        if misses:
            yield from (f"  lost {miss['id']}: {miss['request']}" for miss in figures["misses"])
