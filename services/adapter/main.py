"""Wires the adapter."""

from contextlib import AbstractAsyncContextManager

from agent_reach.adapter.handlers import SERVICE, Adapter
from agent_reach.shared.runtime import Runtime


def running(runtime: Runtime) -> AbstractAsyncContextManager[object]:
    return runtime.consume(SERVICE, runtime.topics.results, Adapter(runtime).on_result, window=256)
