"""In this host build the web page loads only with two packages that `gungnir install` adds."""

import contextlib
import json
import re
import shutil
import urllib.request
import uuid

import pytest
from playwright.sync_api import sync_playwright
from support.probe_tool import add_probes, parallel_probe
from support.processes import PATIENCE, sidecars, started, wait_until
from support.proving import put
from support.sessions import endings, results

from gungnir_loop.testing import Reply, bash, say

CHROMIUM = shutil.which("chromium")
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextlib.contextmanager
def web_server(host, driver="gungnir"):
    """Gives the process, the address with its token, and the file that has its output."""
    output = host.root / f"web-{driver}.txt"
    command = [*host.command("web", driver), "--no-open", "--port", "0"]
    with output.open("w") as stream, started(host, command, stream) as process:
        address = wait_until(lambda: re.search(r"dsh web: (\S+)\n", output.read_text()))[1]
        yield process, address, output
        process.terminate()
        process.wait(PATIENCE)


def web_api(address):
    no_proxy = urllib.request.ProxyHandler({})
    opener = urllib.request.build_opener(no_proxy, urllib.request.HTTPCookieProcessor())
    opener.open(address).close()

    def send(method, **arguments):
        envelope = {"type": "client-request", "rpcId": str(uuid.uuid4()), "method": method}
        request = urllib.request.Request(
            f"{address.partition('?')[0]}api/{method}",
            json.dumps(envelope | {"payload": {"args": arguments}}).encode(),
            {"content-type": "application/json"},
        )
        with opener.open(request) as response:
            result = json.load(response)["result"]
        assert result["ok"], result
        return result.get("value")

    return send


@pytest.mark.skipif(CHROMIUM is None, reason="needs `chromium` on PATH")
@pytest.mark.whole_host
def test_our_web_profile_has_the_stock_ones_warnings_and_page_and_no_others(host):
    seen = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[LOOPBACK_ONLY])
        for driver in ("stock", "gungnir"):
            with web_server(host, driver) as (_, address, output), browser.new_page() as page:
                page.set_default_timeout(PATIENCE * 1000)
                page.goto(address)
                page.get_by_text("entries did not activate").wait_for()
                shown = re.findall(r"(\S+): (pending|failed)", page.locator("body").inner_text())
            lines = output.read_text().splitlines()
            warnings = [line for line in lines if not line.startswith((" ", "dsh web: "))]
            seen[driver] = sorted(warnings), sorted(shown)
    assert seen["gungnir"] == seen["stock"]
    warnings, shown = seen["stock"]
    assert any(line.startswith("workspace-controller") for line in warnings)
    assert ("@deepseek-ai/dsh-client-ui-chat", "pending") in shown


@pytest.mark.whole_host
def test_the_web_api_takes_a_prompt_and_widens_the_pool_of_a_live_agent(host, model):
    add_probes(host)
    crowd = 12  # more than the default pool, and none ends before all have started
    model.script(say("Ready"), sum([parallel_probe(meet=crowd)] * crowd, Reply()), say("All met"))
    with web_server(host) as (process, address, _):
        send = web_api(address)
        session = send("session/create", request={"cwd": str(host.workspace)})["sessionId"]

        def prompt(text):
            message = {"requestId": text, "content": [{"type": "text", "text": text}]}
            send("session/prompt", request={"sessionId": session, "mode": "queue", **message})

        prompt("Hello")
        model.wait_for_requests(1)
        [sidecar] = sidecars(process.pid)
        send("settings/update", ns="gungnir-loop", patch={"maxParallelToolCalls": crowd})
        prompt("Meet")
        model.wait_for_requests(3)
        assert sidecars(process.pid) == [sidecar]
    [log] = host.logs()  # the server may have been stopped before the last turn closed
    assert (endings(log)[0], results(log)) == ("completed", ["ok"] * crowd)


def test_without_npm_install_says_what_the_page_lacks(host):
    host.env["PATH"] = str(host.root)
    ran = host.gungnir("install", "--from", "web")
    assert ran.returncode == 0
    assert "npm package @deepseek-ai/dsh-host-directory-picker@" in ran.stderr


@pytest.mark.skipif(CHROMIUM is None, reason="needs `chromium` on PATH")
@pytest.mark.tier("all")  # it fetches a package
@pytest.mark.whole_host
def test_the_page_loads_and_shows_each_verdict(host, model):
    installed = host.gungnir("install", "--from", "web", "--profile", "gungnir-web")
    assert installed.returncode == 0, installed.stderr
    put(host.workspace, {"contract.toml": '[[check]]\nfile = "fixed"'})
    model.script(say("Done, the tests pass."), say("Done."), bash("touch fixed"), say("Fixed."))
    with sync_playwright() as playwright, web_server(host) as (_, address, _):
        web_api(address)("workspace/create", request={"path": str(host.workspace)})
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[LOOPBACK_ONLY])
        page = browser.new_page(locale="en-US")
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(address)

        def send(text):
            page.get_by_role("textbox").last.click()
            page.keyboard.insert_text(text)
            page.keyboard.press("Enter")

        page.get_by_role("button", name="Continue").click()
        send("/prove contract.toml")  # the page shows its result only with a conversation
        wait_until(lambda: "waiting" in host.gungnir("status").stdout)
        send("fix it")
        page.get_by_text("failed: the model changed no file").last.wait_for()
        assert "Completed" not in page.locator("body").inner_text()
        send("really fix it")
        page.get_by_text("proven: 1 check passed").wait_for()
        put(host.workspace, {"contract.toml": '[[check]]\nhuman = "it looks right"'})
        model.script(bash("touch logo"), say("Drawn."))
        send("/prove contract.toml")
        page.get_by_text("Locked; it holds").last.wait_for()
        wait_until(lambda: "waiting" in host.gungnir("status").stdout)
        send("draw it")
        page.get_by_text("needs review: a person must judge").last.wait_for()
        send("/prove accept")
        page.get_by_text("accepted: 1 item").wait_for()
    assert len(model.requests) == 6
