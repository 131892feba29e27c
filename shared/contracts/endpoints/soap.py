"""One operation of a SOAP service. It carries its own description, so a call fetches nothing."""

from typing import Literal

from pydantic import Field

from agent_reach.shared.contracts.endpoints.posted import PostedEndpoint


class SoapEndpoint(PostedEndpoint):
    type: Literal["soap"]
    operation: str
    binding: str = Field(description="The binding that offers the operation, as {namespace}name.")
    wsdl: str = Field(description="The WSDL's text, or as much of it as the operation needs.")
    imports: dict[str, str] | None = Field(default=None, description="What the WSDL imports, by absolute location.")
