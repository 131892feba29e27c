"""The rows of CSV and TSV, whichever separator they use."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any

from agent_reach.shared.contracts import limits
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.parsing.documents import unfenced

Row = list[str]

SAMPLE_ROWS = 200
_SAMPLE_CHARS = 262_144
_SEPARATORS = "\t,;|"
_STATED_SEPARATOR = re.compile(r'"?sep=([^\r\n"])"?[,; ]*(?=[\r\n])', re.IGNORECASE)  # Excel's


class Delimited:
    def __init__(self, text: str) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), limits.DOCUMENT_BYTES))
        text = unfenced(text)
        stated = _STATED_SEPARATOR.match(text)
        self._text = text[stated.end() :] if stated else text
        self.states_separator = bool(stated)
        samples = {each: self._sample(each) for each in (stated[1] if stated else _SEPARATORS)}
        self.separator = max(samples, key=lambda each: regularity([row for row in samples[each] if len(row) > 1]))
        #: The first rows that hold something.
        self.sample = samples[self.separator]

    def rows(self) -> list[Row]:
        """Blank ones too. Raises `InvalidInput` for a quote left open, which would swallow the rows after it."""
        reader = _reader(self._text, self.separator, strict=True)
        rows, line = [], 1
        try:
            for row in reader:
                rows.append(_stripped(row))
                line = reader.line_num + 1
        except csv.Error as error:
            if self.separator == "\t":  # most programs write TSV without quoting, so a quote is part of its value
                return list(map(_stripped, _reader(self._text, "\t", quoting=csv.QUOTE_NONE)))
            cause = "a quoted value is not closed where its cell ends; write a quote inside one as two"
            raise InvalidInput(f"in line {line}, {cause}") from error
        return rows

    def _sample(self, separator: str) -> list[Row]:
        rows = map(_stripped, _reader(self._text[:_SAMPLE_CHARS], separator))
        return list(islice(filter(any, rows), SAMPLE_ROWS))


def usual_width(rows: list[Row]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def regularity(rows: list[Row]) -> tuple[int, int]:
    """How many rows have the usual width, and that width. A decimal comma splits records alike, but not the header."""
    width = usual_width(rows)
    return (sum(len(row) == width for row in rows) if width > 1 else 0), width


def _reader(text: str, separator: str, **options: Any) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, **options)


def _stripped(row: Row) -> Row:
    return [cell.strip() for cell in row]
