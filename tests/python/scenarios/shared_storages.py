"""What another process makes of the tensors that it is sent, as under the native allocator."""

import pytest
import torch
from torch.multiprocessing.reductions import reduce_tensor

from scenarios.peer import spawn_peer
from scenarios.registry import scenario
from scenarios.tools import MIB, filled, holds, scribble

received = []


def describe(*tensors):
    return [(type(t), t.dtype, t.device, t.requires_grad, t.stride(), t.tolist()) for t in tensors]


def receive(*tensors):
    """The number of storages that this process has been sent so far."""
    received.extend(tensors)
    return len({tensor.untyped_storage()._cdata for tensor in received})


def try_to_pass_on():
    with pytest.raises(RuntimeError, match="received from another process"):
        reduce_tensor(received[0])
    return received[0].clone()


def let_go():
    received.clear()


@scenario(native=True, timeout=60)
def sent_tensors_keep_their_kind_and_their_common_storage():
    with spawn_peer() as peer:
        values = torch.arange(6, device="cuda").view(2, 3)
        tensors = [
            torch.nn.Parameter(values.float()),
            torch.nn.Parameter(values[1, 2].clone(), requires_grad=False),
            values.double().requires_grad_(),
            values.half().t(),
            values > 2,
            values.new_empty(0),
        ]
        assert peer(describe, *tensors) == describe(*tensors)

        assert peer(receive, values, values[1], values[:, 1]) == 1
        assert peer(receive, values) == 1
        assert peer(receive, values + 1) == 2
        assert peer(try_to_pass_on).equal(values)
        peer(let_go)


@scenario(native=True, timeout=60)
def a_producer_may_exit_before_its_tensor_is_dropped():
    with spawn_peer() as peer:
        tensor = peer(filled, 3 * MIB, 4)
        assert holds(tensor, 4)
    del tensor
    torch.cuda.empty_cache()
    assert all(holds(tensor, 0xEE) for tensor in scribble())
