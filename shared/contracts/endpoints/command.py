"""A command-line tool, and what every endpoint that starts a process has in common."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StringConstraints, field_validator

from agent_reach.shared.contracts.endpoints.base import BaseEndpoint, Plugin
from agent_reach.shared.contracts.evolution import Extensible

#: `{name}` is an argument, and `{{name}}` is that text with one pair of braces. Other braces mean nothing.
PLACEHOLDER = re.compile(r"\{(?P<literal>\{[^\W\d][\w-]*\})\}|\{(?P<name>[^\W\d][\w-]*)\}")
SECRET_REFERENCE = re.compile(r"\$\{secret:([^{}]+)\}")
_SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "fish"})

Meaning = Literal["ok", "empty", "invalid_argument", "failed", "temporary"]


def _has_no_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a program cannot be given a NUL character")
    return text


Word = Annotated[str, AfterValidator(_has_no_nul)]
Environment = dict[Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")], Word]


def process_host(program: str) -> str:
    """What a secret's `hosts` must hold before that program is given it."""
    return "process://" + (re.sub(r"[^a-z0-9_-]+", "-", PurePath(program).name.lower())[:63] or "-")


def fields_in(word: str) -> list[str]:
    return [found["name"] for found in PLACEHOLDER.finditer(word) if found["name"]]


class Switch(Extensible):
    flag: Word
    when: str = Field(description="The argument that must be true.")


class CommandEndpoint(BaseEndpoint):
    type: Literal["command"]
    argv: list[Word | list[Word] | Switch] = Field(
        min_length=1, description="The program and its words. An inner list is left out unless its arguments are given."
    )
    stdin: str | None = Field(default=None, description="The argument that is written to standard input.")
    env: Environment | None = Field(default=None, description="A value may hold ${secret:NAME}.")
    cwd: Word | None = Field(default=None, description="By default, the folder of the catalog file.")
    allow_dash: list[str] | None = Field(default=None, description="Arguments that may start a word with - + or @.")
    exit_codes: dict[int, Meaning] | None = None
    content_type: str = "text/plain"

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.command.connector:CommandConnector",
        server_fields={"env", "cwd"},
        order=6,
    )

    @property
    def starts_process(self) -> bool:
        return True

    def server_identity(self, origin: str) -> list[Any]:
        return [*super().server_identity(origin), self.argv[0]]

    @field_validator("argv", mode="before")
    @classmethod
    def _is_a_vector(cls, argv: object) -> object:
        if isinstance(argv, str):
            raise ValueError('no shell splits a command line, so give a list of words, as in [wc, -l, "{file}"]')
        for item in argv if isinstance(argv, list) else ():
            for word in item if isinstance(item, list) else [item]:
                if not isinstance(word, str | Switch) and not (isinstance(word, dict) and "flag" in word):
                    raise ValueError('put numbers, true, false and each "{argument}" in quotes')
        return argv

    @field_validator("argv")
    @classmethod
    def _arguments_stay_data(cls, argv: list[str | list[str] | Switch]) -> list[str | list[str] | Switch]:
        if not isinstance(argv[0], str) or not argv[0] or fields_in(argv[0]):
            raise ValueError("the first word is the program, and must be fixed")
        if any(isinstance(item, list) and not any(map(fields_in, item)) for item in argv):
            raise ValueError("an inner list is optional, so it needs an {argument} to depend on")
        words = list(_words(argv))
        in_shell = False
        for before, word in pairwise(words):
            in_shell |= PurePath(before).name in _SHELLS
            if SECRET_REFERENCE.search(word):
                raise ValueError('anyone on the machine can read a command\'s words, so put the secret in "env"')
            if fields_in(word) and word.startswith(("-{", "--{")):
                raise ValueError(f'"{word}" would let an argument choose the option')
            if fields_in(word) and in_shell and re.fullmatch("-[a-z]*c", before):
                raise ValueError(
                    'an argument in a shell\'s script would run as code; pass it after the script, as "$1"'
                )
        return argv


def _words(argv: list[str | list[str] | Switch]) -> Iterator[str]:
    for item in argv:
        yield from item if isinstance(item, list) else [item if isinstance(item, str) else item.flag]
