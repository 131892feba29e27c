"""The provider whose idle cost the benchmark measures. STEM keeps one provider's names from another's."""

import os

from agent_reach import Registry

FUNCTIONS = 200
registry = Registry()


async def echo(number: int) -> int:
    return number


for each in range(FUNCTIONS):
    registry.register(echo, name=f"{os.environ.get('STEM')}.f{each}", summary=f"Function {each}")
