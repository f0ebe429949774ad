"""A prediction comes true when the run is carried out."""

import json
import subprocess
import sys
from functools import partial

import architectures
import numpy as np
import pytest
import recurrent_runs
import torch
from helpers import bundle, saved_size, words
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.checkpoint import checkpoint

from nbtensor import NbtensorError, load_snapshot, predict_memory, record_memory
from nbtensor.memory.prediction import batch_search
from nbtensor.memory.prediction.allocator import replayed

MIB = 2**20


def recorded_peak(run):
    with record_memory() as report:
        run()
    return report.devices["cpu"].peak_requested


@pytest.mark.parametrize("name", architectures.RUNS)
def test_the_predicted_peak_is_that_of_the_real_run(name):
    run, batch = architectures.RUNS[name]
    device = predict_memory(partial(run, "cpu", batch)).devices["cpu"]
    real = recorded_peak(partial(run, "cpu", batch))
    assert device.peak_requested == pytest.approx(real, rel=0.02)
    assert (
        device.peak_requested == sum(device.categories.values()) <= device.peak <= device.reserved
    )


def training(make, inputs, output=lambda y: y):
    def run():
        model = make()
        optimizer = torch.optim.AdamW(model.parameters())
        architectures.train(optimizer, lambda: output(model(*inputs())).float().mean(), 2)

    return run


def packed():
    lengths = torch.randint(1, 20, (8,), generator=torch.Generator().manual_seed(0))
    return [nn.utils.rnn.pack_padded_sequence(torch.ones(20, 8, 64), lengths, enforce_sorted=False)]


class Experts(nn.Module):
    def __init__(self, skips_idle=False):
        super().__init__()
        self.router, self.skips_idle = nn.Linear(64, 8), skips_idle
        self.experts = nn.ModuleList(nn.Linear(64, 512) for _ in range(8))

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).topk(2)
        result = x.new_zeros(len(x), 512)
        for number, expert in enumerate(self.experts):
            if not self.skips_idle or (chosen == number).any():
                rows, slots = torch.where(chosen == number)
                result.index_add_(0, rows, expert(x[rows]).tanh() * weights[rows, slots, None])
        return result


@pytest.mark.parametrize("skips_idle", [False, True])
def test_a_router_is_taken_to_spread_its_tokens_evenly(skips_idle):
    run = training(partial(Experts, skips_idle), lambda: [torch.randn(2048, 64)])
    report = predict_memory(run)
    assert report.devices["cpu"].peak_requested == pytest.approx(recorded_peak(run), rel=0.05)
    assert "what `topk` chooses" in " ".join(report.unchecked)
    assert report.ok != skips_idle


LAYERS = {
    "lstm": training(lambda: nn.LSTM(64, 128, 2), lambda: [torch.ones(20, 8, 64)], lambda y: y[0]),
    "packed gru": training(lambda: nn.GRU(64, 128), packed, lambda y: y[1]),
    "transformer": training(
        lambda: nn.Transformer(64, 4, 1, 1, 128, batch_first=True),
        lambda: [
            *torch.ones(2, 4, 96, 64),
            None,
            nn.Transformer.generate_square_subsequent_mask(96),
        ],
    ),
    "lazy": training(lambda: nn.Sequential(nn.LazyLinear(256)), lambda: [torch.ones(64, 512)]),
    "spectral norm": training(
        lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(256, 256)),
        lambda: [torch.ones(64, 256)],
    ),
    "mse loss": training(
        lambda: nn.Linear(8, 512), lambda: [torch.ones(512, 8)], lambda y: nn.MSELoss()(y, y * 2)
    ),
    "ctc loss": training(
        lambda: nn.Linear(8, 32),
        lambda: [torch.ones(50, 4, 8)],
        lambda y: nn.CTCLoss()(y.log_softmax(2), torch.ones(4, 9).long(), [50] * 4, [9] * 4),
    ),
    "known mask": training(
        lambda: nn.Linear(64, 512),
        lambda: [torch.ones(64, 64)],
        lambda y: y[torch.arange(64) % 4 == 0].exp(),
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_with_their_own_kernels_are_predicted(name):
    predicted = predict_memory(LAYERS[name]).devices["cpu"].peak_requested
    assert predicted == pytest.approx(recorded_peak(LAYERS[name]), rel=0.02)


@pytest.mark.extended
@pytest.mark.parametrize("kind", ["llama", "gpt2", "bert", "t5", "lora", "pretrained", "mixtral"])
def test_the_models_of_transformers_are_predicted(kind, tmp_path):
    transformers = pytest.importorskip("transformers")
    peft = pytest.importorskip("peft")
    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"intermediate_size": 128, "num_key_value_heads": 4} if kind == "mixtral" else {}
    name = {"lora": "llama", "pretrained": "llama"}.get(kind, kind)
    config = transformers.AutoConfig.for_model(name, vocab_size=60_000, **sizes)
    config.decoder_start_token_id = 0
    task = {"bert": "MaskedLM", "t5": "Seq2SeqLM"}.get(kind, "CausalLM")
    auto = getattr(transformers, f"AutoModelFor{task}")
    if kind == "pretrained":
        auto.from_config(config).save_pretrained(tmp_path)

    def run():
        model = auto.from_pretrained(tmp_path) if kind == "pretrained" else auto.from_config(config)
        if kind == "lora":
            model = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
        ids = torch.randint(500, (2, 32))
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids), "labels": ids}
        optimizer = torch.optim.AdamW(each for each in model.parameters() if each.requires_grad)
        architectures.train(optimizer, lambda: model.train()(**inputs).loss, 2)

    report = predict_memory(run)
    assert report.ok
    assert report.devices["cpu"].peak_requested == pytest.approx(recorded_peak(run), rel=0.02)


SEVEN_BILLION = """
import json, re, torch, transformers, nbtensor

def run():
    with torch.device("cuda"):
        config = transformers.LlamaConfig()
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        ids = torch.randint(32_000, (1, 2048), device="cuda")
        model(ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

report = nbtensor.predict_memory(run, capacity="24 GiB")
# The peak that getrusage gives is inherited from the parent process.
resident = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) * 1024
print(json.dumps([report.devices["cuda:0"].categories, report.findings[0].remedy, resident]))
"""


@pytest.mark.extended
@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident memory otherwise")
def test_a_model_of_seven_billion_weights_is_predicted_in_little_memory():
    pytest.importorskip("transformers")
    output = subprocess.check_output([sys.executable, "-c", SEVEN_BILLION])
    categories, remedy, resident = json.loads(output)
    assert categories["parameters"] == categories["optimizer"] / 2 == 2 * 6_738_415_616
    assert "a smaller batch can't shrink" in remedy
    assert resident < 2 * 2**30


def test_the_replayed_allocator_is_exact_on_real_gpus(test_data):
    for name in ("tiny_from_start", "train_from_start_windows"):
        report = load_snapshot(test_data / "snapshots" / f"{name}.pickle")
        real = report._state.traces["cuda:0"]
        replay = replayed(real).trace
        assert replay.peak_reserved == real.peak_reserved
        blocks = (block for segment in replay.segments for block in segment.blocks)
        assert sum(each.size for each in blocks) == report.devices["cuda:0"].allocated


@pytest.mark.parametrize("steps", [1, 3])
def test_the_largest_batch_trains_within_the_capacity(shell, steps):
    run, first = architectures.RUNS["decoder_with_tied_weights"]
    report = predict_memory(lambda n: run("cpu", n, steps), batch=first, capacity="160 MiB")
    largest = report.largest_batch
    assert 70 * MIB < recorded_peak(partial(run, "cpu", largest, 5)) < 160 * MIB
    assert report.ok
    data = bundle(shell, report)
    for text in (words(data["text/html"]), data["text/plain"]):
        assert f"The largest batch that fits in a GPU of 160 MiB is {largest}" in text
        assert "20 MiB for CUDA's context and 4.8 MiB for kernels' workspace" in text
        assert "rougher figure" in text
    assert saved_size(data) <= 64_000


@given(
    fixed=st.floats(0, 1.2),
    per_item=st.floats(-6, 0).map(lambda power: 10**power),
    waste=st.floats(1, 1.3),
    first=st.integers(1, 512),
)
def test_the_search_ends_near_the_limit_and_never_above_it(fixed, per_item, waste, first):
    def measure(batch):
        live = 2**30 * np.array([fixed, fixed / 2 + per_item * batch])
        # The allocator wastes a share, and reserves whole segments.
        return batch_search.Measurement(np.ceil(waste * live.max() / 2**24) / 64, live)

    largest = batch_search.largest_batch(measure, first)
    assert not largest or measure(largest).fits
    assert not measure(int(1.1 * largest) + 1).fits


def test_a_batch_that_does_not_fit_is_an_error_with_the_one_that_does():
    run, _ = architectures.RUNS["unrolled_recurrence"]
    report = predict_memory(partial(run, "cpu"), batch=4096, capacity=100 * MIB)
    assert not report.ok
    assert f"at most {report.largest_batch:,}" in report.findings[0].remedy
    assert predict_memory(partial(run, "cpu"), batch=1, capacity="1MB").largest_batch == 0


def test_no_largest_batch_is_promised_without_a_limit_or_beside_a_leak():
    def leaking(batch):
        model, kept = nn.Linear(512, 512), []
        for _ in range(4):
            kept.append(model(torch.ones(batch, 512)))

    for run, reason in ((lambda batch: torch.ones(9), "uses its argument"), (leaking, "leaks")):
        report = predict_memory(run, batch=8, capacity="1 GiB")
        assert (report.largest_batch, report.ok) == (None, False)
        assert reason in " ".join(report.unchecked)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is imitated only where there is none")
@pytest.mark.parametrize("name", architectures.RUNS)
def test_a_run_that_names_cuda_is_predicted_without_a_gpu(name):
    run, batch = architectures.RUNS[name]
    report = predict_memory(partial(run, "cuda", batch), capacity="1 GiB")
    assert report.ok
    assert "rougher figure" in str(report)
    (peak,) = (each.peak_requested for each in report.devices.values())
    assert list(report.devices) == ["cuda:0"]
    assert peak == pytest.approx(architectures.PEAKS_ON_THE_STAND_IN[name], rel=0.1)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA is imitated only where there is none")
def test_an_imitated_gpu_has_a_capability_and_says_what_it_lacks():
    def run(ask):
        torch.ones(2**20, device="cuda")
        assert ask()

    report = predict_memory(partial(run, lambda: torch.cuda.get_device_capability() >= (8, 0)))
    assert list(report.devices) == ["cuda:0"]
    with pytest.raises(NbtensorError, match="asks for a real GPU"):
        predict_memory(partial(run, partial(torch.cuda.get_device_properties, 0)))


def test_a_pretrained_model_is_loaded_onto_the_gpu_in_a_dry_run(gpt2_folder, caplog):
    from transformers import AutoModel

    def run():
        model = AutoModel.from_pretrained(gpt2_folder).cuda().train()
        model(torch.ones(2, 8, dtype=torch.long, device="cuda"))[0].sum().backward()

    assert predict_memory(run).devices["cuda:0"].categories["parameters"] > 300 * MIB
    assert "could not be put back" not in caplog.text


@pytest.mark.parametrize(
    ("outer", "inner", "dtype"),
    [
        ("cpu", "cpu", torch.float32),
        ("cuda", "cpu", torch.bfloat16),
        ("cpu", "cuda", torch.bfloat16),
    ],
)
def test_the_autocast_of_the_cpu_leaves_the_gpu_alone(outer, inner, dtype):
    def layer(x):
        output = x @ x
        assert output.dtype == dtype
        return output.sin()

    def run():
        x = torch.ones(8, 8, device="cuda", requires_grad=True)
        with torch.autocast(outer, torch.bfloat16), torch.autocast(inner, torch.bfloat16):
            loss = checkpoint(layer, x, use_reentrant=False).sum()
        loss.backward()

    assert list(predict_memory(run).devices) == ["cuda:0"]


@pytest.mark.parametrize(
    "layer", [nn.MaxPool3d(2), nn.AdaptiveAvgPool3d(2), nn.ReflectionPad2d(1)], ids=repr
)
def test_pooling_and_padding_keep_their_dtype_as_under_the_autocast_of_cuda(layer):
    def dtype_on(device):
        x = torch.ones(2, 4, 4, 4, device=device, dtype=torch.bfloat16)
        with torch.autocast(device, torch.bfloat16):
            return layer(x).dtype

    def run():
        assert dtype_on("cuda") == torch.bfloat16

    on_the_cpu = dtype_on("cpu")
    predict_memory(run)
    assert dtype_on("cpu") == on_the_cpu


def test_the_gradients_of_cast_weights_stay_on_the_gpu():
    def run():
        model = nn.Linear(1024, 1024, bias=False).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            model(torch.ones(2, 1024, device="cuda")).sum().backward()
        torch.empty(2**24, device="cuda")

    assert predict_memory(run).devices["cuda:0"].categories["gradients"] == 4 * MIB


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"run": nn.ReLU()}, TypeError, "needs a function"),
        ({"batch": 0}, ValueError, "at least 1"),
        ({"batch": 1.5}, TypeError, "whole number"),
        ({"capacity": "plenty"}, ValueError, "24 GiB"),
        ({"capacity": 16}, ValueError, "Give a unit"),
        ({"capacity": -1}, ValueError, "positive"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(arguments, error, said):
    with pytest.raises(error, match=said):
        predict_memory(**{"run": pytest.fail} | arguments)


@pytest.mark.parametrize("name", recurrent_runs.RUNS)
def test_a_recurrent_layer_has_the_peak_that_it_had_on_a_gpu(name):
    predicted = predict_memory(recurrent_runs.RUNS[name]).devices["cuda:0"].peak_requested
    assert 0.97 < predicted / recurrent_runs.PEAKS[name] < 1.2


@pytest.mark.parametrize("lengths", [(50, 50, 50), (50, 20, 90)])
def test_steps_of_other_sizes_are_mentioned(lengths):
    def run():
        model = nn.Linear(8, 8)
        optimizer = torch.optim.Adam(model.parameters())
        for length in lengths:
            model(torch.ones(length, 8)).tanh().sum().backward()
            optimizer.step()

    assert ("The steps differ in size" in str(predict_memory(run))) == (len({*lengths}) > 1)


@pytest.mark.parametrize("passes", [3, 8])
def test_a_run_that_ends_before_its_first_update_is_not_said_to_fit(passes):
    def run():
        model = nn.Linear(64, 64)
        optimizer = torch.optim.AdamW(model.parameters())
        for count in range(1, passes + 1):
            model(torch.ones(2, 64)).sum().backward()
            if count % 4 == 0:
                optimizer.step()
                optimizer.zero_grad()

    assert predict_memory(run, capacity="1 GiB").ok == (passes == 8)


def test_a_batch_whose_mask_is_too_large_to_compute_leaves_the_prediction_standing():
    def run(batch):
        is_kept = torch.arange(batch * 2**16) % 2 == 0
        nn.Linear(1, 8)(torch.ones(batch * 2**16, 1))[is_kept].sum().backward()

    report = predict_memory(run, batch=2, capacity="8 GiB")
    assert report.devices["cpu"].peak_requested == pytest.approx(
        recorded_peak(partial(run, 2)), rel=0.02
    )
    assert (report.largest_batch, report.ok) == (None, False)
    assert "another size failed" in " ".join(report.unchecked)
