"""What GraphQL and SOAP have in common: every call is a POST to one URL."""

from pydantic import field_validator

from agent_reach.shared.contracts.endpoints.base import URL_FIELD, Headers, WebEndpoint, check_url


class PostedEndpoint(WebEndpoint):
    url: str
    headers: Headers | None = None

    @field_validator("url")
    @classmethod
    def _url_is_fixed(cls, url: str) -> str:
        if URL_FIELD.search(url := check_url(url.strip())):
            raise ValueError("arguments travel in the body, so the URL must not hold a {field}")
        return url
