"""An A2A agent to try the mesh on, at http://127.0.0.1:9000: python examples/servers/travel_agent.py"""

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette

SIGHTS = {"Paris": "the Louvre and Montmartre", "Kyoto": "Fushimi Inari and Gion"}
CARD = AgentCard(
    name="Travel",
    description="Plans trips",
    version="1.0",
    supported_interfaces=[
        AgentInterface(url="http://127.0.0.1:9000/rpc", protocol_binding="JSONRPC", protocol_version="1.0")
    ],
    capabilities=AgentCapabilities(streaming=False),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="plan", name="Plan a trip", description="Suggests what to see in a city", tags=["travel"])],
)


class Planner(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        await task.start_work()
        if city := next((each for each in SIGHTS if each in context.get_user_input()), None):
            await task.add_artifact([new_text_part(f"In {city}, see {SIGHTS[city]}.")])
            await task.complete()
        else:
            await task.requires_input(task.new_agent_message([new_text_part("Paris or Kyoto?")]))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


handler = DefaultRequestHandler(Planner(), InMemoryTaskStore(), CARD)
app = Starlette(routes=[*create_agent_card_routes(CARD), *create_jsonrpc_routes(handler, "/rpc")])

if __name__ == "__main__":
    uvicorn.run(app, port=9000)
