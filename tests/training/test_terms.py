"""A loss is judged as it counts, however its weights or its mask are written."""

import copy
from functools import partial

import probed_models
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from nbtensor import NbtensorError, track
from nbtensor.training.chance import shares_of_chance


def trained(loss_of, *last, steps=70, rate=0.03):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 32), nn.Tanh(), nn.Linear(32, 4), *last)
    optimizer = torch.optim.Adam(model.parameters(), rate)
    with track(model) as t:
        for _ in range(steps):
            x = torch.randn(128, 6)
            optimizer.zero_grad()
            loss_of(model(x), x).backward()
            optimizer.step()
    return t


def share_of_chance(t):
    return shares_of_chance(t._recording(), 1)[-1]


@pytest.mark.parametrize("weight", [0.95, torch.tensor(0.95)])
def test_two_terms_count_by_their_weights(weight):
    ratios = []

    def mixed(scores, x):
        labels = x[:, :4].argmax(1)
        others = labels.roll(1)
        error = partial(F.cross_entropy, scores)
        loss = weight * error(labels) + (1 - weight) * error(others)
        ratios.append(loss.item() / torch.tensor(4.0).log().item())
        return loss

    t = trained(mixed)
    assert t.ok
    assert share_of_chance(t) == pytest.approx(ratios[64], rel=0.03)


def masked_case(kind, x):
    """The loss, its targets with -1 or 0 in the holes, and the mask."""
    if kind == "classes":
        counts = x[:, 5] > -0.5
        return F.cross_entropy, x[:, :4].argmax(1).where(counts, 0), counts
    counts = x[:, 2:].flip(0) > -0.5
    if kind == "binary":
        return F.binary_cross_entropy_with_logits, (x[:, :4] > 0).float().where(counts, -1), counts
    return (
        (F.mse_loss if kind == "squares" else F.l1_loss),
        x[:, :4].sigmoid().where(counts, -1),
        counts,
    )


@pytest.mark.parametrize("is_multiplied", [True, False])
@pytest.mark.parametrize("kind", ["classes", "binary", "squares", "absolute"])
def test_masking_after_the_loss_is_judged_as_selecting_before_it(kind, is_multiplied):
    def after(output, x):
        loss, target, counts = masked_case(kind, x)
        each = loss(output, target, reduction="none")
        return (each * counts).sum() / counts.sum() if is_multiplied else each[counts].mean()

    def before(output, x):
        loss, target, counts = masked_case(kind, x)
        return loss(output[counts], target[counts])

    last = [nn.Sigmoid()] if kind in ("squares", "absolute") else []
    masked, selected = trained(after, *last), trained(before, *last)
    assert masked.ok, str(masked)
    assert share_of_chance(masked) == pytest.approx(share_of_chance(selected), rel=0.25)


def test_targets_out_of_reach_are_still_found_among_those_that_count():
    def loss_of(output, x):
        return ((output - x[:, :4]).square() * (x[:, 2:] > 0)).mean()

    assert trained(loss_of, nn.Sigmoid()).findings[0].kind == "loss_input"


def test_a_sum_that_is_never_reset_does_not_blame_the_rate():
    total = torch.zeros(())

    def loss_of(output, x):
        nonlocal total
        total = total.detach() + F.mse_loss(output, x[:, :4])
        return total

    t = trained(loss_of, rate=0.1)
    assert not t.ok
    assert not t.findings
    assert "never reset" in t.unchecked[0]


@pytest.mark.parametrize("steps", [20, 200])
def test_a_nan_in_the_first_gradient_is_not_blamed_on_the_rate(steps):
    def loss_of(output, x):
        return F.mse_loss(output, x[:, :4]) + (output - output).square().sum().sqrt()

    assert [each.kind for each in trained(loss_of, steps=steps).findings] == ["nonfinite"]


@pytest.mark.parametrize("rate", [0.03, 1e-7])
def test_a_loss_with_the_weights_of_classes_must_fall(rate):
    def loss_of(scores, x):
        labels = x[:, :4].argmax(1)
        errors = F.cross_entropy(scores, labels, reduction="none")
        return (torch.tensor([0.5, 1, 2, 4])[labels] * errors).mean()

    assert trained(loss_of, rate=rate).ok == (rate == 0.03)


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("is_meant", [False, True])
@pytest.mark.parametrize("loss", [F.mse_loss, F.l1_loss])
def test_a_target_that_torch_repeats_is_noted(loss, is_meant):
    t = trained(lambda output, x: loss(output, x[:, :1].expand(-1, 4 if is_meant else 1)))
    assert [each.kind for each in t.findings] == ["broadcast"] * (not is_meant)
    assert ("wrong kind of loss input" in str(t)) == is_meant


def test_the_share_of_chance_follows_the_loss_past_its_last_check():
    losses = []

    def loss_of(scores, x):
        losses.append(F.cross_entropy(scores, x[:, :4].argmax(1)))
        return losses[-1]

    t = trained(loss_of, steps=250, rate=4e-4)
    late = torch.stack(losses[-25:]).mean().item() / torch.tensor(4.0).log().item()
    assert late <= share_of_chance(t) <= 1.03 * late


def test_stacked_scores_that_are_reshaped_for_a_transpose_are_found():
    model = nn.Linear(6, 4)
    optimizer = torch.optim.Adam(model.parameters())
    with track(model) as t:
        for x in torch.randn(5, 3, 8, 6):
            scores = torch.stack([model(each) for each in x], 1)
            optimizer.zero_grad()
            F.cross_entropy(scores.reshape(8, 4, 3), torch.randint(4, (8, 3))).backward()
            optimizer.step()
    assert "reshaped from [8, 3, 4]" in t.findings[0].message


def test_a_mean_of_softmaxes_is_no_raw_score():
    def loss_of(scores, x):
        mean = torch.stack([scores.softmax(1), (2 * scores).softmax(1)]).mean(0)
        return F.cross_entropy(mean, x[:, :4].argmax(1))

    assert "gets probabilities" in trained(loss_of).findings[0].message


@pytest.mark.parametrize("rate", [0.03, 1e-7])
def test_a_cosine_with_its_targets_must_fall(rate):
    t = trained(lambda output, x: 1 - F.cosine_similarity(output, x[:, :4]).mean(), rate=rate)
    assert t.ok == (rate == 0.03)


def test_a_cut_is_followed_through_an_operator_with_several_results():
    def loss_of(scores, x):
        labels = x[:, :4].argmax(1)
        return F.cross_entropy(scores, labels) + F.cross_entropy(2 * scores.detach(), labels)

    assert trained(loss_of).findings[0].kind == "cut_off"


@pytest.mark.parametrize(("scale", "weight"), [(100, 1), (100, 1e-4), (1, 1)])
def test_a_term_that_another_swamps_is_noted(scale, weight):
    def loss_of(output, x):
        value = scale * (x[:, 5] + torch.randn(128))
        labels = (x[:, :3] + torch.randn(128, 3)).argmax(1)
        error = F.mse_loss(scale * output[:, 3], value)
        return F.cross_entropy(output[:, :3], labels) + weight * error

    t = trained(loss_of, steps=140)
    assert [each.kind for each in t.findings] == ["outweighed"] * (scale**2 * weight > 1)


def test_a_few_samples_that_ctc_drops_are_noted():
    def loss_of(output, x):
        frames = torch.tensor([1] + [4] * 31)
        scores = output.view(4, 32, 4).log_softmax(2)
        labels = torch.tensor([[1, 2]]).expand(32, 2)
        return F.ctc_loss(scores, labels, frames, torch.full((32,), 2), zero_infinity=True)

    t = trained(loss_of)
    assert [(each.kind, each.severity) for each in t.findings] == [("loss_input", "info")]
    assert "For 1 of 32 samples" in repr(t)
    assert "wrong kind of loss input" not in repr(t)


@pytest.mark.parametrize("error", [torch.square, torch.abs])
@pytest.mark.parametrize("has_its_targets", [True, False])
def test_an_error_with_a_weight_for_each_target_is_still_judged(error, has_its_targets):
    def loss(output, x):
        target = (x if has_its_targets else x.roll(1, 0))[:, :4].sigmoid()
        return ((1 + 10 * target) * error(output - target)).mean()

    t = trained(loss, steps=120)
    assert t.ok == has_its_targets
    assert "rewards" not in repr(t)


@pytest.mark.parametrize("takes_logits", [True, False])
@pytest.mark.parametrize("is_ranked", [True, False])
def test_pairs_with_the_better_one_first_have_the_chance_of_a_coin(takes_logits, is_ranked):
    def loss(output, x):
        scores = output[x[:, 0].argsort(descending=True), 0] if is_ranked else output[:, 0]
        margin = scores[:64] - scores[64:]
        if takes_logits:
            return F.binary_cross_entropy_with_logits(margin, torch.ones(64))
        return F.binary_cross_entropy(margin.sigmoid(), torch.ones(64))

    t = trained(loss, steps=120)
    assert t.ok == is_ranked
    assert "one class" not in repr(t)


@pytest.mark.parametrize("has_graph", [True, False])
@pytest.mark.parametrize("compares", [lambda a, b: (a - b).square().mean(), F.mse_loss])
def test_a_second_derivative_inside_a_residual_needs_its_graph(has_graph, compares):
    def derivative(y, x, *, create_graph):
        return torch.autograd.grad(y.sum(), x, create_graph=create_graph, retain_graph=True)[0]

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with track(model) as t:
        for _ in range(30):
            x = torch.rand(32, 1, requires_grad=True)
            # A known solution's derivative has no weights to reach.
            force = derivative(x.sin(), x, create_graph=False)
            slope = derivative(y := model(x), x, create_graph=True)
            curvature = derivative(slope, x, create_graph=has_graph)
            optimizer.zero_grad()
            compares(curvature, force - y).backward()
            optimizer.step()
    assert ("was taken without a graph" in repr(t)) != has_graph


@pytest.mark.parametrize("warms_up", [True, False])
def test_a_term_whose_weight_stays_zero_is_mentioned(warms_up):
    steps = iter(range(100))

    def loss(output, x):
        weight = next(steps) / 1000 if warms_up else next(steps) // 1000
        return F.mse_loss(output, x[:, :4]) + weight * output.square().mean()

    assert ("multiplied by 0" in repr(trained(loss))) != warms_up


@pytest.mark.parametrize("is_balanced", [True, False])
def test_a_divergence_that_warms_up_and_swamps_the_error_is_named(is_balanced):
    torch.manual_seed(0)
    decoder = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 64))
    model = probed_models.Net(
        lambda net, x: (
            net.decoder((code := net.encoder(x)) + 0.3 * torch.randn_like(code)),
            code,
        ),
        encoder=nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 2)),
        decoder=decoder,
    )
    patterns = torch.randn(2, 64)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with track(model) as t:
        for step in range(300):
            x = (torch.randn(64, 2) @ patterns).sigmoid()
            output, code = model(x)
            weight = min(1, step / 50) / (64 if is_balanced else 0.5)
            optimizer.zero_grad()
            error = F.binary_cross_entropy_with_logits(output, x)
            (error + weight * code.square().sum(1).mean()).backward()
            optimizer.step()
    assert ("outweighed" in [each.kind for each in t.findings]) != is_balanced


@pytest.mark.parametrize("unit", [1, 1e-4])
def test_a_term_of_ones_own_that_never_moves_withholds_the_all_clear(unit):
    def loss(output, x):
        size, target = output[:, 0].sigmoid() + 1, unit * (x[:, 0].sigmoid() + 1)
        overlap = torch.minimum(size, target) / torch.maximum(size, target)
        return (1 - overlap).mean() + F.mse_loss(output[:, 1:], x[:, 1:4])

    t = trained(loss, steps=150)
    assert t.ok == (unit == 1)
    assert ("the largest term of the loss was still about 1," in repr(t)) != t.ok


def test_operators_on_lists_do_not_end_the_checks():
    def loss(output, x):
        errors = torch._foreach_sub(output.unbind(1), x[:, :4].unbind(1))
        return sum(each.square().mean() for each in torch._foreach_mul(errors, 2.0))

    assert trained(loss).ok


@pytest.mark.parametrize("how", ["in two halves", "under a scaler"])
@pytest.mark.parametrize("can_learn", [True, False])
def test_the_share_of_chance_is_that_of_the_plain_loss(how, can_learn):
    def share(how):
        torch.manual_seed(0)
        model = nn.Linear(6, 4)
        optimizer = torch.optim.Adam(model.parameters(), 0.03)
        scaler = torch.amp.GradScaler("cpu", enabled=how == "under a scaler")
        with track(model) as t:
            for _ in range(100):
                x = torch.randn(128, 6)
                y = (x[:, :4] * can_learn + 0.7 * torch.randn(128, 4)).argmax(1)
                scores = model(x)
                parts = 2 if how == "in two halves" else 1
                optimizer.zero_grad()
                scaler.scale(
                    sum(F.cross_entropy(scores, y) for _ in range(parts)) / parts
                ).backward()
                scaler.step(optimizer)
                scaler.update()
        run = t._recording()
        return shares_of_chance(run, float(run.trend.values[-1]))

    assert share(how) == pytest.approx(share("plain"), rel=0.01)


def test_a_factor_that_is_the_same_in_every_step_is_no_reward():
    torch.manual_seed(0)
    model, x, y = nn.Linear(6, 1), torch.randn(64, 6), torch.randn(64, 1)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    with track(model) as t:
        for _ in range(30):
            optimizer.zero_grad()
            (y * model(x).tanh()).mean().backward()
            optimizer.step()
    assert "rewards" not in repr(t)


def test_a_model_that_is_found_inside_a_closure_is_followed_as_if_it_were_given():
    def tracked(is_given):
        torch.manual_seed(0)
        model, x = nn.Linear(6, 1), torch.randn(64, 6)
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)

        def closure():
            optimizer.zero_grad()
            (loss := F.mse_loss(model(x), x[:, :1].sin())).backward()
            return loss

        with track(model if is_given else None) as t:
            for _ in range(5):
                optimizer.step(closure)
        return repr(t)

    assert tracked(is_given=False) == tracked(is_given=True)


@pytest.mark.parametrize(("is_fused", "passes"), [(False, 1), (True, 1), (False, 4)])
@pytest.mark.parametrize(
    ("way", "words"),
    [
        ("stepped by itself", "steps without that scaler"),
        ("clipped too early", "before the clipping"),
        ("unscaled and clipped", None),
        ("clipped at a scaled limit", None),
        ("unscaled by hand", None),
    ],
)
def test_gradients_that_still_have_a_scalers_factor(way, words, is_fused, passes):
    torch.manual_seed(0)
    model = nn.Linear(6, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1, fused=is_fused)
    scaler = torch.amp.GradScaler("cpu")
    with track(model) as t:
        for _ in range(30):
            optimizer.zero_grad()
            for x in torch.randn(passes, 128, 6):
                scaler.scale(F.cross_entropy(model(x), x[:, :4].argmax(1)) / passes).backward()
            if way == "unscaled and clipped":
                scaler.unscale_(optimizer)
            for each in model.parameters() if way == "unscaled by hand" else ():
                each.grad /= scaler.get_scale()
            if "clipped" in way:
                limit = 0.2 * (scaler.get_scale() if "limit" in way else 1)
                nn.utils.clip_grad_norm_(model.parameters(), limit)
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
    assert ("scaled_gradients" in [each.kind for each in t.findings]) == bool(words)
    assert words in repr(t) if words else t.findings == ()


@pytest.mark.parametrize("has_true_pairs", [True, False])
def test_a_true_pair_that_is_always_first_is_judged_against_its_rivals(has_true_pairs):
    def loss(output, x):
        keys = F.normalize(x[:, :4] if has_true_pairs else torch.randn(128, 4))
        queries = F.normalize(output)
        scores = torch.cat(
            [(queries * keys).sum(1, True), queries @ F.normalize(torch.randn(15, 4)).T], 1
        )
        return F.cross_entropy(scores / 0.1, torch.zeros(128, dtype=torch.long))

    t = trained(loss, steps=120)
    assert t.ok == has_true_pairs
    assert "one class" not in repr(t)


@pytest.mark.parametrize("is_thawed", [True, False])
def test_a_norm_that_a_second_stage_trains_is_not_called_frozen(is_thawed):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 4))
    model[:3].requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    with track(model) as t:
        for step, x in enumerate(torch.randn(30, 32, 6)):
            model[:3].requires_grad_(is_thawed and step >= 10)
            optimizer.zero_grad()
            F.cross_entropy(model(x), x[:, :4].argmax(1)).backward()
            optimizer.step()
    assert ("are frozen" in repr(t)) != is_thawed


@pytest.mark.parametrize("then", [lambda x: -x / 2, torch.relu, torch.square])
def test_a_broadcast_is_a_warning_only_where_it_changes_the_loss(then):
    torch.manual_seed(0)
    model = nn.Linear(6, 2)
    optimizer = torch.optim.Adam(model.parameters(), 0.001)
    with track(model) as t:
        for x in torch.randn(6, 32, 6):
            first, second = model(x).square().sum(1, keepdim=True), model(x)[:, 1].tanh()
            optimizer.zero_grad()
            (loss := then(first - 4 * second).mean()).backward()
            optimizer.step()
    is_the_same = torch.allclose(loss, then(first[:, 0] - 4 * second).mean())
    (found,) = (each for each in t.findings if each.kind == "broadcast")
    assert found.severity == ("info" if is_the_same else "warning")


def test_a_twin_of_the_model_that_no_optimizer_has_gets_no_all_clear():
    class Field(nn.Linear):
        pass

    torch.manual_seed(0)
    coarse, fine = Field(6, 1), Field(6, 1)
    optimizer = torch.optim.Adam(coarse.parameters(), 0.05)
    with track() as t:
        for x in torch.randn(40, 32, 6):
            optimizer.zero_grad()
            (F.mse_loss(coarse(x), x[:, :1]) + F.mse_loss(fine(x), x[:, :1])).backward()
            optimizer.step()
    assert not t.ok
    assert "no optimizer has updated it: `Field`" in repr(t)


@pytest.mark.parametrize("is_a_copy", [True, False])
def test_a_reference_that_is_the_model_itself_gets_no_all_clear(is_a_copy):
    torch.manual_seed(0)
    policy = nn.Linear(6, 1)
    reference = copy.deepcopy(policy) if is_a_copy else policy
    optimizer = torch.optim.Adam(policy.parameters(), 0.01)
    with track(policy) as t:
        for chosen, rejected in torch.randn(40, 2, 16, 6):
            margin = policy(chosen + 1) - policy(rejected)
            with torch.no_grad():
                before = reference(chosen + 1) - reference(rejected)
            optimizer.zero_grad()
            (-F.logsigmoid(margin - before).mean()).backward()
            optimizer.step()
    assert t.ok == is_a_copy
    assert ("0.693 at every step" in repr(t)) != is_a_copy


def fit_with_two_stages(model, *, clears=True, rate=1.0, stop=False):
    x = torch.linspace(-1, 1, 64)[:, None]

    def closure():
        if clears or optimizer is first:
            optimizer.zero_grad()
        loss = (model(x) - (3 * x).sin()).square().mean() + model(x[31:33]).square().mean()
        loss.backward()
        return loss

    optimizer = first = torch.optim.Adam(model.parameters(), 0.005)
    with track(model, stop=stop) as t:
        for step in range(80):
            optimizer = torch.optim.LBFGS(model.parameters(), rate) if step == 70 else optimizer
            optimizer.step(closure)
    return t, model(x).square().mean().sqrt().item()


@pytest.mark.parametrize("clears", [True, False])
def test_a_second_optimizer_has_its_loop_checked_and_is_no_warm_up(clears):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    t, rms = fit_with_two_stages(model, clears=clears, rate=0.1)
    assert ("stale_gradients" in [each.kind for each in t.findings]) != clears
    assert "warm-up" not in repr(t)
    assert not clears or t.series("rms")[""][-1] == pytest.approx(rms, rel=0.3)


def test_weights_that_l_bfgs_has_spoilt_are_not_said_to_have_come_so():
    model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
    with pytest.raises(NbtensorError, match="between two calls of its closure"):
        fit_with_two_stages(model, rate=float("inf"), stop=True)


@pytest.mark.parametrize("way", ["centred", "padded on the left", "cut on the right"])
def test_a_convolution_that_lets_a_position_see_the_next_token(way):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(12, 12)
            padding = {"centred": 1, "cut on the right": 2}.get(way, 0)
            self.conv = nn.Conv1d(12, 12, 3, padding=padding)

        def forward(self, ids):
            x = F.pad(self.table(ids).mT, (2 * (way == "padded on the left"), 0))
            return self.conv(x)[..., : ids.shape[1]]

    torch.manual_seed(0)
    optimizer = torch.optim.Adam((model := Model()).parameters())
    with track(model) as t:
        for ids in torch.randint(12, (6, 16, 21)):
            optimizer.zero_grad()
            F.cross_entropy(model(ids[:, :-1]), ids[:, 1:]).backward()
            optimizer.step()
    assert ("is padded on both sides" in repr(t)) == (way == "centred")


def fit_a_classifier(model, optimizer, after_step=lambda step: None, steps=40):
    with track(model) as t:
        for step, x in enumerate(torch.randn(steps, 64, 6)):
            optimizer.zero_grad()
            F.cross_entropy(model(x), x[:, :4].argmax(1)).backward()
            optimizer.step()
            after_step(step)
    return t


def test_an_optimizer_that_writes_nothing_is_not_told_to_raise_its_rate():
    class Idle(torch.optim.Optimizer):
        def step(self):
            pass

    model = nn.Linear(6, 4)
    assert "writes in place" in repr(fit_a_classifier(model, Idle(model.parameters(), {"lr": 0.1})))


@pytest.mark.filterwarnings("ignore:None of the inputs")
@pytest.mark.parametrize("is_reentrant", [True, False])
def test_a_reentrant_checkpoint_that_leaves_its_layers_without_gradients(is_reentrant):
    class Model(nn.Sequential):
        def forward(self, x):
            return self[1](checkpoint(self[0], x, use_reentrant=is_reentrant))

    torch.manual_seed(0)
    model = Model(nn.Linear(6, 16), nn.Linear(16, 4))
    t = fit_a_classifier(model, torch.optim.Adam(model.parameters(), 0.03))
    assert t.ok != is_reentrant
    assert ("use_reentrant=False" in repr(t)) == is_reentrant


def test_outputs_that_explode_are_not_excused_by_a_median_loss_of_zero():
    def multiply(step):
        for each in model.parameters() if step % 8 == 7 else ():
            each.data *= 4

    torch.manual_seed(0)
    model = nn.Linear(6, 4)
    model.weight.data = torch.eye(4, 6)
    t = fit_a_classifier(model, torch.optim.SGD(model.parameters(), 0.01), multiply, 80)
    assert not t.ok


def test_a_rival_that_leaps_at_once_is_held_against_its_first_loss():
    models = nn.ModuleDict({name: nn.Linear(4, 1) for name in "DG"})
    optimizers = {name: torch.optim.SGD(models[name].parameters(), 0.01) for name in models}
    with track(models) as t:
        for step in range(80):
            levels = {"D": 0.9**step, "G": 1 if step == 0 else 28 if step < 15 else 8}
            for name, level in levels.items():
                output = models[name](torch.randn(16, 4)).square().mean()
                optimizers[name].zero_grad()
                (level * output / output.item()).backward()
                optimizers[name].step()
    assert "D has won" in repr(t)


def test_a_model_with_a_codebook_term_has_its_reconstruction_scored():
    class Model(nn.Sequential):
        def forward(self, x):
            hidden = self[0](x)
            return self[1](hidden), F.mse_loss(hidden, self[2](hidden).detach()) / 100

    torch.manual_seed(0)
    model = Model(nn.Linear(6, 8), nn.Linear(8, 6), nn.Linear(8, 8))
    optimizer = torch.optim.Adam(model[:2].parameters(), 0.03)
    with track(model) as t:
        for x in torch.randn(70, 64, 6):
            output, commitment = model(x)
            optimizer.zero_grad()
            (F.mse_loss(output, x) + commitment).backward()
            optimizer.step()
        with torch.no_grad():
            F.mse_loss(model(x)[0], x)
    assert "the rms error of 64 targets" in repr(t)


def test_complex_products_are_tracked_without_a_warning_and_a_loss_below_zero_is_noted():
    class Model(nn.Linear):
        def forward(self, x):
            values = torch.complex(*super().forward(x).chunk(2, 1))
            return (values * (values + 1)).real

    torch.manual_seed(0)
    optimizer = torch.optim.Adam((model := Model(6, 12)).parameters(), 0.02)
    with track(model) as t:
        for x in torch.randn(70, 32, 6):
            optimizer.zero_grad()
            (model(x).tanh().mean() + 0.5).backward()
            optimizer.step()
    assert t.unchecked[-1].startswith("The loss has gone below 0")
