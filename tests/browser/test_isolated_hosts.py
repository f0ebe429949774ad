"""Colab and VS Code can't run here. These are real kernels with their signs, and a front end
that does what theirs do: a frame of its own for the output, and messages as plain JSON."""

import json
import os
import sys

import pytest
from helpers import words
from jupyter_client.manager import start_new_kernel
from lab import private_environment

from browser.test_hosts import CELLS, use_all_three

pytestmark = [pytest.mark.browser, pytest.mark.extended]
WIDGET = "application/vnd.jupyter.widget-view+json"
COLAB = {
    "__init__": "",
    "_kernel": "from ipykernel.ipkernel import IPythonKernel\nfrom . import output\n"
    "class Kernel(IPythonKernel): pass",
    "output": "import types\n_widgets = types.SimpleNamespace(_installed_url=None)\n"
    "def enable_custom_widget_manager(): _widgets._installed_url = 'manager.js'",
}
FRAME = """<div></div><script type="module">
addEventListener("message", async ({ data: state }) => {
  const listeners = [];
  const model = {
    get: (name) => state[name],
    on: (event, listener) => event === "msg:custom" && listeners.push(listener),
    send: async (content) => {
      const reply = JSON.parse(await toKernel(state.comm, JSON.stringify(content)));
      for (const listener of listeners) listener(reply);
    },
  };
  const code = URL.createObjectURL(new Blob([state._esm], { type: "text/javascript" }));
  const widget = (await import(code)).default();
  widget.initialize({ model });
  widget.render({ model, el: document.querySelector("div") });
});
</script>"""


class FrontEnd:
    def __init__(self, client, metadata):
        self._client, self._metadata = client, metadata

    def _exchange(self, kind, content):
        request = self._client.session.msg(kind, content, metadata=self._metadata)
        self._client.shell_channel.send(request)
        heard = []
        while True:
            message = self._client.get_iopub_msg(timeout=90)
            if message["parent_header"].get("msg_id") == request["msg_id"]:
                assert message["msg_type"] != "error", message["content"]
                assert not message["buffers"]
                if message["content"].get("execution_state") == "idle":
                    return heard
                heard.append(message["content"])

    def execute(self, code):
        return self._exchange(
            "execute_request", {"code": code, "silent": False, "allow_stdin": True}
        )

    def ask(self, comm, content):
        data = {"method": "custom", "content": json.loads(content)}
        heard = self._exchange("comm_msg", {"comm_id": comm, "data": data})
        return json.dumps(heard[-1]["data"]["content"], allow_nan=False)


@pytest.fixture(params=["Colab", "VS Code"])
def host(request, tmp_path):
    arguments, metadata = [], {"cellId": "vscode-notebook-cell:/a.ipynb#W0sZmlsZQ%3D%3D"}
    if request.param == "Colab":
        (package := tmp_path / "google" / "colab").mkdir(parents=True)
        for name, source in COLAB.items():
            (package / f"{name}.py").write_text(source)
        arguments, metadata = ["--IPKernelApp.kernel_class=google.colab._kernel.Kernel"], {}
    path = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    manager, client = start_new_kernel(
        extra_arguments=arguments, env=private_environment(tmp_path) | path
    )
    yield request.param, FrontEnd(client, metadata)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_views_come_alive_in_frames_of_their_own(host, tab):
    name, front = host
    front.execute(CELLS[0])
    versions = " ".join("".join(each.get("text", "") for each in front.execute(CELLS[4])).split())
    assert f"host {name} transport widget" in versions
    tab.page.expose_function("toKernel", front.ask)
    cards = []
    for number, code in enumerate(("x", f"nbtensor.show({CELLS[2]})", "%memory")):
        heard = front.execute(code)
        (output,) = (each for each in heard if WIDGET in each.get("data", {}))
        assert "[9, 400, 400]" in words(output["data"]["text/html"])
        if name == "Colab":
            manager = output["metadata"][WIDGET]["colab"]["custom_widget_manager"]
            assert manager == {"url": "manager.js"}
        comm = output["data"][WIDGET]["model_id"]
        opened = next(each for each in heard if each.get("comm_id") == comm)
        tab.page.evaluate(
            """async ([srcdoc, state]) => {
                const frame = document.createElement("iframe");
                Object.assign(frame, { srcdoc, sandbox: "allow-scripts", width: 999, height: 455 });
                document.body.append(frame);
                await new Promise((loaded) => { frame.onload = loaded; });
                frame.contentWindow.postMessage(state, "*");
            }""",
            [FRAME, opened["data"]["state"] | {"comm": comm}],
        )
        cards.append(tab.page.locator("iframe").nth(number).content_frame.locator(".nbt").first)
    use_all_three(*cards)
