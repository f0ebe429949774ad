import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_a_refresh_lists_a_new_tensor_and_keeps_the_order(lab):
    lab.create(
        "%load_ext nbtensor\nimport torch\nzebra = torch.zeros(2**20); apple = torch.zeros(2**10)",
        "%memory",
        "mango = torch.zeros(2**22)",
    ).run(0, 1)
    card = lab.live(1)
    names = card.locator(".nbt-row > span:first-child")
    expect(names).to_have_text(["zebra", "apple"])
    card.get_by_role("button", name="variable").click()
    expect(names).to_have_text(["apple", "zebra"])
    lab.run(2)
    card.get_by_role("button", name="refresh").click()
    expect(names).to_have_text(["apple", "mango", "zebra"])
    expect(card.locator(".nbt-row").nth(1)).to_contain_text("16 MiB")
    card.get_by_role("button", name="bytes").click()
    expect(names).to_have_text(["mango", "zebra", "apple"])
