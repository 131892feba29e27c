"""The example platform, run as its README says."""

import asyncio
import json
import shutil

from aiohttp import web

from tests.support import ROOT
from tests.support.deployment import Process, clean_env

EXAMPLE = ROOT / "examples" / "support_desk"


async def test_the_lead_answers_a_complaint_from_both_specialists(tmp_path, tool):
    folder = shutil.copytree(EXAMPLE, tmp_path / "desk")

    async def shop(request):
        return web.FileResponse(folder / "shop" / request.match_info["rest"].lstrip("/"))

    catalog = folder / "catalog.yaml"
    catalog.write_text(catalog.read_text().replace("http://127.0.0.1:9000", tool.capability(shop)["endpoint"]["url"]))
    env, processes = clean_env(), []

    def reach(*arguments):
        processes.append(Process(arguments, env, folder / f"{len(processes)}.log"))
        return processes[-1]

    try:
        env["REACH_URL"] = (await asyncio.to_thread(reach("up", "--catalog", catalog, "--port", 0).wait_ready)).url
        adding = reach("knowledge", "add", "handbook", "handbook")
        for provider in [reach("serve", "agents:lead"), reach("serve", "agents:specialists")]:
            await asyncio.to_thread(provider.wait_ready)
        assert await asyncio.to_thread(adding.popen.wait, 120) == 0, adding.output
        asking = reach("ask", "I want to complain about my order AB123456", "--json")
        assert await asyncio.to_thread(asking.popen.wait, 120) == 0, asking.output
    finally:
        for process in processes:
            process.kill()

    answer = json.loads(asking.output)["result"]
    assert answer["desk.billing"] == "86.5 EUR was charged."
    assert answer["desk.delivery"]["order"]["days_late"] == 4 and "voucher" in answer["desk.delivery"]["policy"]
