"""What torch_keel._compat and the autoload module assume of PyTorch's private parts."""

import inspect

import pytest
import torch
from torch.multiprocessing import reductions
from torch.testing._internal.two_tensor import TwoTensor

from torch_keel import _compat


def test_the_subclass_key_is_above_autograd_and_plain_tensors_lack_it():
    key, calls = _compat.SUBCLASS_DISPATCH_KEY, []
    with torch.library._scoped_library("keel_compat_test", "DEF") as library:
        library.define("probe(Tensor x) -> ()")
        library.impl("probe", lambda x: calls.append("autograd"), "Autograd")
        library.impl("probe", lambda x: calls.append("subclass"), key)
        plain = torch.ones(1)
        torch.ops.keel_compat_test.probe(plain)
        torch.ops.keel_compat_test.probe(TwoTensor(plain, plain))
    assert calls == ["autograd", "subclass"]


def not_scriptable(x):
    raise NotImplementedError


@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:`torch.jit")
def test_torchscript_calls_the_operator_in_place_of_a_registered_function():
    _compat.register_torchscript_builtin(not_scriptable, "aten::neg")

    def call(x):
        return not_scriptable(x)

    assert torch.jit.script(call)(torch.ones(1)).item() == -1


def test_an_overload_has_its_name_and_its_defaults():
    overload = torch.ops.aten.fft_fft.out
    assert _compat.operator_name(overload) == "aten::fft_fft"
    defaults = [("self", None), ("n", None), ("dim", -1), ("norm", None), ("out", None)]
    assert list(_compat.argument_defaults(overload).items()) == defaults


def test_a_storages_address_is_that_of_its_storage_impl():
    tensor = torch.ones(1)
    address = _compat.storage_impl_address(tensor.untyped_storage())
    assert address == torch._C._storage_address(tensor)


def source_of(function):
    """Without white space, commas before a bracket, or the prefix `storage_`."""
    text = "".join(inspect.getsource(function).split())
    return text.replace(",)", ")").replace("storage_", "")


def test_pytorch_shares_cuda_storages_through_the_methods_that_keel_wraps():
    """Neither method runs without a GPU, so this reads their callers."""
    fields = (
        "device,handle,size_bytes,offset_bytes,"
        "ref_counter_handle,ref_counter_offset,event_handle,event_sync_required"
    )
    assert len(_compat.SharedCudaStorage._fields) == len(fields.split(","))
    assert f"({fields})=storage._share_cuda_()" in source_of(reductions.reduce_tensor)
    assert f"._new_shared_cuda({fields})" in source_of(reductions.rebuild_cuda_tensor)
    assert "_untyped_storage._share_cuda_(" in source_of(torch.TypedStorage._share_cuda_)
    assert "UntypedStorage._new_shared_cuda(" in source_of(torch.TypedStorage._new_shared_cuda)
    assert callable(torch._C.StorageBase._new_shared_cuda)
