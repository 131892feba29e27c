"""A WSDL with its imports, and the part of them that one operation needs."""

import re
from collections import defaultdict
from collections.abc import Iterator

from lxml import etree  # type: ignore[import-untyped]

from agent_reach.shared.contracts import wire
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.parsing.wsdl import WSDL, XSD, Element, imports_in, parse_xml, text_of

_REFERRING = ("type", "ref", "base", "element", "message", "itemType", "memberTypes", "substitutionGroup")
_DOCUMENTATION = (f"{WSDL}documentation", f"{XSD}annotation")
_CONTAINERS = (f"{WSDL}types", f"{WSDL}import", f"{XSD}schema", f"{XSD}import", f"{XSD}include", f"{XSD}redefine")


class Documents:
    """Things are matched by local name alone, which may keep too much and never too little."""

    def __init__(self, document: str, location: str) -> None:
        texts = _texts(document, location)
        self._roots = {each: parse_xml(text) for each, text in texts.items()}
        if next(iter(self._roots.values())).tag != f"{WSDL}definitions":
            raise InvalidInput("This is not WSDL 1.1, whose root is <definitions>.", field="document")
        # Locations are replaced, so that a capability does not change when its WSDL is fetched from elsewhere.
        self._places = {each: f"http://wsdl.invalid/{number}" for number, each in enumerate(texts)}
        self._named: defaultdict[str, list[Element]] = defaultdict(list)
        self._derived: defaultdict[str, list[str]] = defaultdict(list)
        self._operations: defaultdict[str, list[Element]] = defaultdict(list)
        self._always_kept: set[Element] = set()
        self._order: dict[Element, int] = {}
        for each, root in self._roots.items():
            for element, attribute, target in imports_in(root, each):
                if target not in self._places:
                    message = f"The WSDL imports {target}, which does not come with it; import it by its url instead."
                    raise InvalidInput(message, field="document")
                element.set(attribute, self._places[target])
            self._index(root)

    def whole(self) -> tuple[str, dict[str, str]]:
        return self._bundle([text_of(root) for root in self._roots.values()])

    def part_for(self, operation: str) -> tuple[str, dict[str, str]]:
        """The WSDL and its imports, without other operations and the types that only they use."""
        kept = set(self._operations[operation])
        waiting = [reference for element in kept for reference in _references(element)]
        seen = set()
        while waiting:
            if (reference := waiting.pop()) not in seen:
                seen.add(reference)
                name, as_base = reference
                kept.update(self._named[name])
                waiting += [each for element in self._named[name] for each in _references(element)]
                # A reply may hold any type that is derived from the declared one.
                waiting += [] if as_base else [(each, False) for each in self._derived[name]]
        children: defaultdict[Element, list[Element]] = defaultdict(list)
        for element in sorted(kept | self._always_kept, key=self._order.__getitem__):
            children[element.getparent()].append(element)
        return self._bundle([text_of(self._copy(root, None, children)) for root in self._roots.values()])

    def documentation(self, operation: str) -> str:
        notes = (each.find(f"{WSDL}documentation") for each in self._operations[operation])
        return next(("".join(note.itertext()) for note in notes if note is not None), "")

    def enumeration(self, name: str) -> list[str]:
        """zeep keeps no facets. Empty if the name is ambiguous."""
        kinds = [each for each in self._named[name] if each.tag == f"{XSD}simpleType"]
        listed = kinds[0].findall(f"{XSD}restriction/{XSD}enumeration") if len(kinds) == 1 else []
        return [each.get("value", "") for each in listed]

    def _bundle(self, texts: list[str]) -> tuple[str, dict[str, str]]:
        return texts[0], dict(zip(list(self._places.values())[1:], texts[1:], strict=True))

    def _index(self, parent: Element) -> None:
        for element in parent:
            self._order[element], name = len(self._order), element.get("name")
            if element.tag == f"{WSDL}operation":
                self._operations[name].append(element)
            elif element.tag in (*_CONTAINERS, f"{WSDL}portType", f"{WSDL}binding"):
                self._always_kept.add(element)
                self._index(element)
            elif parent.tag == f"{WSDL}binding":
                self._always_kept.add(element)
            elif name and element.tag != f"{WSDL}service":
                self._named[name].append(element)
                bases = [each.get("base") for each in element.iterfind(f"{XSD}complexContent/*")]
                for base in filter(None, [*bases, element.get("substitutionGroup")]):
                    self._derived[base.rpartition(":")[2]].append(name)

    def _copy(self, element: Element, parent: Element | None, chosen: dict[Element, list[Element]]) -> Element:
        # Not deepcopy, which drops the prefixes that only attribute values use.
        shape = element.tag, dict(element.attrib), element.nsmap
        copy = etree.Element(*shape) if parent is None else etree.SubElement(parent, *shape)
        is_container = parent is None or (element in self._always_kept and element.tag.startswith((WSDL, XSD)))
        for child in chosen.get(element, ()) if is_container else element:
            if child.tag not in _DOCUMENTATION:
                self._copy(child, copy, chosen)
        return copy


def _texts(document: str, location: str) -> dict[str, str]:
    if not document.startswith("["):
        return {location: document}
    listed = wire.parse_json(document.encode())
    if not listed or not all(isinstance(each, list) and list(map(type, each)) == [str, str] for each in listed):
        raise InvalidInput("This is neither a WSDL nor a list of [location, text].", field="document")
    return dict(listed)


def _references(element: Element) -> Iterator[tuple[str, bool]]:
    """The names that it mentions, and whether only as a base to derive from."""
    for each in element.iter():
        for attribute in (*_REFERRING, f"{WSDL}arrayType"):
            for written in each.get(attribute, "").split():
                yield re.split(r"\[", written.rpartition(":")[2])[0], attribute == "base"
