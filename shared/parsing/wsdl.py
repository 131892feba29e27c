"""WSDL documents, read without a DTD and without touching the network or the disk."""

import io
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from typing import Any
from urllib.parse import urljoin

from lxml import etree  # type: ignore[import-untyped]

from agent_reach.shared.contracts.errors import InvalidInput

Element = Any
WSDL = "{http://schemas.xmlsoap.org/wsdl/}"
XSD = "{http://www.w3.org/2001/XMLSchema}"
NO_ZEEP = "SOAP needs the soap extra at the registry and the gateway: pip install 'agent-reach-mesh[soap]'."

_ENCODING = "http://schemas.xmlsoap.org/soap/encoding/"
_SCHEMA = '<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="{0}" targetNamespace="{0}">{1}</x:schema>'
_ENCODED = "".join(
    f'<x:simpleType name="{name}"><x:restriction base="x:{name}"/></x:simpleType>'
    for name in ("string", "boolean", "int", "long", "float", "double", "decimal", "dateTime", "base64Binary")
)
_ARRAY = """<x:attribute name="arrayType" type="x:string"/>
<x:group name="Array"><x:sequence><x:any minOccurs="0" maxOccurs="unbounded"/></x:sequence></x:group>
<x:complexType name="Array"><x:group ref="t:Array" minOccurs="0"/><x:attribute ref="t:arrayType"/></x:complexType>"""
#: zeep fetches these two by itself when a WSDL mentions them. This is as much of each as services use.
BUILT_IN = {
    _ENCODING: _SCHEMA.format(_ENCODING, _ENCODED + _ARRAY),
    **dict.fromkeys(
        ("http://www.w3.org/2001/xml.xsd", "https://www.w3.org/2001/xml.xsd"),
        '<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" targetNamespace="http://www.w3.org/XML/1998/namespace">'
        + "".join(f'<x:attribute name="{name}" type="x:string"/>' for name in ("lang", "space", "base", "id"))
        + "</x:schema>",
    ),
}


def parse_xml(document: str | bytes) -> Element:
    """Raises `InvalidInput`. Text is already decoded, whatever encoding its first line names."""
    encoding = "utf-8" if isinstance(document, str) else None
    parser = etree.XMLParser(
        encoding=encoding, resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    data = document.lstrip("\ufeff \t\r\n").encode() if isinstance(document, str) else document
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise InvalidInput(f"This is not valid XML: {error.msg}.", field="document") from error
    if root.getroottree().docinfo.doctype:
        raise InvalidInput("The XML has a DOCTYPE, which WSDL and SOAP do not allow.", field="document")
    return root


def text_of(element: Element) -> str:
    return str(etree.tostring(element, encoding="unicode"))


def imports_in(root: Element, location: str) -> Iterator[tuple[Element, str, str]]:
    """Each element that brings in another document, its attribute that says which, and the absolute location."""
    for element in root.iter(f"{WSDL}import", f"{XSD}import", f"{XSD}include", f"{XSD}redefine"):
        attribute = "location" if element.tag == f"{WSDL}import" else "schemaLocation"
        if (written := element.get(attribute, "").strip()) and written not in BUILT_IN:
            yield element, attribute, urljoin(location, written)


def open_client(wsdl: str, imports: Mapping[str, str]) -> Any:
    """A zeep client that can write and read messages, and send none. Raises `InvalidInput`."""
    if not find_spec("zeep"):
        raise InvalidInput(NO_ZEEP)
    import zeep

    class Offline:
        def load(self, location: str) -> bytes:
            if (text := imports.get(location) or BUILT_IN.get(location)) is None:
                raise InvalidInput("The WSDL imports a document that does not come with it.", field="document")
            return text_of(parse_xml(text)).encode()

    try:
        document = io.BytesIO(text_of(parse_xml(wsdl)).encode())
        settings = zeep.Settings(forbid_dtd=True, force_https=False)
        return zeep.Client(document, transport=Offline(), settings=settings)  # type: ignore[no-untyped-call]
    except InvalidInput:
        raise
    except Exception as error:  # zeep meets a malformed description with whatever its code happens to raise
        raise InvalidInput(f"The WSDL cannot be read: {str(error).rstrip('.')}.", field="document") from error
