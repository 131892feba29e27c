"""What GraphQL and SOAP have in common: every call is a POST to one URL."""

from pydantic import field_validator

from agent_reach.shared.contracts.endpoints.base import URL_FIELD, WebEndpoint, check_url, checked_headers


class PostedEndpoint(WebEndpoint):
    url: str
    headers: dict[str, str] | None = None

    @field_validator("url")
    @classmethod
    def _url_is_fixed(cls, url: str) -> str:
        check_url(url := url.strip())
        if URL_FIELD.search(url):
            raise ValueError("arguments travel in the body, so the URL must not hold a {field}")
        return url

    @field_validator("headers")
    @classmethod
    def _headers_can_be_sent(cls, headers: dict[str, str] | None) -> dict[str, str] | None:
        return checked_headers(headers)
