import pytest
from lab import settle
from playwright.sync_api import expect

from browser.test_tensor_view import SETUP, hover

pytestmark = pytest.mark.browser


def test_the_tree_loads_lazily_and_a_sequence_opens_in_the_full_view(lab):
    lab.create(
        SETUP,
        "x = torch.arange(60_000 * 19.0).reshape(60_000, 19); x[45_003, 4] = torch.nan\n"
        "nbtensor.view(x, lengths=[[100] * 100, [6] * 10_000])",
    ).run(0, 1)
    card = lab.live(1)
    opened = card.locator(".nbt-opened")
    card.get_by_text("sequence 7500, position 3").click()
    expect(opened.get_by_role("tooltip")).to_have_text("[3, 4] = nan")

    card.get_by_text("sequences", exact=True).click()
    expect(card.locator(".nbt-leaf-7500")).to_be_visible()
    card.locator(".nbt-gap-0-1-75").click()
    expect(card.locator(".nbt-leaf-203")).to_have_count(0)
    card.get_by_text("2 100 sequences, 600 rows", exact=True).click()
    card.locator(".nbt-leaf-203").click()
    expect(opened).to_contain_text("sequence 203")
    (row, column), value = hover(opened, 3, 3)
    assert float(value) == (203 * 6 + row) * 19 + column

    opened.get_by_label("next on sequence").click()
    expect(opened).to_contain_text("sequence 204")
    opened.get_by_label("close").click()
    expect(opened).to_have_count(0)


@pytest.mark.extended
def test_a_sparse_pattern_zooms_down_to_its_entries(lab):
    lab.create(
        SETUP,
        "import scipy.sparse, numpy as np\nn = 10**6\n"
        "scipy.sparse.diags_array([np.arange(n) + 1.0], offsets=[0], format='csr')",
    ).run(0, 1)
    card = lab.live(1)
    expect(card).to_contain_text("1,000,000 values stored")
    (row, column), value = hover(card, 1, 1)
    assert (row, float(value)) == (column, row + 1)
    for _ in range(12):
        box = card.locator("canvas").bounding_box()
        side = min(box["width"], box["height"]) / 2
        card.locator("canvas").dblclick(position={"x": side, "y": side})
        settle(card)
    expect(card.get_by_text("one cell for each value")).to_be_visible()
    (row, column), value = hover(card)
    assert float(value) == (row + 1) * (row == column)
    # Half a pixel at the start is thousands of cells at the end, so go back to the diagonal.
    card.get_by_label("explore").click()
    card.get_by_label("slice", exact=True).fill(f"{row}, {row}")
    card.get_by_label("slice", exact=True).press("Enter")
    seen = [hover(card, dx, dy) for dx in (-64, 0, 64) for dy in (-25, 0)]
    assert all(float(value) == (row + 1) * (row == column) for (row, column), value in seen)
    assert {float(value) > 0 for _, value in seen} == {True, False}


def test_a_finding_in_the_gradient_opens_the_gradient(lab):
    lab.create(
        SETUP, "w = torch.ones(30, 40); w[7, 9] = -1; w.requires_grad_().sqrt().sum().backward(); w"
    ).run(0, 1)
    card = lab.live(1)
    card.get_by_text("gradient: 1 NaN at [7, 9]").click()
    expect(card.get_by_role("tooltip")).to_have_text("[7, 9] = nan")
