"""Lets code that asks for `cuda` run without a card, under the rules that a card would enforce.

Its tensors are CPU memory, but refuse NumPy and refuse to mix with host tensors. Kernels refuse to
run outside their own stream, where torch's work on their tensors would race with them. Autograd's
gradients are host tensors still, so a backward pass through `render()` is beyond it.
"""

import contextlib
import threading

import torch
from torch.utils._pytree import tree_flatten, tree_map_only

from cbknn_slam_core.backend import kernels

CARD = torch.device("cuda", 0)
FACTORIES = ["empty", "zeros", "ones", "full", "eye", "arange", "tensor", "as_tensor", "randn"]
CROSS_DEVICES = {"copy_", "__getitem__", "__setitem__", "new_tensor", "backward", "grad"}
_to = torch.Tensor.to


class CardTensor(torch.Tensor):
    device = CARD
    is_cuda = True

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        name = function.__name__
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name == "__getitem__" and not isinstance(arguments[0], cls):
            raise RuntimeError("a host tensor cannot be indexed by a cuda tensor")
        tensors = [x for x in tree_flatten((arguments, options))[0] if isinstance(x, torch.Tensor)]
        if name not in CROSS_DEVICES and any(not isinstance(x, cls) and x.dim() for x in tensors):
            raise RuntimeError(f"{name} got tensors on both cuda and the cpu")
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*arguments, **(options or {}))
        return tree_map_only(torch.Tensor, _on_card, result)

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def record_stream(self, stream):
        assert isinstance(stream, Stream)


def _on_card(tensor):
    tensor.__class__ = CardTensor
    return tensor


def _is_card(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


def _move(tensor, *arguments, **options):
    target = options.pop("device", arguments[0] if arguments else None)
    if isinstance(target, torch.Tensor):
        return _move(tensor, target.device, target.dtype)
    if not isinstance(target, str | torch.device):
        return _to(tensor, *arguments, **options)
    if _is_card(target) != isinstance(tensor, CardTensor):
        tensor = _on_card(tensor.clone()) if _is_card(target) else tensor.cpu()
    return _to(tensor, "cpu", *arguments[1:], **options)


def _with_card(factory):
    def make(*arguments, device=None, **options):
        if not _is_card(device):
            return factory(*arguments, device=device, **options)
        tensor = factory(*arguments, **options)
        return _on_card(tensor.clone() if factory.__name__ == "as_tensor" else tensor)

    return make


class Stream:
    _thread = threading.local()

    def __init__(self, device=None, priority=0):
        self.cuda_stream = id(self)

    @classmethod
    def current(cls, device=None):
        return getattr(cls._thread, "stream", DEFAULT_STREAM)

    @contextlib.contextmanager
    def entered(self):
        before, Stream._thread.stream = Stream.current(), self
        try:
            yield
        finally:
            Stream._thread.stream = before

    def wait_stream(self, other):
        assert isinstance(other, Stream)

    def record_event(self):
        return self

    def synchronize(self):
        pass


DEFAULT_STREAM = Stream()


class OnItsStream:
    """Wraps native kernels or a rasterizer."""

    def __init__(self, wrapped, stream=None):
        self._wrapped, self._stream = wrapped, stream

    def set_stream(self, stream):
        self._stream = stream

    def make_rasterizer(self):
        return OnItsStream(self._wrapped.make_rasterizer(), self._stream)

    def __getattr__(self, name):
        assert Stream.current().cuda_stream == self._stream, f"{name} is outside `running()`"
        return getattr(self._wrapped, name)


def pretend_card(monkeypatch, make_kernels):
    """`make_kernels()` gives the native back end that stands for the card's."""
    for name in FACTORIES:
        monkeypatch.setattr(torch, name, _with_card(getattr(torch, name)))
    monkeypatch.setattr(torch.Tensor, "to", _move)
    monkeypatch.setattr(torch.version, "cuda", "pretended")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "Stream", Stream)
    monkeypatch.setattr(torch.cuda, "stream", Stream.entered)
    monkeypatch.setattr(torch.cuda, "current_stream", Stream.current)
    monkeypatch.setattr(kernels.native, "cuda_problem", lambda _: "")
    monkeypatch.setattr(kernels.native, "cuda_backend", lambda _: OnItsStream(make_kernels()))
