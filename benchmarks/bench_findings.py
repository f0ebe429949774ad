"""Counts the warnings on healthy tensors, and the planted faults that are found."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

import peft
import torch
import transformers as hf

import nbtensor
from benchmarks.measure import print_heading, print_row

TEXTS = [
    "The committee met on Tuesday to discuss the budget, and agreed on very little of it.",
    "A short one.",
    "Rain is expected in the north, with clear skies further south by the evening.",
    "She opened the letter slowly.",
]
PLANTED_IN_EACH = 3


def _text(name: str) -> dict[str, torch.Tensor]:
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    return {**batch, "labels": batch.input_ids.masked_fill(batch.attention_mask == 0, -100)}


def _images() -> dict[str, torch.Tensor]:
    from sklearn.datasets import load_sample_images

    photos = torch.stack([torch.tensor(each) for each in load_sample_images().images])
    crops = [photos[:, y : y + 224, x : x + 224] for y in (0, 200) for x in (0, 400)]
    pixels = (torch.cat(crops).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
    return {"pixel_values": pixels, "labels": torch.arange(8) % 2}


def _speech(name: str) -> dict[str, torch.Tensor]:
    time = torch.arange(80_000) / 16_000
    sound = torch.sin(900 * time**2) * torch.sin(3 * time).abs() + 0.01 * torch.randn(80_000)
    extract = hf.AutoFeatureExtractor.from_pretrained(name)
    features = extract(sound.numpy(), sampling_rate=16_000, return_tensors="pt")
    return {**features, "labels": _text(name)["input_ids"][:1]}


def models() -> Iterator[tuple[str, Any, dict[str, torch.Tensor]]]:
    for name, kind, inputs in [
        ("distilbert/distilgpt2", hf.AutoModelForCausalLM, _text),
        ("distilbert/distilbert-base-uncased", hf.AutoModelForMaskedLM, _text),
        ("google-t5/t5-small", hf.AutoModelForSeq2SeqLM, _text),
        ("microsoft/resnet-50", hf.AutoModelForImageClassification, lambda _: _images()),
        ("facebook/dinov2-small", hf.AutoModelForImageClassification, lambda _: _images()),
        ("openai/whisper-tiny", hf.AutoModelForSpeechSeq2Seq, _speech),
    ]:
        yield name.partition("/")[2], kind.from_pretrained(name), inputs(name)
    name = "distilbert/distilgpt2"
    lora = peft.LoraConfig(target_modules=["c_attn"], fan_in_fan_out=True)
    adapted = peft.get_peft_model(hf.AutoModelForCausalLM.from_pretrained(name), lora)
    yield "a fresh LoRA", adapted, _text(name)


def healthy_summaries(model: Any, batch: dict[str, torch.Tensor]) -> dict[str, nbtensor.Summary]:
    """Of the inputs, each layer's output and its gradient, and each weight with its gradient."""
    with nbtensor.watch(model) as watch:
        model(**batch).loss.backward()
    found = {each.path: each.summary for each in watch.records}
    return found | nbtensor.summarize(batch) | nbtensor.summarize(model)


def sampling_scores() -> dict[str, nbtensor.Summary]:
    name, found = "distilbert/distilgpt2", {}
    model, ids = hf.AutoModelForCausalLM.from_pretrained(name), _text(name)["input_ids"][:1]
    for title, settings in {"top-k": {"top_k": 50}, "top-p": {"top_k": 0, "top_p": 0.9}}.items():
        output = model.generate(
            ids,
            do_sample=True,
            max_new_tokens=8,
            output_scores=True,
            return_dict_in_generate=True,
            **settings,
        )
        found[title] = output.scores
    logits = model(ids).logits.detach()
    found |= {"probabilities": logits.softmax(-1), "log-probabilities": logits.log_softmax(-1)}
    return nbtensor.summarize(found)


def _set_one(x: torch.Tensor, value: float) -> None:
    x[tuple(map(random.randrange, x.shape))] = value


FAULTS = {
    "a NaN": ("nan", lambda w: _set_one(w.data, math.nan)),
    "+inf": ("posinf", lambda w: _set_one(w.data, math.inf)),
    "-inf in the first column": ("neginf", lambda w: w.data[:, 0].fill_(-math.inf)),
    "a weight of 1e6": ("outlier", lambda w: _set_one(w.data, 1e6)),
    "a weight 1,000 times the largest": (
        "outlier",
        lambda w: _set_one(w.data, 1e3 * w.abs().max().item()),
    ),
    "a zeroed weight": ("all_zero", lambda w: w.data.zero_()),
    "a NaN in a gradient": ("gradient_nan", lambda w: _set_one(w.grad, math.nan)),
    "a gradient 1e6 times as large": ("gradient_exploding", lambda w: w.grad.mul_(1e6)),
    "a gradient 1e-9 times as large": ("gradient_vanishing", lambda w: w.grad.mul_(1e-9)),
    "a zero gradient": ("gradient_all_zero", lambda w: w.grad.zero_()),
}


def _alarms(summary: nbtensor.Summary) -> list[nbtensor.Finding]:
    return [each for each in summary.findings if each.severity != "info"]


def planted_and_found(model: Any) -> Iterator[tuple[str, bool]]:
    """All at once, each in a weight of its own, chosen at random."""
    weights = {
        name: each
        for name, each in model.named_parameters()
        if each.ndim > 1 and each.grad is not None and name.endswith("weight")
    }
    plan = dict(zip(random.sample(sorted(weights), len(FAULTS)), FAULTS, strict=True))
    before = {name: (weights[name].data.clone(), weights[name].grad.clone()) for name in plan}
    for name, fault in plan.items():
        FAULTS[fault][1](weights[name])
    summaries = nbtensor.summarize(model)
    for name, fault in plan.items():
        yield fault, FAULTS[fault][0] in [each.kind for each in _alarms(summaries[name])]
        weights[name].data.copy_(before[name][0])
        weights[name].grad = before[name][1]


def _print_healthy(name: str, summaries: dict[str, nbtensor.Summary]) -> None:
    alarms = [(path, each) for path, summary in summaries.items() for each in _alarms(summary)]
    outliers = [each.index for _, each in alarms if each.kind.endswith("outlier") and each.index]
    channels = ", ".join(map(str, sorted({index[-1] for index in outliers})))
    others = [
        f"{path}: {each.message}" for path, each in alarms if not each.kind.endswith("outlier")
    ]
    print_row(name, f"{len(summaries):,}", len(outliers), channels, "; ".join(others) or "none")


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    results: Counter[tuple[str, bool]] = Counter()
    print_heading("Healthy", "Tensors", "Outliers", "In the channels", "Other warnings")
    for name, model, batch in models():
        _print_healthy(name, healthy_summaries(model, batch))
        for _ in range(0 if isinstance(model, peft.PeftModel) else PLANTED_IN_EACH):
            results.update(planted_and_found(model))
    _print_healthy("sampling scores", sampling_scores())
    print()
    print_heading("Planted", "Found")
    for fault in FAULTS:
        print_row(
            fault, f"{results[fault, True]} of {results[fault, True] + results[fault, False]}"
        )
