"""Under a watch, an explanation has the earlier line, and a device's indices are checked."""

import gc
import weakref

import pytest
import torch
from crashes import CRASHES, UNRELATED
from helpers import bundle, run, scanning
from IPython.utils.capture import capture_output
from short_crashes import SHORT_CRASHES, run_source

import nbtensor

pytestmark = pytest.mark.filterwarnings("ignore:Using a target size", "ignore::DeprecationWarning")


def watched(function, *arguments, **keywords):
    with pytest.raises(Exception) as caught, nbtensor.watch() as w:  # noqa: PT011
        function(*arguments, **keywords)
    return w, caught.value


@pytest.mark.parametrize("name", CRASHES)
def test_everyday_errors_have_their_cause(name):
    case = CRASHES[name]
    w, error = watched(case.run)
    found = w.explanation
    assert (found.kind, found.line) == (case.kind, case.line)
    assert case.cause is None or (found.cause.filename, found.cause.line) == (
        found.filename,
        case.cause,
    )
    assert str(nbtensor.explain(error)) == str(found)
    assert str(error) == str(case.error())
    assert not w.ok
    assert found.message in " ".join(str(w).split())


@pytest.mark.parametrize("name", UNRELATED)
def test_unrelated_errors_get_nothing(name):
    assert watched(UNRELATED[name].run)[0].explanation is None


def test_a_watch_explains_all_that_is_explained_without_one():
    for source, kind, _ in SHORT_CRASHES:
        found = watched(run_source, source)[0].explanation
        assert (found and found.kind) == kind, source


@pytest.mark.parametrize(
    "source",
    [
        """
x = nn.Conv2d(1, 8, 1)(r(2, 1, 4, 4))
x = x.view(-1, 64)  # cause
x = nn.Linear(64, 3)(x)
F.cross_entropy(x.relu(), t([0, 1]))
""",
        """
x = r(2, 3)
x = nn.Linear(3, 5)(x)  # cause
x = F.dropout(x.relu())
nn.Linear(4, 1)(x)
""",
        """
x = torch.from_numpy(np.ones((2, 3)))  # cause
x = (x * 2).T.flatten()
nn.Linear(6, 1)(x)
""",
        """
net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 1))
optimizer = torch.optim.SGD(net.parameters(), 0.1, foreach=True)
loss = net(r(3)).sum()
loss.backward(retain_graph=True)
optimizer.step()  # cause
loss.backward()
""",
        """
def attend(x):
    weights = x.softmax(0)
    weights[0] = 0  # cause
    return weights * x
attend(r(3, requires_grad=True)).sum().backward()
""",
        """
net = nn.Linear(3, 3)
def predict(x):
    return net(x).detach()  # cause
predicted = predict(r(3))
with torch.no_grad():
    target = net(r(3))
F.mse_loss(predicted, target).backward()
""",
        """
scores = nn.Linear(8, 6)(r(4, 5, 8))
predicted = scores.argmax(1)  # cause
predicted == r(4, 5)
""",
    ],
    ids=["batch", "features", "dtype", "update", "write", "cut", "reduced"],
)
def test_the_cause_is_followed_through_later_lines(source):
    assert watched(run_source, source)[0].explanation.cause.source.endswith("# cause")


def test_the_result_of_the_users_own_function_has_its_shape():
    w, _ = watched(run_source, "x = r(3, 4); block = lambda x: x[:, :2]\nblock(x) + x")
    assert w.explanation.operands[0] == ("block(x)", (3, 2), "float32", "cpu")


def test_a_block_with_no_error_has_none_and_a_watch_holds_no_operand():
    with nbtensor.watch() as w:
        x = torch.ones(2, 3)
        with pytest.raises(RuntimeError):
            x @ x
        gone = weakref.ref(x)
        del x
        gc.collect()
        assert gone() is None
    assert w.explanation is None


def test_an_oom_has_its_diagnosis():
    w, _ = watched(torch.empty, 2**50)
    assert w.explanation.kind == "memory"
    assert "4 PiB" in w.explanation.message


def test_the_card_under_a_watched_cell_has_the_cause(shell):
    run(shell, "import torch")
    with capture_output() as captured:
        run(shell, "%%watch\nx = torch.ones(2, 3)\nx = x.flatten()\nx + torch.ones(5).double()")
    assert "]:3  x = x.flatten()" in captured.outputs[-1].data["text/plain"]


INDEXING = [
    "nn.Embedding(5, 2)(i)",
    "nn.EmbeddingBag(5, 2)(i[None])",
    "F.cross_entropy(r(3, 5), i)",
    "F.cross_entropy(r(1, 5, 3), i[None])",
    "r(5)[i]",
    "r(2, 5)[:, i]",
    "r(5)[i] = 0",
    "r(5).gather(0, i)",
    "r(5).scatter_(0, i, 1.0)",
    "r(5).scatter_add(0, i, r(3))",
    "r(5).index_select(0, i)",
    "r(5).index_add_(0, i, r(3))",
]


@pytest.mark.parametrize("source", INDEXING)
def test_on_a_device_an_index_is_checked_before_the_kernel(source):
    with scanning(on_device=True):
        with nbtensor.watch():
            run_source(source, i=torch.tensor([0, 4, 2]))
        w, error = watched(run_source, source, i=torch.tensor([0, 5, 2]))
    assert type(error) is IndexError
    assert "holds 5 at [" in str(error)
    assert "before the kernel" in str(error)
    assert (w.explanation.kind, w.explanation.line, w.ok) == ("index", 1, False)
    assert w.explanation.message.startswith("`i")


@pytest.mark.parametrize(
    "source",
    [
        "F.binary_cross_entropy(p, torch.ones(3))",
        "F.binary_cross_entropy(torch.rand(3), p)",
        "torch.multinomial(p, 1)",
    ],
)
@pytest.mark.parametrize("bad", [-0.5, float("nan")])
def test_on_a_device_a_probability_is_checked_before_the_kernel(source, bad):
    with scanning(on_device=True):
        with nbtensor.watch():
            run_source(source, p=torch.tensor([0, 1, 0.5]))
        w, error = watched(run_source, source, p=torch.tensor([0, bad, 0.5]))
    assert type(error) is RuntimeError
    assert "before the kernel" in str(error)
    assert (w.explanation.kind, w.explanation.line, w.ok) == ("value", 1, False)
    assert "at [1]" in w.explanation.message


def test_a_kernels_failed_assertion_blames_no_operand_and_leads_to_a_watch():
    with pytest.raises(RuntimeError) as raised:
        raise RuntimeError("CUDA error: device-side assert triggered\nCUDA kernel errors might be")
    explanation = nbtensor.explain(raised.value)
    assert (explanation.kind, explanation.operands) == ("device", ())
    assert "Restart Python" in str(explanation)
    assert "nbtensor.watch()" in str(explanation)


def test_a_failed_assertion_is_no_error_of_a_block_or_a_display(shell, monkeypatch, caplog):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: device-side assert triggered")

    monkeypatch.setattr("nbtensor.scan.dense.Scan.run", fail)
    monkeypatch.setattr("nbtensor.nonfinite.provenance.holds_nonfinite", fail)
    assert "Restart Python" in bundle(shell, torch.ones(300, 300))["text/plain"]
    with nbtensor.watch() as w:
        torch.ones(2).exp()
    assert "a kernel on the GPU failed an assertion" in w.unchecked[0]
    assert not w.ok
    assert caplog.records == []


def test_what_a_device_accepts_passes_the_check():
    with scanning(on_device=True), nbtensor.watch() as w:
        run_source("""
F.cross_entropy(r(2, 5), t([-100, 4])); F.nll_loss(r(2, 5), t([9, 4]), ignore_index=9)
r(5)[t([-5])]; r(5)[r(5) > 0]; r(5)[t([], dtype=torch.long)]; r(2, 3, 5)[..., t([4])]
r(2, 3, 5)[r(2, 3) > 0, t([4])]; r(5).index_fill(0, t([-1]), 0); r(5).gather(-1, t([4]))
""")
    assert w.ok
