"""Holds work on the CPU to a GPU's rules, and counts what would cross between the two."""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.overrides import TorchFunctionMode

from evenhand_server.stats import tensors

# On a GPU these wait for the device, and so does indexing by a mask.
WAITS = """item tolist cpu __bool__ __int__ __float__ __index__ nonzero bincount unique equal
    masked_select repeat_interleave""".split()  # noqa: SIM905


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from _tensors(value)


def _on_host(tensor):
    tensor.on_host = True
    return tensor


def _is_on_host(tensor):
    return hasattr(tensor, "on_host")


class Traffic(TorchFunctionMode):
    """Takes a tensor to be on the host if it came from NumPy, `.cpu()` or `device="cpu"`.

    `reads` counts the waits for the device. `sent` and `fetched` list each copy's length.
    """

    def __init__(self):
        super().__init__()
        self.reads, self.sent, self.fetched = 0, [], []

    def __torch_function__(self, function, types, arguments=(), options=None):
        name, options = getattr(function, "__name__", ""), options or {}
        result = function(*arguments, **options)
        given = list(_tensors([*arguments, *options.values()]))
        on_device = [tensor for tensor in given if not _is_on_host(tensor)]
        assert not any(tensor.is_meta for tensor in given), f"{name} got a tensor on meta"
        target = options.get("device", arguments[1] if arguments[1:] else None)
        is_move = name == "to" and isinstance(target, torch.device | torch.Tensor)
        if is_move and _is_on_host(given[0]):
            self.sent.append(result.numel())
            return result.clone()
        if not on_device:
            if given or options.get("device") == "cpu":
                for tensor in _tensors([result]):
                    _on_host(tensor)
            return result
        assert name not in ("numpy", "__array__"), "NumPy cannot read a tensor on the device"
        is_indexing = name in ("__getitem__", "__setitem__")
        # Torch lets single numbers cross, and indices into a tensor that is on the device.
        if strays := [tensor for tensor in given if _is_on_host(tensor) and tensor.dim()]:
            are_indices = is_indexing and strays[0] is not given[0]
            assert are_indices, f"{name} mixes host and device"
        by_mask = is_indexing and any(i.dtype == torch.bool for i in _tensors(arguments[1:2]))
        self.reads += name in WAITS or by_mask
        if name in ("cpu", "tolist"):
            self.fetched.append(given[0].numel())
        return _on_host(result.clone()) if name == "cpu" else result


@contextmanager
def pretend_gpu():
    """Takes a GPU's code paths. A tensor made with no device lands on `meta`, and fails in use."""
    from_numpy = torch.from_numpy
    with (
        patch.object(tensors, "HOST", "none"),
        patch.object(torch, "from_numpy", lambda array: _on_host(from_numpy(array))),
        torch.device("meta"),
        Traffic() as traffic,
    ):
        yield traffic
