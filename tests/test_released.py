"""What users stored with an earlier release opens whole. tests/released/write.py made the files."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import words
from released import values

import nbtensor

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("released/*/summaries.json"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_pickled_summaries_have_every_field_and_still_show(release):
    summaries = pickle.loads((release / "summaries.pickle").read_bytes())
    lines = json.loads((release / "summaries.json").read_text())
    arguments = values.arguments_to_summarize()
    assert summaries.keys() == arguments.keys()
    for name, summary in summaries.items():
        assert type(summary) is nbtensor.Summary
        assert summary == nbtensor.summarize(**arguments[name]), name
        # A few integers are given a range, and no mean or std.
        is_whole = summary.dtype in ("int64", "bool")
        assert str(summary) == (
            re.sub(r" mean .*, std [^,]*,", "", lines[name]) if is_whole else lines[name]
        )
        assert summary.dtype in words(summary._repr_html_())
        assert pickle.loads(pickle.dumps(summary)) == summary
    assert summaries["with_nan"].stats.first_nonfinite == (2, 5)
    assert summaries["gradient"].gradient.stats.posinf == 1
    assert summaries["transposed"].placement.strides == (4, 8)


def test_dumps_keep_their_order_bits_and_lod(release):
    loaded, dumped = nbtensor.load(release / "plain.safetensors"), values.tensors()
    assert list(loaded) == list(dumped)
    for name, tensor in dumped.items():
        assert f"torch.{loaded[name].dtype}" == str(tensor.dtype)
        assert loaded[name].shape == tensor.shape
        assert loaded[name].tobytes() == tensor.reshape(-1).view(torch.uint8).numpy().tobytes()
    rows = nbtensor.load(release / "ragged.safetensors")["rows"]
    assert [list(level) for level in rows.lod] == values.LOD
    assert nbtensor.summarize(release / "ragged.safetensors")["rows"].lod == rows.lod
    np.testing.assert_array_equal(rows, values.rows().numpy())
    np.testing.assert_array_equal(nbtensor.load(release / "megengine")["rows"], rows)


def test_a_recording_keeps_its_events_cells_and_lines(release, tmp_path):
    report = nbtensor.load_snapshot(release / "recording.pickle.gz")
    device = report.devices["cpu"]
    assert device.allocated == device.peak_requested == 6 * 2**20
    assert "6×  In[6]:4  kept.append(torch.ones(2**18))" in str(report)
    report.save_snapshot(tmp_path / "again.pickle")
    assert str(nbtensor.load_snapshot(tmp_path / "again.pickle")) == str(report)
