import io

import nbformat
import numpy as np
import PIL.Image
import pytest
import torch
from helpers import decode
from lab import WAIT, settle
from playwright.sync_api import expect

import nbtensor
from browser.test_tensor_view import SETUP, hover

pytestmark = pytest.mark.browser
SHAPE = (4, 6, 30, 40)


def explore(card, *panels):
    for name in ("explore", *panels):
        card.get_by_label(name, exact=True).click()
    return card


def readout(card, dx=3, dy=3):
    """The index and value under the pointer, with the index as numpy would take it."""
    hover(card, dx, dy)
    index, value = card.get_by_role("tooltip").locator("code").inner_text().split(" = ")
    return eval(f"np.s_{index}"), float(value)


def type_slices(card, text):
    card.get_by_label("slice", exact=True).fill(text)
    card.get_by_label("slice", exact=True).press("Enter")


@pytest.mark.parametrize("cache_bytes", [0, 2**28], ids=["in the kernel", "in the browser"])
@pytest.mark.extended
def test_values_follow_every_kind_of_axis_change(lab, cache_bytes):
    x = torch.randn(SHAPE).numpy()
    lab.create(
        SETUP,
        f"%nbtensor cache_bytes={cache_bytes}\nx = torch.randn({SHAPE})\n"
        "nbtensor.view(x, dims='layer head query key', labels={'key': ['a', 'b'] * 20})",
    ).run(0, 1)
    card = explore(lab.live(1))

    def role(axis, value):
        card.get_by_label(f"role of {axis}").select_option(value)

    def check(reduce=np.float32):
        index, value = readout(card)
        assert value == pytest.approx(reduce(x[index]), rel=1e-5)
        return index

    card.get_by_label("slide head").fill("4")
    assert check()[1] == 4
    expect(card.get_by_role("tooltip")).to_contain_text("key " + "ab"[check()[3] % 2])
    assert card.locator(".along span").all_inner_texts()[0] == "a"
    role("query", "columns")
    assert readout(card, 3, 30)[0][3] > check()[3]
    role("layer", "rows")
    check()
    role("head", "panels")
    assert readout(card, -100, -20)[0][1] != check()[1]
    for name, reduce in {
        "mean": np.mean,
        "max": lambda part: abs(part).max(),
        "rms": lambda part: np.sqrt(np.mean(part**2)),
    }.items():
        role("head", name)
        assert check(reduce)[1] == slice(None)
    card.get_by_label("copy as Python").click()
    expect(card.get_by_role("alert")).to_contain_text("x[")
    copied = eval(lab.page.evaluate("navigator.clipboard.readText()"), {"x": torch.from_numpy(x)})
    expect(card.locator(".selection")).to_contain_text(f"max {copied.max():.4g}")

    type_slices(card, "x[-1, 2, 25:3:-3, ::2]")
    index = check()
    assert (index[:2], index[2] % 3, index[3] % 2) == ((3, 2), 1, 0)
    expect(card.locator(".selection")).to_contain_text(f"min {x[-1, 2, 25:3:-3, ::2].min():.4g}")
    type_slices(card, "1, 1, 7")
    assert check()[:3] == (1, 1, 7)
    type_slices(card, "alert(1)")
    expect(card.get_by_role("alert")).to_contain_text("is no index or slice")


@pytest.mark.extended
def test_find_profiles_distribution_and_values(lab):
    x = torch.randn(3, 600, 700)
    x[:, :, 447] *= 50
    lab.create(
        SETUP,
        "x = torch.randn(3, 600, 700); x[:, :, 447] *= 50\n"
        "x[1, 5, 6] = torch.nan; x[2, 7, 8] = torch.inf; x",
    ).run(0, 1)
    card = explore(lab.live(1), "profiles")
    expect(card.get_by_label("top of axis 2").locator("b").first).to_have_text("447")

    card.get_by_label("distribution").click()
    card.get_by_label("count exactly").click()
    expect(card.locator(".distribution")).to_contain_text("all 420,000 finite values")
    histogram = card.get_by_label("histogram").last
    histogram.drag_to(
        histogram, source_position={"x": 280, "y": 40}, target_position={"x": 330, "y": 40}
    )
    expect(card.locator(".ends").first).to_contain_text("≥")

    card.get_by_label("values", exact=True).click()
    grid = card.get_by_label("scroll the values")
    expect(grid.locator("td").first).to_be_visible()
    grid.evaluate("grid => grid.scrollTo(1e7, 1e7)")
    expect(grid.locator("td").last).to_have_text(str(x.numpy()[0, -1, -1]))
    grid.locator("td").last.click()
    for key in ("Shift+ArrowUp", "Shift+ArrowLeft", "Control+c"):
        lab.page.keyboard.press(key)
    expect(card.get_by_text("copied [0, 598:600, 698:700]")).to_be_visible()
    copied = np.loadtxt(io.StringIO(lab.page.evaluate("navigator.clipboard.readText()")), "f4")
    assert np.array_equal(copied, x[0, -2:, -2:])

    card.get_by_label("find", exact=True).click()
    tooltip = card.get_by_role("tooltip")
    for label, expected in (
        ("next", "[1, 5, 6] = nan"),
        ("next", "[2, 7, 8] = inf"),
        ("previous", "[1, 5, 6]"),
    ):
        card.get_by_label(f"{label} NaN or infinity").click()
        expect(tooltip).to_contain_text(expected)
    card.get_by_label("go to the minimum").click()
    expect(tooltip).to_contain_text(f"447] = {x.numpy().min()!s}")
    card.get_by_label("list the largest").click()
    expect(card.get_by_role("button", name="447] =")).to_have_count(10)


def test_profiles_look_through_the_sliders_and_lists_do_not_go_stale(saved):
    x = -torch.rand(5, 20, 300) - 1
    x[3, :, 138], x[0, :, 55] = -90, -0.5
    card = explore(saved(nbtensor.view(x, dims="layer token channel")), "profiles", "find")
    top = card.get_by_label("top of channel").locator("b").first
    expect(top).to_have_text("138")
    card.get_by_label("profile of").select_option("max")
    expect(top).to_have_text("55")
    card.get_by_label("list the largest").click()
    listed = card.get_by_role("button", name="138] =")
    listed.first.click()
    expect(listed).to_have_count(10)
    card.get_by_label("role of layer").select_option("mean")
    expect(listed).to_have_count(0)

    card.get_by_label("colour", exact=True).click()
    card.page.set_viewport_size({"width": 420, "height": 900})
    card.page.wait_for_function("document.documentElement.scrollWidth <= 420")


def canvas_pixels(card):
    settle(card)
    return decode(card.locator("canvas").first.evaluate("canvas => canvas.toDataURL()")).astype(int)


@pytest.fixture
def saved(browser, tmp_path):
    with browser.new_context(offline=True) as context:

        def open_page(view):
            view.save(tmp_path / "page.html")
            page = context.new_page()
            page.goto((tmp_path / "page.html").as_uri())
            expect(page.locator(".nbt")).to_contain_class("nbt-live")
            return page.locator(".nbt")

        yield open_page


def test_the_live_picture_is_the_cards(saved):
    masked = torch.randn(40, 40) + torch.full((40, 40), -1e9).triu(1)
    for x in (
        torch.randn(30, 40),
        -torch.rand(30, 40),
        torch.randint(5, (30, 40)),
        masked,
        torch.randn(352, 352),
        (torch.rand(1760, 176) < 0.9).float(),
        torch.randint(3, (88, 88)).repeat_interleave(4, 0).repeat_interleave(4, 1),
    ):
        card = saved(nbtensor.view(x))
        static = decode(card.locator(".nbt-picture img").get_attribute("src")).astype(int)
        assert abs(canvas_pixels(card) - static).mean() < 3


@pytest.mark.parametrize("highest", [3, 255])
def test_a_class_keeps_its_colour_when_it_is_pooled(saved, highest):
    def colours(x):
        return {*map(tuple, canvas_pixels(saved(nbtensor.view(x))).reshape(-1, 4).tolist())}

    classes = torch.tensor([0, 1, 2, highest])[torch.randint(4, (44, 44))]
    assert len(colours(classes)) == 4
    assert colours(classes) == colours(classes.repeat_interleave(16, 0).repeat_interleave(16, 1))


def test_colours_and_images_offline(saved):
    card = explore(saved(nbtensor.view(torch.logspace(-6, 0, 40).expand(20, 40))), "colour")
    card.get_by_label("colour map").select_option("gray")
    assert canvas_pixels(card)[5, :, 0].mean() < 50
    card.get_by_label("colour scale").select_option("log")
    assert canvas_pixels(card)[5, :, 0].mean() == pytest.approx(128, abs=6)

    photo = torch.randint(256, (40, 40, 3), dtype=torch.uint8)
    card = explore(saved(nbtensor.view(photo.permute(2, 0, 1))), "image")
    pixels = canvas_pixels(card)
    shrunk = PIL.Image.fromarray(pixels.astype("u1")).resize((40, 40), PIL.Image.Resampling.NEAREST)
    assert np.array_equal(np.array(shrunk)[..., :3], photo)


def test_pooling_scales_for_panels_and_the_threshold(saved):
    x = torch.zeros(2, 400, 400)
    x[0, ::2], x[1, ::2], x[1, 7, 9] = 1, 100, -150
    card = explore(saved(nbtensor.view(x, colormap="gray")), "colour", "find")
    card.get_by_label("role of axis 0").select_option("panels")
    card.get_by_label("colour range").select_option("full")
    assert canvas_pixels(card)[60, 40, 0] == 0
    card.get_by_label("colour scale").select_option("symlog")
    assert canvas_pixels(card)[60, -40, 0] > 220
    card.get_by_label("colour panels").select_option("separate")
    assert canvas_pixels(card)[60, 40, 0] > 100
    card.get_by_label("colour pooling").select_option("min")
    expect(card.get_by_text("minimum in each")).to_be_visible()
    card.get_by_label("threshold", exact=True).fill("120")
    card.get_by_label("next beyond the threshold").click()
    expect(card.get_by_role("tooltip")).to_have_text("[1, 7, 9] = -150.0")


def test_a_large_saved_tensor_says_what_was_pooled(saved):
    x = torch.zeros(3000, 3000)
    x[2001, 1234] = torch.nan
    card = saved(nbtensor.view(x))
    expect(card.get_by_text("saved as the most extreme value of each 2×2 block")).to_be_visible()
    card.get_by_text("1 NaN at [2001, 1234]").click()
    expect(card.get_by_role("tooltip")).to_have_text("[2000:2002, 1234:1236] = nan")


@pytest.mark.extended
def test_small_and_embedded_views_need_no_kernel(lab):
    lab.create(
        SETUP,
        "x = torch.arange(5 * 20 * 20.0).reshape(5, 20, 20); x",
        "nbtensor.view(x, embed=True)",
        WAIT,
    ).run(0, 1, 2)
    x = np.arange(2000.0).reshape(5, 20, 20)

    def check(card):
        explore(card).get_by_label("role of axis 0").select_option("mean")
        index, value = readout(card)
        assert value == x[index].mean()

    card = lab.live(1)
    with lab.busy(3):
        check(card)
    lab.save()
    lab.restart()
    lab.reload()
    check(lab.live(2))
    assert "<script" not in nbformat.read(lab.path, 4).cells[1].outputs[0].data["text/html"]


@pytest.mark.extended
def test_a_click_picks_the_value_under_the_pointer_and_a_drag_picks_none(lab):
    lab.create(SETUP, "w = nbtensor.view(torch.randn(90, 90)).widget(); w", "w.clicked").run(0, 1)
    card, mouse = lab.live(1), lab.page.mouse
    # A page's layout seldom puts a card on a whole pixel.
    card.evaluate("card => card.style.marginLeft = '0.5px'")
    card.get_by_label("zoom in").click()

    def clicked():
        lab.page.wait_for_timeout(300)
        lab.run(2)
        return lab.output(2)

    # Both sides of the edge between two cells, a fraction of a pixel apart.
    first, _ = hover(card)
    inside, outside = 0, 32
    while outside - inside > 1 / 4:
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if hover(card, middle)[0] == first else (inside, middle)
    for offset in (inside, outside):
        index, _ = hover(card, offset)
        mouse.down()
        mouse.up()
        expect(clicked()).to_contain_text(str(index))

    box = card.locator("canvas").first.bounding_box()
    mouse.move(box["x"] + 40, box["y"] + 40)
    mouse.down()
    mouse.move(box["x"] + 40, box["y"] + 90)
    mouse.up()
    expect(clicked()).to_contain_text(str(index))


@pytest.mark.extended
def test_a_widget_is_observed_and_updated_in_place(lab):
    lab.create(
        SETUP,
        "x = torch.arange(3 * 90 * 90.0).reshape(3, 90, 90)\nw = nbtensor.view(x).widget(); w",
        "print(w.selection, w.clicked)",
        "w.selection = '[2, 10:, :]'",
        f"w.update(-x)\n{WAIT}",
    ).run(0, 1)
    card = lab.live(1)
    card.get_by_label("next on axis 0").click()
    card.get_by_label("zoom in").click()
    index, _ = hover(card, 3, 3)
    lab.page.mouse.down()
    lab.page.mouse.up()
    lab.page.wait_for_timeout(500)
    lab.run(2)
    expect(lab.output(2)).to_have_text(f"[1, :, :] {index}")

    lab.run(3)
    expect(card.get_by_label("axis 0", exact=True)).to_have_value("2")
    card.get_by_label("zoom in").click()
    index, value = hover(card, 3, 3)
    with lab.busy(4):
        expect(card).to_contain_text("min −24299")
        assert hover(lab.live(1), 3, 3) == (index, f"-{value}")
