"""A prediction against torch's own allocator, in the real run with nothing observing it."""

import gc
from functools import partial

import architectures
import cuda_standin
import pytest
import recurrent_runs
import torch

from nbtensor import predict_memory

pytestmark = pytest.mark.gpu
MIB = 2**20


@pytest.fixture(autouse=True)
def _kernels_that_the_device_has():
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    with torch.backends.cudnn.flags(enabled=not cuda_standin.FOLDER):
        yield


@pytest.mark.standin
@pytest.mark.parametrize("name", architectures.RUNS)
def test_the_peak_comes_true_and_predicting_allocates_nothing(name):
    run, batch = architectures.RUNS[name]
    before = torch.cuda.memory_stats()
    with cuda_standin.counting() as launches:
        predicted = predict_memory(partial(run, "cuda", batch)).devices["cuda:0"]
    assert torch.cuda.memory_stats() == before
    assert launches.launches == 0
    run("cuda", batch)
    requested = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    real = requested - before.get("requested_bytes.all.current", 0)
    assert predicted.peak_requested == pytest.approx(real, rel=0.02)
    assert real == pytest.approx(architectures.PEAKS_ON_THE_STAND_IN[name], rel=0.02)
    assert predicted.reserved == pytest.approx(torch.cuda.max_memory_reserved(), abs=4 * MIB)


@pytest.mark.standin
@pytest.mark.parametrize("name", architectures.RUNS)
def test_the_largest_batch_trains_for_five_steps_within_the_capacity(name):
    run, batch = architectures.RUNS[name]
    report = predict_memory(partial(run, "cuda"), batch=batch, capacity=96 * MIB)
    # The context takes an eighth of it, and the allocator never sees that part.
    torch.cuda.set_per_process_memory_fraction(84 * MIB / torch.cuda.mem_get_info()[1])
    try:
        run("cuda", report.largest_batch, 5)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    # At this size, a segment of 20 MiB is a quarter of the room.
    assert torch.cuda.max_memory_allocated() > 42 * MIB


@pytest.mark.standin
@pytest.mark.parametrize("shape", [(1860, 512), (9000, 30), (40, 999, 77), (300_000, 64), (64, 64)])
def test_the_buffer_of_a_sum_over_rows_is_predicted(shape):
    def run():
        torch.empty(shape, device="cuda").sum(list(range(len(shape) - 1)))

    predicted = predict_memory(run).devices["cuda:0"].peak_requested
    run()
    real = torch.cuda.memory_stats()["requested_bytes.all.peak"]
    assert predicted == pytest.approx(real, rel=0.001)


@pytest.mark.real_gpu
@pytest.mark.parametrize("name", recurrent_runs.RUNS)
def test_the_buffers_of_cudnn_are_predicted(name):
    predicted = predict_memory(recurrent_runs.RUNS[name]).devices["cuda:0"].peak_requested
    before = torch.cuda.memory_stats().get("requested_bytes.all.current", 0)
    recurrent_runs.RUNS[name]()
    real = torch.cuda.memory_stats()["requested_bytes.all.peak"] - before
    assert 0.97 * real < predicted < 1.2 * real


@pytest.mark.real_gpu
@pytest.mark.parametrize("name", recurrent_runs.RUNS)
def test_the_largest_batch_of_a_recurrent_layer_fills_the_device(name):
    run = recurrent_runs.RUNS[name]
    run(predict_memory(run, batch=512).largest_batch)
    assert torch.cuda.max_memory_allocated() > torch.cuda.mem_get_info()[1] / 2


def test_what_fills_the_device_now_withholds_the_all_clear():
    total = torch.cuda.mem_get_info()[1]

    def run():
        torch.empty(total // 2, dtype=torch.uint8, device="cuda")

    assert predict_memory(run).ok
    held = torch.empty(total * 6 // 10, dtype=torch.uint8, device="cuda")
    assert "held now by other tensors" in str(crowded := predict_memory(run))
    assert not crowded.ok
    assert predict_memory(run, capacity=total).ok
    assert predict_memory(held.zero_).ok


def test_a_real_model_on_the_device_is_left_as_it_was():
    model = torch.nn.GRU(64, 64).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    weights = [each.detach().cpu() for each in model.parameters()]

    def loss_of():
        return model(torch.tensor([[[1.0] * 64]] * 9, device="cuda"))[1].sum()

    report = predict_memory(lambda: architectures.train(optimizer, loss_of, 3))
    assert report.devices["cuda:0"].total == torch.cuda.mem_get_info()[1]
    assert report.devices["cuda:0"].categories["optimizer"] == 2 * sum(e.nbytes for e in weights)
    assert not optimizer.state
    for parameter, before in zip(model.parameters(), weights, strict=True):
        assert parameter.grad is None
        assert torch.equal(parameter.cpu(), before)
