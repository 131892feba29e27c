"""One operation of a SOAP service. It carries its own description, so a call fetches nothing."""

from typing import Literal

from pydantic import Field

from agent_reach.shared.contracts.endpoints.base import Importer, Plugin, PostedEndpoint


class SoapEndpoint(PostedEndpoint):
    type: Literal["soap"]
    operation: str
    binding: str = Field(description="The binding that offers the operation, as {namespace}name.")
    wsdl: str = Field(description="The WSDL's text, or as much of it as the operation needs.")
    imports: dict[str, str] | None = Field(default=None, description="What the WSDL imports, by absolute location.")

    plugin = Plugin(
        connector="agent_reach.gateway.outbound.connectors.soap.connector:SoapConnector",
        importer=Importer(
            source_type="soap",
            load="agent_reach.registry.importers.soap:load",
            help="Import a SOAP service from its WSDL.",
            order=3,
        ),
        server_fields={"url", "headers"},
        probe_tests="reachability",
        order=8,
    )
