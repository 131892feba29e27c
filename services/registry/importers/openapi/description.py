"""An API description as it was written. Any part may have the wrong type, so every accessor tolerates that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.parsing.documents import RepeatedKeys, parse_document, spelling
from agent_reach.shared.parsing.parameters import pointed_at

Node = dict[str, Any]

METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
_UNSUPPORTED_METHODS = ("trace", "connect", "query")
_LONGEST_CHAIN = 50


def as_node(value: Any) -> Node:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_text(value: Any) -> str:
    return "" if value is None or isinstance(value, dict | list) else spelling(value).strip()


def as_texts(value: Any) -> list[str]:
    return list(dict.fromkeys(filter(None, map(as_text, as_list(value)))))


def as_flag(value: Any) -> bool | None:
    """Real descriptions say `"true"` and, from YAML 1.1, `yes`."""
    return {"true": True, "yes": True, "false": False, "no": False}.get(as_text(value).lower())


@dataclass(frozen=True)
class Operation:
    api: "Description"
    method: str
    path: str
    node: Node
    path_item: Node

    @property
    def id(self) -> str:
        return as_text(self.node.get("operationId"))

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    def inherited(self, key: str) -> list[str]:
        """A list of the operation's, or else that of the whole API."""
        return as_texts(self.node.get(key) or self.api.root.get(key))


class Description:
    def __init__(self, document: str) -> None:
        try:
            root = parse_document(document, verbatim=True)
        except InvalidInput as error:
            error.field = "document"
            raise
        self.root = as_node(root)
        self.version = as_text(self.root.get("openapi") or self.root.get("swagger"))
        if not self.version:
            message = 'This is no OpenAPI description: it has no "openapi" or "swagger" field.'
            raise InvalidInput(message, field="document")
        if self.version.partition(".")[0] not in ("2", "3"):
            message = f'Version "{self.version[:40]}" is not supported; use Swagger 2.0, or OpenAPI 3.0 or 3.1.'
            raise InvalidInput(message, field="document")
        self.is_swagger = self.version.startswith("2")

    def lookup(self, reference: str) -> Any:
        """What a `$ref` points to, or None. Nothing outside the document is ever read."""
        return pointed_at(reference, self.root) if reference.startswith("#/") else None

    def resolve(self, value: Any) -> Node | None:
        """Follow `$ref`s to the end; None if they dangle or loop. Fields beside a `$ref` win."""
        node = as_node(value)
        for _ in range(_LONGEST_CHAIN):
            if not isinstance(node.get("$ref"), str):
                return node
            target = self.lookup(node["$ref"])
            if not isinstance(target, dict):
                return None
            node = target | {key: item for key, item in node.items() if key != "$ref"}
        return None

    def operations(self) -> Iterator[Operation | tuple[str, str]]:
        """Each operation, or its label and the reason why it cannot be called."""
        for path, value in [*_all_items(self.root.get("paths")), *_all_items(self.root.get("x-ms-paths"))]:
            if path.startswith("x-") or value is None:
                continue
            item = self._object(value, "it is not an object of operations")
            yield from [(path, item)] if isinstance(item, str) else self._operations_of(path, item)
        for name in as_node(self.root.get("webhooks")):
            yield f"webhook {name}", "a webhook is a request that the API sends, not one that it serves"

    def _operations_of(self, path: str, item: Node) -> Iterator[Operation | tuple[str, str]]:
        extra = as_node(item.get("additionalOperations"))
        for key, value in [*_all_items(item), *extra.items()]:
            method = key.upper()
            if key.lower() in _UNSUPPORTED_METHODS or key in extra:
                yield f"{method} {path}", f"the method {method} is not supported"
            elif key.lower() in METHODS:
                node = self._object(value, "the operation is not an object")
                yield (f"{method} {path}", node) if isinstance(node, str) else Operation(self, method, path, node, item)

    def _object(self, value: Any, otherwise: str) -> Node | str:
        """The object that `value` is or refers to, or the reason why there is none."""
        if (node := self.resolve(value)) is None:
            return f'its $ref "{value["$ref"]}" points to nothing in this document'
        return node if isinstance(value, dict) else otherwise


def _all_items(value: Any) -> Iterable[tuple[str, Any]]:
    return value.pairs if isinstance(value, RepeatedKeys) else as_node(value).items()
