from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.browser, pytest.mark.extended]
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.ipynb"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_runs_and_comes_alive(lab, path):
    # transformers imports torchao where it is installed, as it is here, and that prints warnings.
    before = ["%%capture\nimport torchao"] if "transformers" in path.read_text() else []
    lab.create(*before, *nbformat.read(path, 4).cells)
    lab.command("notebook:run-all-cells")
    outputs = lab.panel(
        "return panel.content.model.toJSON().cells.flatMap(cell => cell.outputs ?? [])"
    )
    assert [
        out for out in outputs if out["output_type"] == "error" or out.get("name") == "stderr"
    ] == []
    assert sum("nbt-hub" in out.get("data", {}).get("text/html", "") for out in outputs) >= 4
    expect(lab.page.locator(".nbt-live:visible").first).to_be_visible()
