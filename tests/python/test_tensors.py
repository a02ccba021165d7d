"""torch tensors whose memory is not what it seems, and what autograd knows of an output."""

import pytest
import torch
import torch.distributed as dist
from support import VOCAB, rows
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.two_tensor import TwoTensor

from sampling_rt import audit, filter, sample, topk

LOGITS = torch.tensor(rows(4))
GREEDY = LOGITS.argmax(1).tolist()


@pytest.fixture
def mesh(device):
    """The first of two ranks. torch's fake back end opens no socket."""
    dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    yield init_device_mesh(device, (2,))
    dist.destroy_process_group()


def test_a_replicated_dtensor_acts_as_its_values(mesh, device):
    def spread(tensor):
        return DTensor.from_local(tensor.to(device), mesh, [Replicate()])

    logits, ones = LOGITS.to(device), torch.ones(4, dtype=torch.int64)
    assert sample(logits, spread(torch.zeros(4))).tolist() == GREEDY
    assert sample(logits, top_k=spread(ones)).tolist() == GREEDY
    assert sample(logits, seed=spread(ones)).tolist() == sample(LOGITS, seed=ones).tolist()
    mask = torch.zeros(4, 32, dtype=torch.int32).index_fill(1, torch.tensor(1), 1)
    assert sample(logits, bitmask=spread(mask)).tolist() == [32] * 4
    assert topk(logits, 16, spread(ones))[:, :2].tolist() == [[0, -1]] * 4
    tokens = sample(spread(LOGITS)[1:], 0)
    assert type(tokens) is torch.Tensor and tokens.tolist() == GREEDY[1:]
    assert audit(spread(LOGITS)[1:], tokens, temperature=0)["passed"]
    with pytest.raises(ValueError, match="out is not a plain tensor"):
        sample(logits, out=spread(ones))


@pytest.mark.parametrize("placement", [Shard(0), Partial()])
def test_a_part_of_a_dtensor_is_refused(mesh, device, placement):
    part = DTensor.from_local(torch.zeros(2, device=device), mesh, [placement])
    with pytest.raises(ValueError, match="temperature is a DTensor of which this rank has only a"):
        sample(LOGITS[: len(part)].to(device), part)


def test_the_result_of_a_collective_and_a_parameter_act_as_their_values():
    assert sample(LOGITS, AsyncCollectiveTensor(torch.zeros(4))).tolist() == GREEDY
    assert sample(torch.nn.Parameter(LOGITS), 0).tolist() == GREEDY


def freed(view):
    whole = torch.zeros(8)
    part = whole[view]
    whole.untyped_storage().resize_(0)
    return part


@pytest.mark.parametrize(
    "make",
    [
        lambda: TwoTensor(torch.zeros(4), torch.ones(4)),
        lambda: torch._efficientzerotensor(4),
        lambda: freed(slice(0, 4)),
        lambda: torch.zeros(4, device="meta"),
        lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.zeros(4)),
    ],
    ids=["wrapper", "zeros", "freed", "meta", "fake"],
)
@pytest.mark.filterwarnings("ignore:Accessing the data pointer")
def test_a_tensor_with_no_memory_is_refused_by_name(make):
    with pytest.raises(ValueError, match="temperature is"):
        sample(LOGITS, make())


def test_a_view_of_freed_memory_is_refused_and_not_read():
    with pytest.raises(ValueError, match="logits is not a plain tensor"):
        sample(freed(slice(4, 8)))


def test_a_tensor_on_a_rocm_gpu_is_refused(monkeypatch):
    class OnRocm(torch.Tensor):
        is_cpu, is_cuda = False, True

    monkeypatch.setattr(torch.version, "hip", "7.0")
    with pytest.raises(ValueError, match="temperature is on a ROCm GPU"):
        sample(LOGITS, torch.zeros(4).as_subclass(OnRocm))


@pytest.mark.parametrize("wrap", [lambda saved: saved, torch.nn.Parameter], ids=["plain", "sub"])
def test_autograd_notices_that_an_output_was_overwritten(device, wrap):
    logits = LOGITS.to(device)
    for shape, write in [
        ((4, VOCAB), lambda saved: filter(logits, out=saved)),
        ((4, 16), lambda saved: topk(logits, 16, values=saved)),
    ]:
        saved = wrap(torch.ones(shape, device=device))
        loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
        write(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        assert sample(logits, 0, out=logits.new_empty(4, dtype=torch.int64)).tolist() == GREEDY
