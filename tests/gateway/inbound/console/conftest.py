import json
import shutil

import httpx
import pytest
from click.testing import CliRunner
from playwright.async_api import async_playwright, expect

from agent_reach.cli.operate import access
from tests.support.deployment import Deployment

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    file = tmp_path_factory.mktemp("console") / "reach.yaml"
    auth = {"keys": "keys.yaml", "roles": {"clerk": {"grants": ["*"]}}}
    file.write_text(json.dumps({"auth": auth, "gateway": {"egress": {"allow": ["127.0.0.1"]}}}))
    return file


@pytest.fixture(scope="module")
def keys(config):
    def create(name, role):
        arguments = ["create", name, "--role", role, "--config", str(config)]
        return CliRunner().invoke(access.keys, arguments, catch_exceptions=False).stdout.strip()

    return {"root": create("root", "admin"), "ann": create("ann", "clerk"), "bob": create("bob", "clerk")}


@pytest.fixture(scope="module")
def url(config, keys):
    with Deployment(config.parent, REACH_CONFIG=str(config)) as deployment:
        yield deployment.url


@pytest.fixture(scope="module")
async def send(url, keys):
    """`await send("ann", "POST /v1/tasks", text=...)` gives the answer's JSON."""
    async with httpx.AsyncClient(base_url=url, timeout=60) as client:

        async def send(who, call, **body):
            headers = {"authorization": f"Bearer {keys[who]}"}
            response = await client.request(*call.split(), json=body or None, headers=headers)
            assert response.is_success, response.text
            return response.json()

        yield send


@pytest.fixture(scope="module")
async def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The console's tests need `chromium` on PATH.")
    expect.set_options(timeout=20_000)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
async def page(browser, url):
    """A new tab. A script error or a breach of the page's policy fails the test."""
    page, faults = await browser.new_page(base_url=url), []
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield page
    await page.close()
    assert faults == []


@pytest.fixture
def sign_in(page, keys):
    async def sign_in(who, view=""):
        await page.goto(f"/#/{view}")
        await page.get_by_label("API key").fill(keys[who])
        await page.keyboard.press("Enter")
        await expect(page.locator("footer")).to_contain_text(who)

    return sign_in
