"""Services as a process: its port, its signals and its orderly end."""

import asyncio
import contextlib
import errno
import gc
import socket
from collections.abc import AsyncIterator, Callable, Collection

from agent_reach.host import Node, start
from agent_reach.host.draining import Drainable
from agent_reach.host.http_server import LISTEN_BACKLOG, HttpServer
from agent_reach.host.probes import Probes
from agent_reach.shared.background import on_stop_signal
from agent_reach.shared.contracts.errors import InvalidInput, Unavailable
from agent_reach.shared.settings import Settings
from agent_reach.shared.telemetry.logs import log

DEFAULT_PORTS = {"gateway": 8400, "registry": 8401, "router": 8402, "adapter": 8403}
#: Python's 700 would have the collector walk every task in flight several times.
COLLECT_AFTER = 20_000


@contextlib.asynccontextmanager
async def serving(settings: Settings, services: Collection[str]) -> AsyncIterator[tuple[Node, str]]:
    """Run services behind their port. Yields them and their URL once they are ready."""
    with _listen(settings, services) as listener:
        probes = Probes()
        host, port = listener.getsockname()[:2]
        server = HttpServer(probes, listener)
        answering = asyncio.create_task(server.answer_until_stopped())

        try:
            meanwhile = _import_api if "gateway" in services else None
            async with start(settings, services, meanwhile=meanwhile, has_port=True) as node:
                api = None
                if node.gateway:
                    from agent_reach.gateway.inbound.http.app import build_api

                    probes.api = api = Drainable(build_api(node.gateway.client, node.gateway.wired))
                probes.runtime = node.runtime
                yield node, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
                probes.draining = True  # the port stays open, so that probes and scrapes are answered to the end
                if api:
                    await api.drain(settings.drain_s)
        finally:
            server.stop()
            await asyncio.shield(answering)


def _import_api() -> None:
    from agent_reach.gateway.inbound.http.app import routed_app

    routed_app()  # imports every module of routes


async def run_until_signal(settings: Settings, services: Collection[str], on_ready: Callable[[str], None]) -> None:
    """Serve until SIGTERM or Ctrl-C, then drain. A signal while starting, or a second one, ends it at once."""
    ready, stopping = asyncio.Event(), asyncio.Event()
    # Each waiting caller holds a file, and the usual soft limit of 1,024 would leave none for calls to tools.
    with contextlib.suppress(ImportError, ValueError):  # Windows has no such limit; macOS refuses its own hard one
        import resource

        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    async def serve() -> None:
        # What a start allocates lives as long as the process, so collecting it, then or later, is wasted time.
        gc.set_threshold(100_000)
        async with serving(settings, services) as (_, url):
            gc.freeze()
            gc.set_threshold(COLLECT_AFTER)
            ready.set()
            on_ready(url)
            await stopping.wait()
            log.info("draining")

    def on_signal() -> None:
        if stopping.is_set() or not ready.is_set():
            running.cancel()
        stopping.set()

    running = asyncio.create_task(serve())
    on_stop_signal(on_signal)
    await asyncio.wait([running])
    if not running.cancelled():
        running.result()


def _listen(settings: Settings, services: Collection[str]) -> socket.socket:
    port = min(DEFAULT_PORTS[name] for name in services) if settings.port is None else settings.port
    if "gateway" in services and not settings.auth.enabled:
        from agent_reach.gateway.inbound.http.authentication import is_loopback

        if not is_loopback(settings.host):
            raise InvalidInput(f"Without authentication the gateway binds loopback only, and {settings.host} is not.")
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise Unavailable(f"Port {port} is in use; stop what listens there, or choose one with --port.") from error
        raise Unavailable(f"Cannot listen on {settings.host}:{port}: {error.strerror}.") from error
