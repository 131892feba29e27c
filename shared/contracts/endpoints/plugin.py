"""What a type of endpoint declares about itself. Code is named as "module:name", and imported where it runs."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Importer:
    """A type of source: a description from which the registry makes capabilities."""

    source_type: str
    load: str  # a function of the `Source` and its description's text, which returns `Imported`
    help: str  # of `reach import SOURCE_TYPE`
    takes_command: bool = False  # whether a source may be a program that the gateway starts
    order: int = 100  # its place where types are listed; equals go by name


@dataclass(frozen=True, kw_only=True)
class Plugin:
    connector: str | None = None  # a subclass of `Connector`
    importer: Importer | None = None
    #: The fields that say which server an endpoint is on. Equal ones share a probe. Without any, it is not probed.
    server_fields: Set[str] = frozenset()
    #: What a probe tests. `server`: a request that should work. `reachability`: one that a healthy server may refuse.
    #: `capability`: one capability, whose lasting failure says nothing of the others on its server.
    probe_tests: Literal["server", "reachability", "capability"] = "server"
    uses_health_path: bool = False  # whether the probe asks for `policy.health_path`, and so tests the `server`
    cacheable: bool = True  # whether one read may answer another that has the same arguments
    reads_task_text: bool = False  # whether a call is also given the task's text and session, and may answer from them
    writes_with: str = ""  # for the error that asks for `access`, such as "a mutation"
    order: int = 100  # its place where types are listed; equals go by name
