"""The URL that an operation is sent to."""

import re
from urllib.parse import urljoin

from agent_reach.registry.importers.openapi.description import Node, Operation, as_list, as_node, as_text, as_texts
from agent_reach.shared.contracts.endpoints.base import URL_FIELD, check_url

_LOOPBACK = re.compile(r"(localhost|127\.[0-9.]+|\[::1\])(:[0-9]+)?")


def check_base_url(url: str) -> None:
    check_url(url)
    if URL_FIELD.search(url):
        raise ValueError("the URL must not hold a {field}")


def own_server(operation: Operation, location: str | None) -> str | None:
    """The operation's first server that is absolute, or that `location` makes so, with its variables' defaults."""
    root = operation.api.root
    servers = operation.node.get("servers") or operation.path_item.get("servers") or root.get("servers")
    urls = [_filled(server if isinstance(server, dict) else {"url": server}) for server in as_list(servers)]
    if host := as_text(root.get("host")).rstrip("/"):
        schemes = [each.lower() for each in operation.inherited("schemes")]
        is_plain_http = "http" in schemes and "https" not in schemes if schemes else _LOOPBACK.fullmatch(host)
        origin = host if "://" in host else f"{'http' if is_plain_http else 'https'}://{host}"
        urls.append(f"{origin}/{as_text(root.get('basePath')).lstrip('/')}")
    for url in urls or ["/" + as_text(root.get("basePath")).lstrip("/")]:
        try:
            url = urljoin(location, url or "/") if location and "://" not in url else url
            check_base_url(url)
        except ValueError:
            continue
        return url
    return None


def joined(base_url: str, path: str) -> str:
    base, _, base_query = base_url.partition("?")
    path, _, path_query = path.partition("?")
    query = "&".join(filter(None, [base_query, path_query]))
    return base.rstrip("/") + path + (f"?{query}" if query else "")


def _filled(server: Node) -> str:
    def default(match: re.Match[str]) -> str:
        variable = as_node(as_node(server.get("variables")).get(match[1]))
        if variable.get("default") is not None:
            return as_text(variable["default"])
        return next(iter(as_texts(variable.get("enum"))), match[0])

    url = URL_FIELD.sub(default, as_text(server.get("url")))
    if url.startswith("//"):
        return ("http:" if _LOOPBACK.fullmatch(url.split("/")[2]) else "https:") + url
    return url
