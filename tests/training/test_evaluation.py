"""A track reads the program's own evaluation, and its figures are the program's own."""

import copy
import itertools
import multiprocessing
import re
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from reported_runs import batches, blobs, mlp
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from nbtensor import NbtensorError, dump, load, track, view
from nbtensor.torch_internals.dispatch import has_modes

pytestmark = pytest.mark.extended


def by_a_loss(scores, y):
    F.cross_entropy(scores, y)


def by_a_module(scores, y):
    nn.CrossEntropyLoss()(scores, y)


def by_comparing(scores, y):
    (y == scores.softmax(1).max(1).indices).sum()


def by_both(scores, y):
    by_comparing(scores, y)
    by_a_loss(scores, y)


def by_one_hot_labels(scores, y):
    scores.argmax(1).eq(F.one_hot(y).argmax(1)).float().mean()


def classifying(
    scoring=by_both,
    spoil=lambda x, y: (x, y),
    mode=torch.no_grad,
    loss=F.cross_entropy,
    size=100,
    after=lambda: None,
):
    """Returns the track, the true accuracy in evaluation, and the model."""
    torch.manual_seed(0)
    x, y = blobs(800, 16, 4)
    held_out = spoil(x[400:], y[400:])
    model = mlp(16, 32, 4)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    with track(model) as t:
        for _ in range(4):
            for xb, yb in batches(25, 32, x[:400], y[:400]):
                optimizer.zero_grad()
                loss(model(xb), yb).backward()
                optimizer.step()
            with mode():
                for xb, yb in zip(*(each.split(size) for each in held_out), strict=True):
                    scoring(model(xb), yb)
            after()
    assert not [each for each in t.unchecked if "error in nbtensor" in each]
    return t, (model(held_out[0]).argmax(1) == held_out[1]).float().mean().item(), model


def shuffled_labels(x, y):
    return x, y[torch.randperm(len(y))]


def kinds(t):
    return [(each.kind, each.follows) for each in t.findings]


@pytest.mark.parametrize(
    ("scoring", "mode"),
    [
        *((each, torch.no_grad) for each in (by_a_loss, by_a_module, by_comparing, by_both)),
        (by_one_hot_labels, torch.no_grad),
        (by_a_module, torch.inference_mode),
    ],
)
def test_the_score_is_the_programs_own_however_it_is_written(scoring, mode):
    t, accuracy, _ = classifying(scoring, mode=mode)
    assert t.ok
    assert f"after 100 steps, {accuracy:.0%} of 400 labels were right" in repr(t)
    t, accuracy, _ = classifying(scoring, shuffled_labels, mode)
    assert kinds(t) == [("evaluation_fails", None)]
    assert f"{accuracy:.0%} of 400 labels" in t.findings[0].message


@pytest.mark.parametrize(
    "scoring",
    [
        lambda scores, y: scores.numpy().argmax(1) == y.numpy(),
        lambda scores, y: (scores.argmax(1) == y)[:5].sum(),
        lambda scores, y: (scores.argmax(1) == y)[y].sum(),
        lambda scores, y: (scores.argmax(1) == y)[y == 1].sum(),
        lambda scores, y: (scores.argmax(1) == y)[y == 9].sum(),
        lambda scores, y: ((scores.argmax(1) == y) * (y + 1)).sum(),
        lambda scores, y: ((scores.argmax(1) == y) & (scores.amax(1) > 1)).sum(),
    ],
)
def test_a_score_that_is_no_accuracy_or_is_made_outside_torch_is_said_to_be_unseen(scoring):
    t, _, _ = classifying(scoring)
    assert "No evaluation score was read" in repr(t)
    assert "labels were right" not in repr(t)


@pytest.mark.parametrize(
    "scoring",
    [
        lambda scores, y: (scores.argmax(1) == y)[y < 4].sum(),
        lambda scores, y: scores.argmax(1).eq(y).masked_select(y != 4).float().mean(),
        lambda scores, y: ((scores.argmax(1) == y) & (y < 4)).sum(),
        lambda scores, y: ((y < 4) & (scores.argmax(1) == y) & (y < 5)).sum(),
        lambda scores, y: ((scores.argmax(1) == y).float() * (y < 4).float()).sum(),
        lambda scores, y: (F.cross_entropy(scores, y % 4, reduction="none") * (y < 4)).sum(),
    ],
)
@pytest.mark.parametrize("is_spoiled", [False, True])
def test_a_masked_score_counts_what_the_mask_leaves(scoring, is_spoiled):
    def padded(x, y):
        x, y = shuffled_labels(x, y) if is_spoiled else (x, y)
        return x, y.where(torch.arange(400) % 2 == 0, 4)

    t, accuracy, _ = classifying(scoring, padded)
    (percent,) = re.findall(r"(\d+)% of 200 labels were right", repr(t))
    assert int(percent) == pytest.approx(200 * accuracy, abs=0.51)
    assert kinds(t) == [("evaluation_fails", None)] * is_spoiled
    assert t.ok != is_spoiled


@pytest.mark.parametrize(
    ("scoring", "counts_it"),
    [
        (lambda scores, y: (scores.argmax(1) == y).float().mean(), True),
        (lambda scores, y: (scores.argmax(1) == y).sum() / (y >= 0).sum(), False),
        (lambda scores, y: (scores.argmax(1) == y)[y >= 0].float().mean(), False),
        (by_a_loss, False),
    ],
)
def test_an_accuracy_that_counts_padding_as_mistakes_is_named(scoring, counts_it):
    t, accuracy, _ = classifying(scoring, lambda x, y: (x, y.where(torch.arange(400) < 200, -100)))
    assert kinds(t) == [("evaluation_padding", None)] * counts_it
    said = f"it is {accuracy:.0%}, and without them" if counts_it else "of 200 labels were right"
    assert said in repr(t)


@pytest.mark.parametrize(
    ("predict", "is_wrong"),
    [
        (lambda score: score.argmax(1), True),
        (lambda score: torch.max(score.sigmoid().data, -1)[1], True),
        (lambda score: score.max(1).values > 0, False),
    ],
)
def test_the_argmax_of_one_score_is_named(predict, is_wrong):
    def scoring(scores, y):
        (predict(scores[:, :1] - scores[:, 1:].logsumexp(1, True)) == (y == 0)).sum()

    t, *_ = classifying(scoring)
    assert kinds(t) == [("evaluation_argmax", None)] * is_wrong
    assert t.ok != is_wrong


def test_a_class_that_is_hardly_ever_predicted_withholds_the_all_clear():
    def scoring(scores, y):
        predicted = scores.argmax(1)
        is_lost = (predicted == 3) & ((predicted == 3).cumsum(0) > 2)
        (predicted.masked_fill(is_lost, 0) == y).sum()

    t, *_ = classifying(scoring)
    assert "and was predicted only 8 times" in repr(t)
    assert not t.ok


def test_labels_of_minus_one_and_one_are_two_classes():
    def by_signs(scores, y):
        (scores.argmax(1) % 2 * 2 - 1 == y % 2 * 2 - 1).float().mean()

    t, *_ = classifying(by_signs)
    assert t.ok
    assert "of 400 labels were right, against" in repr(t)


@pytest.mark.parametrize("size", [100, 40, 20, 7])
def test_predictions_that_are_collected_and_then_scored_are_read_in_full(size):
    found, labels = [], []

    def collect(scores, y):
        found.append(scores.argmax(1))
        labels.append(y)

    def score():
        (torch.cat(found) == torch.cat(labels)).float().mean()
        found.clear()
        labels.clear()

    t, accuracy, _ = classifying(collect, shuffled_labels, size=size, after=score)
    assert f"{accuracy:.0%} of 400 labels were right" in repr(t)


def test_of_several_scores_of_one_output_the_worst_and_the_best_are_said():
    def for_each_mask(scores, y):
        for rows in (slice(0, 50), slice(50, 100)):
            (scores[rows].argmax(1) == y[rows]).sum()

    def spoil(x, y):
        return x, y.where(torch.arange(400) % 100 < 50, y.roll(1))

    t, _, _ = classifying(for_each_mask, spoil)
    assert (t.ok, t.findings) == (False, ())
    worst, best = map(int, re.findall(r"(\d+)% of 200 labels", repr(t)))
    assert worst < 40 < 90 < best


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_nan_in_the_evaluations_loss_is_no_all_clear(mode):
    def spoil(x, y):
        return x.index_fill(0, torch.tensor(150), torch.nan), y

    t, _, _ = classifying(by_a_module, spoil, mode)
    assert kinds(t) == [("evaluation_nan", None)]
    assert "labels were right" not in repr(t)


def test_a_score_that_has_become_worse_is_no_all_clear():
    calls = itertools.count()

    def worsening(scores, y):
        is_wrong = torch.arange(100) < 20 * (next(calls) >= 12)
        by_a_loss(scores, y.where(~is_wrong, 3 - y))

    t, accuracy, _ = classifying(worsening)
    assert (t.ok, t.findings) == (False, ())
    now, before = map(int, re.findall(r"(\d+)% of 400 labels", repr(t)))
    assert now < 82 < 100 * accuracy - 3 < before


def test_a_class_that_is_never_predicted_is_no_all_clear():
    def without_class_3(scores, y):
        return F.cross_entropy(scores, y, ignore_index=3)

    t, _, _ = classifying(loss=without_class_3)
    assert not t.ok
    assert re.search(r"Class 3 has \d+ of those labels, and was never predicted", repr(t))
    assert "has ignore_index=3" in repr(t)
    unscored, _, _ = classifying(lambda *_: None, loss=without_class_3)
    assert "The loss ignores label 3" in repr(unscored)
    scored_alike, _, _ = classifying(without_class_3, loss=without_class_3)
    assert "The loss ignores label 3" in repr(scored_alike)
    assert "wrong kind of loss input" not in repr(scored_alike)


@pytest.mark.parametrize("is_in_training_mode", [True, False])
def test_an_evaluation_after_every_step_is_not_taken_for_making_data(is_in_training_mode):
    x, y = blobs(400, 16, 4)
    model = nn.Sequential(nn.Dropout(), mlp(16, 32, 4))
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    with track(model) as t:
        for _ in range(80):
            optimizer.zero_grad()
            F.cross_entropy(model.train()(x[:200]), y[:200]).backward()
            optimizer.step()
            with torch.no_grad():
                F.cross_entropy(model.train(is_in_training_mode)(x[200:]), y[200:])
    assert kinds(t) == [("wrong_mode", None)] * is_in_training_mode
    assert t.unchecked == ()


def test_inputs_of_another_scale_are_the_cause():
    t, _, _ = classifying(spoil=lambda x, y: (x / 255, y))
    assert kinds(t) == [("evaluation_inputs", None), ("evaluation_fails", "evaluation_inputs")]
    t, _, _ = classifying(lambda *_: None, lambda x, y: (x * 4, y), torch.inference_mode)
    assert kinds(t) == [("evaluation_inputs", None)]


def test_a_long_evaluation_in_class_order_is_read_throughout():
    t, _, _ = classifying(spoil=lambda x, y: (x[y.argsort()], y.sort().values), size=4)
    assert t.ok
    assert 60 < int(re.search(r"of (\d+) labels were right", repr(t))[1]) < 200


def test_a_poor_score_beside_a_training_loss_near_zero_is_no_all_clear():
    t, _, _ = classifying(spoil=lambda x, y: (x, y.where(torch.arange(400) % 2 == 0, y.roll(1))))
    assert (t.ok, t.findings) == (False, ())
    assert "may overfit" in repr(t)


def test_a_good_score_earns_the_all_clear_that_the_loss_does_not():
    def noisy(scores, y):
        return F.cross_entropy(scores, y.where(torch.rand(len(y)) < 0.6, torch.randint_like(y, 4)))

    assert classifying(loss=noisy)[0].ok
    t, _, _ = classifying(lambda *_: None, loss=noisy)
    assert not t.ok
    assert "it was still" in repr(t)


def test_a_score_at_chance_is_no_all_clear_under_a_loss_of_its_own():
    def hinge(scores, y):
        return F.multi_margin_loss(scores, y)

    assert classifying(loss=hinge)[0].ok
    t, _, _ = classifying(spoil=shuffled_labels, loss=hinge)
    assert (t.ok, t.findings) == (False, ())
    assert "No all-clear. In the evaluation" in repr(t)


@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss, nn.HuberLoss()])
@pytest.mark.parametrize("is_shifted", [False, True])
def test_the_error_of_numbers_is_held_against_a_constant_for_each_column(loss, is_shifted):
    x = torch.randn(600, 8)
    y = x[:, :2] + torch.tensor([0.0, 3.0])
    targets = y[400:].roll(int(is_shifted), 0)
    model = nn.Linear(8, 2)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    with track(model) as t:
        for xb, yb in batches(100, 32, x[:400], y[:400]):
            optimizer.zero_grad()
            F.mse_loss(model(xb), yb).backward()
            optimizer.step()
        with torch.no_grad():
            loss(predicted := model(x[400:]), targets)
    assert t.ok != is_shifted
    assert "evaluation_inputs" not in [each.kind for each in t.findings]
    own, chance = map(float, re.search(r"was (\S+), against (\S+) for", repr(t)).groups())
    assert own == pytest.approx(F.mse_loss(predicted, targets).sqrt().item(), rel=0.05)
    assert chance == pytest.approx(targets.var(0).mean().sqrt().item(), rel=0.05)


def test_targets_of_another_scale_are_the_cause():
    x = torch.randn(600, 8)
    model = nn.Linear(8, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    with track(model) as t:
        for (xb,) in batches(100, 32, x):
            optimizer.zero_grad()
            F.mse_loss(model(xb), xb[:, :1]).backward()
            optimizer.step()
        with torch.no_grad():
            F.mse_loss(model(x), 500 + 60 * x[:, :1])
    assert kinds(t) == [("evaluation_inputs", None), ("evaluation_fails", "evaluation_inputs")]


def test_an_output_that_serves_as_a_target_is_no_evaluation():
    model = mlp(16, 8, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with track(model) as t:
        for _ in range(40):
            own = model(torch.randn(64, 16))
            with torch.no_grad():
                target = model(torch.randn(64, 16))
            optimizer.zero_grad()
            F.mse_loss(own, target).backward()
            optimizer.step()
    assert "No evaluation score was read" in repr(t)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, nullcontext])
def test_the_programs_own_mode_works_after_an_evaluation(mode):
    flops = []

    def count():
        with FlopCounterMode(display=False) as counter:
            torch.ones(2, 3) @ torch.ones(3, 4)
        flops.append(counter.get_total_flops())

    classifying(mode=mode, after=count)
    assert flops == [48] * 4
    assert not has_modes()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_that_is_forked_after_an_evaluation_is_not_observed():
    seen = []

    def fork():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            seen.append((has_modes(), pool.apply(has_modes)))

    classifying(after=fork)
    assert seen == [(True, False)] * 4


def test_a_stored_track_keeps_its_evaluation(tmp_path):
    t, _, _ = classifying(spoil=shuffled_labels)
    dump(t, tmp_path / "track.json")
    stored = view(tmp_path / "track.json").findings
    assert stored == tuple(replace(each, filename=stored[0].filename) for each in t.findings)
    assert stored[0].filename == "tests/training/test_evaluation.py"
    with pytest.raises(NbtensorError, match="stored track"):
        load(tmp_path / "track.json")


def test_an_accuracy_that_broadcasts_is_named():
    t, _, _ = classifying(lambda scores, y: (scores.argmax(1, keepdim=True) == y).float().mean())
    assert [each.kind for each in t.findings] == ["evaluation_broadcast"]
    assert "[100, 1] is compared with [100]" in repr(t)
    for_each_sample, _, _ = classifying(lambda scores, y: (scores.argmax(1)[:, None] == y).sum(1))
    assert for_each_sample.findings == ()


def regressing(evaluate, loss=F.mse_loss, targets=lambda x: x[:, :1]):
    torch.manual_seed(0)
    model = mlp(16, 32, 1)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    with track(model) as t:
        for _ in range(150):
            x = torch.randn(32, 16)
            optimizer.zero_grad()
            loss(model(x), targets(x)).backward()
            optimizer.step()
        x = torch.randn(200, 16)
        with torch.no_grad():
            evaluate(model.eval(), x, targets(x))
    with torch.no_grad():
        return t, model(x), targets(x)


@pytest.mark.parametrize("size", [torch.square, torch.abs, lambda error: error**2])
def test_an_error_that_is_written_by_hand_is_read(size):
    t, found, y = regressing(lambda model, x, y: size(y - model(x)).mean())
    assert f"the rms error of 200 targets was {(found - y).square().mean().sqrt():.2g}," in repr(t)


@pytest.mark.parametrize("is_raw", [False, True])
def test_predictions_that_are_scaled_back_leave_the_blame_with_the_inputs(is_raw):
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.kinds, self.body = nn.Embedding(4, 2), mlp(5, 32, 1)

        def forward(self, ids, x):
            return self.body(torch.cat([self.kinds(ids), x], 1))

    torch.manual_seed(0)
    model, ids, x = Table(), torch.randint(4, (200,)), torch.randn(200, 3)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    with track(model) as t:
        for _ in range(100):
            optimizer.zero_grad()
            F.mse_loss(model(ids, x), x[:, :1]).backward()
            optimizer.step()
        with torch.no_grad():
            F.l1_loss(model(ids, x * (500 if is_raw else 1)) * 9 + 40, x[:, :1] * 9 + 40)
    assert ("the model's inputs have a standard deviation" in repr(t)) == is_raw != t.ok
    assert "Scale the targets" not in repr(t)


def test_a_mean_difference_is_no_error():
    t, *_ = regressing(lambda model, x, y: (model(x) - y).mean())
    assert "No evaluation score was read" in repr(t)


def test_an_error_that_broadcasts_is_named():
    t, *_ = regressing(lambda model, x, y: (model(x) - y[:, 0]).square().mean())
    assert [each.kind for each in t.findings] == ["evaluation_broadcast"]


def test_targets_between_0_and_1_are_no_labels():
    loss = F.binary_cross_entropy_with_logits
    t, found, y = regressing(
        lambda model, x, y: loss(model(x), y), loss, lambda x: x[:, :1].sigmoid()
    )
    assert (
        f"the rms error of 200 targets was {(found.sigmoid() - y).square().mean().sqrt():.2g},"
        in repr(t)
    )


def test_a_part_that_is_called_by_itself_may_take_inputs_of_another_scale():
    t, *_ = regressing(lambda model, *_: model[2](20 * torch.randn(200, 32)))
    assert t.ok, repr(t)


def test_a_fold_of_one_class_that_is_all_wrong_is_judged():
    t, *_ = classifying(spoil=lambda x, y: (x[y != 0], y[y != 0] * 0))
    assert [each.kind for each in t.findings] == ["evaluation_fails"]


def test_an_evaluation_with_too_few_targets_is_said_to_be():
    t, *_ = regressing(lambda model, x, y: F.mse_loss(model(x[:10]), y[:10]))
    assert "too few targets" in repr(t)


@pytest.mark.parametrize("is_wrapped", [False, True])
@pytest.mark.parametrize("is_updated", [False, True])
def test_a_copy_that_is_evaluated_is_scored(is_wrapped, is_updated):
    stale = mlp(16, 32, 1)

    def evaluate(model, x, y):
        copied = copy.deepcopy(model if is_updated else stale)
        average = torch.optim.swa_utils.AveragedModel(copied) if is_wrapped else copied
        errors.append(F.mse_loss(average(x), y).sqrt())

    errors = []
    t, *_ = regressing(evaluate)
    assert t.ok == is_updated
    score = f"the rms error of 200 targets was {errors[-1]:.2g},"
    assert f"of another model of this shape after 150 steps, {score}" in repr(t)


@pytest.mark.parametrize("is_meant", [False, True])
def test_few_features_of_another_scale_count_only_where_the_score_is_bad(is_meant):
    torch.manual_seed(0)
    model = nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    with track(model) as t:
        for step in range(200):
            x = torch.randn(64, 2)
            optimizer.zero_grad()
            F.mse_loss(model(x), x[:, :1]).backward()
            optimizer.step()
            if step % 20 == 19:
                with torch.no_grad():
                    F.mse_loss(model(50 * x), x[:, :1] * (50 if is_meant else 1))
    kinds = [each.kind for each in t.findings]
    assert kinds == ([] if is_meant else ["evaluation_inputs", "evaluation_fails"])


def test_predictions_that_are_scaled_back_are_not_blamed_for_a_model_that_fails():
    def evaluate(model, x, y):
        F.mse_loss(50 * model(x), 50 * y)

    t, *_ = regressing(evaluate, targets=lambda x: torch.randn(len(x), 1))
    assert not t.ok
    assert "evaluation_inputs" not in [each.kind for each in t.findings]


def test_dark_pixels_are_not_taken_for_labels_of_one_class():
    loss = F.binary_cross_entropy_with_logits
    t, *_ = regressing(lambda *_: None, loss, lambda x: 0.4 * (3 * x[:, :1]).sigmoid())
    assert t.ok, repr(t)


def test_targets_with_a_stride_of_0_on_an_axis_of_1_are_read():
    t, found, y = regressing(
        lambda model, x, y: F.mse_loss(model(x), y.as_strided((200, 1), (16, 0)))
    )
    assert f"the rms error of 200 targets was {(found - y).square().mean().sqrt():.2g}," in repr(t)


@pytest.mark.filterwarnings("ignore:Using a target size")
def test_a_loss_function_that_broadcasts_is_named():
    t, *_ = regressing(lambda model, x, y: F.mse_loss(model(x), y[:, 0]))
    assert [each.kind for each in t.findings] == ["evaluation_broadcast"]


@pytest.mark.parametrize("is_updated", [False, True])
@pytest.mark.parametrize("steps", [150, 153])
def test_a_teacher_that_runs_first_in_every_step_is_scored_at_the_end(is_updated, steps):
    torch.manual_seed(0)
    student, teacher = mlp(16, 32, 4), mlp(16, 32, 4)
    optimizer = torch.optim.Adam(student.parameters(), 1e-2)
    x, y = blobs(400, 16, 4)
    with track() as t:
        for _ in range(steps):
            with torch.no_grad():
                target = teacher(x).softmax(1)
            scores = student(x)
            optimizer.zero_grad()
            (F.cross_entropy(scores, y) + F.mse_loss(scores.softmax(1), target)).backward()
            optimizer.step()
            if is_updated:
                teacher.load_state_dict(student.state_dict())
        with torch.no_grad():
            by_a_loss(teacher(x), y)
    assert f"of another model of this shape after {steps} steps" in repr(t)
    assert t.ok == is_updated


def test_a_majority_class_that_is_never_predicted_is_named():
    t, *_ = classifying(spoil=lambda x, y: (x[y == 1], y[y == 1] * 0))
    assert "Class 0 has most of those labels" in repr(t)


@pytest.mark.parametrize("by", ["name", "loader"])
def test_sets_that_one_line_evaluates_in_a_loop_are_scored_apart(by):
    def evaluate(model, x, y):
        sets = {"train": (x, y), "test": (x, y.flip(0))}
        if by == "name":
            for split in ("train", "test"):
                errors.append(F.mse_loss(model(sets[split][0]), sets[split][1]))
            return
        for loader in [torch.utils.data.DataLoader([pair], None) for pair in sets.values()]:
            errors.extend(F.mse_loss(model(inputs), targets) for inputs, targets in loader)

    errors = []
    t, *_ = regressing(evaluate)
    assert (
        repr(t).count(
            f"the rms error of 200 targets was {errors[1].sqrt():.2g} (test_evaluation.py:"
        )
        == 1
    )


@pytest.mark.parametrize("noise", [0.1, 1.5])
def test_an_error_that_is_little_below_chance_gets_no_all_clear(noise):
    t, *_ = regressing(lambda model, x, y: F.mse_loss(model(x), y + noise * torch.randn_like(y)))
    assert (t.ok, t.findings) == (noise < 1, ())


def test_an_accuracy_beside_one_very_common_class_is_said_to_tell_little():
    torch.manual_seed(0)
    model = mlp(16, 32, 1)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    x = torch.randn(4000, 16)
    y = (x[:, :1] - 4).sigmoid().bernoulli()
    with track(model) as t:
        for rows in torch.randint(4000, (150, 512)):
            optimizer.zero_grad()
            F.binary_cross_entropy_with_logits(model(x[rows]), y[rows]).backward()
            optimizer.step()
        with torch.no_grad():
            F.binary_cross_entropy_with_logits(model(x), y)
    assert "accuracy says little" in repr(t)
    assert "level of chance, or worse" not in repr(t)


@pytest.mark.parametrize(
    ("scoring", "mode"),
    [
        (by_a_loss, torch.no_grad),
        (by_comparing, torch.no_grad),
        (by_a_module, torch.inference_mode),
    ],
)
def test_a_failed_score_has_the_line_that_computes_it(scoring, mode):
    t, _, _ = classifying(scoring, spoil=shuffled_labels, mode=mode)
    finding = t.findings[0]
    line = scoring.__code__.co_firstlineno + 1
    assert (finding.kind, finding.filename, finding.line) == ("evaluation_fails", __file__, line)
    assert f"(test_evaluation.py:{line})" in finding.message


def test_two_scores_that_differ_are_told_apart_by_their_lines():
    def scoring(scores, y):
        F.cross_entropy(scores, y)
        (scores.argmax(1) == y.flip(0)).sum()

    t, accuracy, _ = classifying(scoring)
    first = scoring.__code__.co_firstlineno
    (doubt,) = t.unchecked
    assert f"labels were right (test_evaluation.py:{first + 2})" in doubt
    assert f"By another score (test_evaluation.py:{first + 1}), {accuracy:.0%} of 400" in doubt


def test_a_label_of_minus_one_that_is_also_predicted_is_no_padding():
    t, *_ = classifying(lambda scores, y: (scores.argmax(1) - 1 == y - 1).float().mean())
    assert t.ok, repr(t)
    assert "of 400 labels were right, against" in repr(t)


@pytest.mark.parametrize("keeps_the_axis", [True, False])
def test_an_accuracy_of_pixels_that_broadcasts_is_named(keeps_the_axis):
    def scoring(scores, y):
        pixels = scores.view(4, 5, 5, -1).permute(0, 3, 1, 2)
        by_a_loss(scores, y)
        (pixels.argmax(1, keepdim=keeps_the_axis) == y.view(4, 5, 5)).float().mean()

    t, _, _ = classifying(scoring)
    assert t.ok != keeps_the_axis
    assert ("[4, 1, 5, 5] is compared with [4, 5, 5]" in repr(t)) == keeps_the_axis


@pytest.mark.parametrize("has_true_pairs", [True, False])
def test_under_an_unknown_loss_twice_chance_earns_no_all_clear(has_true_pairs):
    torch.manual_seed(0)
    centres = torch.randn(40, 12)

    def draw(y):
        return torch.cat(
            [centres[y] + 0.3 * torch.randn(len(y), 12), 2 * torch.randn(len(y), 20)], 1
        )

    model = nn.Linear(32, 16)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with track(model) as t:
        for _ in range(200):
            y = torch.randint(40, (64,))
            anchor = model(draw(y))
            positive = model(draw(y)) if has_true_pairs else anchor
            optimizer.zero_grad()
            F.triplet_margin_loss(anchor, positive, model(draw((y + 1) % 40)), 8).backward()
            optimizer.step()
        with torch.no_grad():
            y = torch.arange(40).repeat(10)
            nearest = torch.cdist(model(draw(y)), model(draw(y))).argmin(1)
            right = (y[nearest] == y).float().mean()
    assert right > 2 / 40
    assert t.ok == has_true_pairs == (right > 0.5)


class WithItsOwnLoss(nn.Module):
    def __init__(self, shifts):
        super().__init__()
        self.table, self.shifts = nn.Embedding(12, 12), shifts

    def forward(self, ids, labels):
        logits = self.table(ids)
        if self.shifts:
            return F.cross_entropy(logits[:, :-1].mT, labels[:, 1:]), logits
        return logits.flatten(0, 1), F.cross_entropy(logits.mT, labels)


@pytest.mark.parametrize("without_gradients", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("shifts", [True, False])
def test_a_loss_inside_the_model_gives_the_accuracy(shifts, without_gradients):
    def loss_of(stride):
        ids = (torch.randint(12, (32, 1)) + stride * torch.arange(9)) % 12
        labels = (ids if shifts else (ids + stride) % 12).clone()
        labels[:, :2] = -100
        return min(model(ids, labels=labels), key=torch.numel)

    torch.manual_seed(0)
    model = WithItsOwnLoss(shifts)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for stride, words in ((1, "100% of 224 labels"), (5, "0% of 224 labels")):
        with track(model) as t:
            for _ in range(70):
                optimizer.zero_grad()
                loss_of(1).backward()
                optimizer.step()
            with without_gradients():
                loss_of(stride)
        assert f" {words}" in repr(t)
        assert t.ok == (stride == 1)
