"""A WSDL as one capability for each operation."""

from functools import partial
from typing import Any

from agent_reach.registry.importers.operations import Draft, Imported, imported, wording
from agent_reach.registry.importers.soap.documents import Documents
from agent_reach.shared.contracts.errors import InvalidInput
from agent_reach.shared.contracts.sources import Source
from agent_reach.shared.parsing.wsdl import open_client


def load(source: Source, document: str) -> Imported:
    """`document` is a WSDL, or what the connector's `describe` gives. Nothing is fetched. Raises `InvalidInput`."""
    documents = Documents(document, source.url or "")
    wsdl = open_client(*documents.whole()).wsdl
    from zeep.wsdl.bindings.soap import SoapBinding

    ports = [port for service in wsdl.services.values() for port in service.ports.values()]
    offers = [(port.binding, port.binding_options.get("address")) for port in ports]
    offers += [(binding, None) for binding in wsdl.bindings.values()]
    offers = [(binding, source.base_url or address) for binding, address in offers if isinstance(binding, SoapBinding)]
    if offers and not any(address for _, address in offers):
        raise InvalidInput("The WSDL names no address, so base_url (--base-url) is needed.", field="base_url")
    operations: dict[str, Draft] = {}
    port_types = set()
    for binding, address in offers:
        # A service often offers the same operations in SOAP 1.1 and 1.2. The first port stands for all.
        if binding.port_name.text not in port_types:
            port_types.add(binding.port_name.text)
            for name, operation in binding.all().items():
                label = f"{binding.port_name.localname}.{name}" if name in operations else name
                operations[label] = partial(_draft, source, documents, operation, address)
    return imported(source, operations.items())


def _draft(source: Source, documents: Documents, operation: Any, address: str | None) -> dict[str, Any]:
    from agent_reach.registry.importers.soap.schemas import Parameters

    if not address:
        raise ValueError("it has no address, so base_url is needed")
    if not operation.input or not operation.abstract:
        raise ValueError("the WSDL does not say what it takes")
    wsdl, imports = documents.part_for(operation.name)
    return {
        **wording(operation.name, documents.documentation(operation.name)),
        "parameters": Parameters(documents.enumeration).of(operation.input),
        "access": "full",  # nothing in a WSDL says that an operation only reads
        "endpoint": {
            "type": "soap",
            "url": address,
            "auth": source.auth,
            "operation": operation.name,
            "binding": operation.binding.name.text,
            "wsdl": wsdl,
            "imports": imports or None,
        },
    }
