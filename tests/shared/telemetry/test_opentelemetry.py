"""One trace from the caller through every Kafka hop to the tool, as a real OTLP collector receives it."""

import httpx
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent_reach import Mesh, Registry, TaskContext
from tests.support import eventually
from tests.support.deployment import Deployment

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


async def test_a_trace_crosses_every_hop_and_a_delegation_and_reaches_the_tool(tmp_path, cluster, tool):
    async def accept(_request):
        return web.Response(content_type="application/x-protobuf")

    collector, stock, registry = tool.capability(accept), tool.capability({"left": 3}), Registry()

    @registry.register(summary="Test fixture")
    async def clerk(task: TaskContext):
        return (await task.mesh.call(stock["name"])).result

    def spans():
        exports = [ExportTraceServiceRequest.FromString(each.body) for each in tool.requests(collector)]
        return {
            span.span_id.hex(): (
                next(a.value.string_value for a in sent.resource.attributes if a.key == "service.name"),
                span,
            )
            for export in exports
            for sent in export.resource_spans
            for scope in sent.scope_spans
            for span in scope.spans
            if span.trace_id.hex() == TRACE_ID
        }

    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector["endpoint"]["url"], "OTEL_BSP_SCHEDULE_DELAY": "100"}
    with Deployment(tmp_path, cluster, **env) as deployment:
        async with Mesh.connect(deployment.url) as mesh, mesh.serving(registry), httpx.AsyncClient(timeout=60) as api:
            await mesh.register(stock)
            headers = {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01", "baggage": "user=ann", "tracestate": "a=b"}
            response = await api.post(
                f"{deployment.url}/v1/tasks", json={"capability": "clerk", "timeout_s": 50}, headers=headers
            )
            assert response.json()["result"] == {"left": 3}
            (seen,) = ({name.lower(): value for name, value in each.headers.items()} for each in tool.requests(stock))

            def way_to_the_tool():
                known, way, at = spans(), [], seen["traceparent"].split("-")[2]
                while at in known:
                    way.insert(0, f"{known[at][0]}: {known[at][1].name.replace(deployment.prefix, '')}")
                    at = known[at][1].parent_span_id.hex()
                return at == "00f067aa0ba902b7" and way

            way = await eventually(way_to_the_tool)
            await eventually(lambda: [service for service, _ in spans().values()].count("reach-adapter") == 2)

    hops = ["reach-router: process tasks", "reach-gateway: process calls"]
    assert way == [
        "reach-gateway: POST /v1/tasks",
        *hops,
        "reach-gateway: delegate",
        *hops,
        f"reach-gateway: call {stock['name']}",
    ]
    assert not seen.keys() & {"baggage", "tracestate"}
