"""A real JupyterLab on loopback, and a real Chromium to drive it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.parse import urlparse

import nbformat
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
WAIT = "import os, time\nwhile os.path.exists('wait'): time.sleep(0.05)"


def private_environment(home):
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    return os.environ | {name: str(home / name.lower()) for name in names}


def write_notebook(path, *sources):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(s) for s in sources])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, path)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("NBTENSOR_CHROMIUM") or shutil.which("chromium"),
            args=[
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-quic",
            ],
        )
        yield browser
        browser.close()


class Server:
    def __init__(self, home):
        self.root, self.token = home / "notebooks", secrets.token_hex(8)
        self.root.mkdir()
        self.environment = private_environment(home)
        settings = home / "jupyter_config_dir/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        with (home / "server.log").open("w") as log:
            self._process = subprocess.Popen(
                [
                    *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
                    *("--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={self.token}"),
                    "--LabApp.expose_app_in_browser=True",
                    "--LabApp.extension_manager=readonly",
                    "--LabApp.news_url=None",
                    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
                ],
                cwd=self.root,
                env=self.environment,
                stdout=log,
                stderr=log,
            )
        info = home / "jupyter_runtime_dir" / f"jpserver-{self._process.pid}.json"
        while not (info.exists() and info.read_text().endswith("}")):
            assert self._process.poll() is None, (home / "server.log").read_text()
            time.sleep(0.1)
        self.url = json.loads(info.read_text())["url"]

    def stop(self):
        self._process.terminate()
        self._process.wait()


class Lab:
    """One browser page with one notebook."""

    def __init__(self, browser, server, *, width=1200, height=1400, density=1):
        self.server, self.errors, self.outside = server, [], []
        self.context = browser.new_context(
            viewport={"width": width, "height": height}, device_scale_factor=density
        )
        self.context.route(lambda url: urlparse(url).hostname != "127.0.0.1", self._refuse)
        self.page = self.context.new_page()
        self.page.on("pageerror", self._note_error)

    def _refuse(self, route):
        self.outside.append(route.request.url)
        route.abort()

    def _note_error(self, error):
        # anywidget loads our bundle from a blob, which tells our errors from JupyterLab's.
        if "blob:" in (error.stack or ""):
            self.errors.append(error.stack)

    def create(self, *sources):
        self.path = self.server.root / f"{secrets.token_hex(4)}.ipynb"
        write_notebook(self.path, *sources)
        return self.open(self.path)

    def open(self, path):
        self.path = path
        workspace = secrets.token_hex(4)
        self.page.goto(
            f"{self.server.url}lab/workspaces/{workspace}/tree/{path.name}"
            f"?token={self.server.token}"
        )
        self._wait_for_kernel()
        self.page.evaluate("jupyterapp.shell.collapseLeft()")
        return self

    def reload(self):
        self.open(self.path)

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'",
            timeout=90_000,
        )

    def panel(self, script):
        return self.page.evaluate(
            f"async () => {{ const panel = jupyterapp.shell.currentWidget; {script} }}"
        )

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def run(self, *cells, wait=True):
        for cell in cells:
            self.panel(
                f"panel.content.deselectAll(); panel.content.activeCellIndex = {cell};"
                f"{'await' * wait} jupyterapp.commands.execute('notebook:run-cell');"
            )

    @contextmanager
    def busy(self, cell):
        """Run a cell that ends with WAIT, and keep it running for the length of the block."""
        flag = self.server.root / "wait"
        flag.touch()
        try:
            self.run(cell, wait=False)
            self.page.wait_for_function(
                "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'busy'"
            )
            yield
        finally:
            flag.unlink()
        self._wait_for_kernel()

    def save(self):
        self.panel("await panel.context.save();")

    def restart(self):
        self.panel("await panel.sessionContext.restartKernel();")
        self._wait_for_kernel()

    def output(self, cell):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(cell).locator(".jp-OutputArea")

    def card(self, cell):
        return self.output(cell).locator(".nbt")

    def live(self, cell):
        """The card of a cell, once it is live and has drawn its tile."""
        card = self.card(cell)
        card.scroll_into_view_if_needed()
        expect(card).to_contain_class("nbt-live")
        settle(card)
        return card

    def close(self):
        self.page.evaluate("window.jupyterapp?.shell.currentWidget?.sessionContext?.shutdown()")
        self.context.close()


def settle(card):
    """Wait until every picture of a live card shows the tile that it wants."""
    card.evaluate(
        "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
    )
    expect(card.locator("canvas[tabindex]:not([aria-busy=false])")).to_have_count(0)
