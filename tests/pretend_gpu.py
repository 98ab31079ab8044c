"""A device that behaves like a GPU on any machine.

Its tensors say that they are on the meta device, so our code takes its GPU path. But each keeps
real values on the CPU, so that decoding can branch on them, and results can be compared. As with
CUDA, mixing one with a CPU tensor raises, and so does handing one to NumPy.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

DEVICE = torch.device("meta")

aten = torch.ops.aten
# CUDA lets these take CPU tensors: as the source or target of a copy, or as indices.
MIXING = {aten.copy_, aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()

    def __repr__(self):
        return f"OnDevice({self.held!r})"


def _run(op, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_device = any(isinstance(tensor, OnDevice) for tensor in tensors)
    on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.ndim]
    if on_device and on_host and op.overloadpacket not in MIXING:
        raise RuntimeError(f"{op}: expected all tensors to be on the same device")
    if on_device and op.overloadpacket in MIXING - {aten.copy_} and args[0].is_cpu:
        raise RuntimeError(f"{op}: indices on the device, for a tensor on the CPU")
    target = kwargs.get("device") or (DEVICE if on_device else None)
    if not on_device and target != DEVICE:
        return op(*args, **kwargs)
    plain_args, plain_kwargs = tree_map_only(OnDevice, lambda t: t.held, (args, kwargs))
    if kwargs.get("device"):
        plain_kwargs["device"] = torch.device("cpu")
    result = op(*plain_args, **plain_kwargs)
    if target != DEVICE or (op is aten.copy_.default and args[0].is_cpu):
        return result
    wrapped = tree_map_only(torch.Tensor, OnDevice, result)
    return return_and_correct_aliasing(op, args, kwargs, wrapped) if on_device else wrapped


class _Factories(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class _FromPython(TorchFunctionMode):
    """These two make meta tensors out of Python's numbers without asking the dispatcher."""

    def __torch_function__(self, call, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if call is torch.tensor and torch.device(kwargs.get("device") or "cpu") == DEVICE:
            return call(*args, **kwargs | {"device": "cpu"}).to(DEVICE)
        if call is torch.Tensor.__setitem__ and isinstance(args[2], int | float):
            return call(*args[:2], torch.tensor(args[2]).to(args[0]))
        return call(*args, **kwargs)


@contextmanager
def pretend_gpu():
    with _Factories(), _FromPython():
        yield DEVICE
