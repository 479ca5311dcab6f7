"""Lets code that asks for `cuda` run without a card, under the rules that a card would enforce.

Its tensors are CPU memory, but refuse NumPy and refuse to mix with host tensors. Kernels refuse to
run outside their own stream, and pretend_streams.py finds races between streams. Autograd's
gradients are host tensors still, so a backward pass through `render()` is beyond it.
"""

import ctypes
import itertools
import threading
import weakref

import pytest
import torch
from native_builds import emulator
from pretend_streams import Card, Memory, Stream

from cbknn_slam_core.backend import kernels
from cbknn_slam_core.devices import choice

CARD = torch.device("cuda", 0)
FACTORIES = ["empty", "zeros", "ones", "full", "eye", "arange", "tensor", "as_tensor", "randn"]
CROSS_DEVICES = {"copy_", "__getitem__", "__setitem__", "new_tensor", "backward", "grad"}
NO_WORK = {"empty", "empty_like", "new_empty"}
WAITING = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "equal"}
"""Their result, or its size, is needed on the host."""
WRITTEN = {
    "forward": [5],
    "loss": [5],
    "exposed_loss": [7],
    "start_alignment": [1],
    "carve_gaussians": [0],
    "deskew": [5, 6],
    "deskew_pyramid": [4],
    "pyramid_of_image": [2],
    "pyramid_of_render": [2],
    "add_surface": [0],
}
"""The arguments that each kernel writes to."""
HOST_ONLY = {"align", "add_uncertainty", "bin_depth", "carve_depth"}
"""The start-up check leaves these kernels out, so the pretended card refuses them."""
_PINNED = weakref.WeakValueDictionary()
_to = torch.Tensor.to


class Address(int):
    memory = None


class CardTensor(torch.Tensor):
    device = CARD
    is_cuda = True
    card = memory = None

    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        name = function.__name__
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert a cuda tensor to numpy")
        if name == "__getitem__" and not isinstance(arguments[0], cls):
            raise RuntimeError("a host tensor cannot be indexed by a cuda tensor")
        tensors = _among((arguments, options), torch.Tensor)
        ours = [x for x in tensors if isinstance(x, cls)]
        mixed = any(not isinstance(x, cls) and x.dim() for x in tensors)
        if mixed and name not in CROSS_DEVICES:
            raise RuntimeError(f"{name} got tensors on both cuda and the cpu")
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*arguments, **(options or {}))
            known = {_storage(x): x.memory for x in ours}
            new = [x for x in _among(result, torch.Tensor) if _storage(x) not in known]
            for tensor in _among(result, torch.Tensor):
                _on_card(tensor, known.get(_storage(tensor)))
            masks = "etitem" in name and any(x.dtype == torch.bool for x in ours[1:])
        in_place = name == "__setitem__" or (name.startswith("__i") and name not in WAITING)
        in_place |= name.endswith("_") and not name.endswith("__")
        if name not in NO_WORK and (new or in_place or name in WAITING):
            _work(name, ours, new + ours[:in_place])
        if name in WAITING or name == "new_tensor" or mixed or masks:
            cls.card.current_stream().synchronize()
        return result

    def data_ptr(self):
        address = Address(super().data_ptr())
        address.memory = self.memory
        return address

    def cpu(self):
        _work("cpu", [self], [])
        self.card.current_stream().synchronize()
        with torch._C.DisableTorchFunctionSubclass():
            return self.clone()


def _among(tree, kind):
    if isinstance(tree, list | tuple | dict):
        branches = tree.values() if isinstance(tree, dict) else tree
        return [leaf for branch in branches for leaf in _among(branch, kind)]
    return [tree] if isinstance(tree, kind) else []


def _storage(tensor):
    return tensor.untyped_storage()._cdata


def _work(name, read, written):
    CardTensor.card.queue(name, [x.memory for x in read], [x.memory for x in written])
    CardTensor.card.operations[threading.current_thread().name] += 1


def _on_card(tensor, memory=None):
    if memory is None:
        CardTensor.card.check(allocates=True)
        with torch._C.DisableTorchFunctionSubclass():
            memory = Memory(CardTensor.card, bytes=tensor.untyped_storage().nbytes())
    tensor.__class__, tensor.memory = CardTensor, memory
    return tensor


def _upload(tensor):
    """From pageable memory, which waits for the stream."""
    CardTensor.card.uploaded_bytes += tensor.numel() * tensor.element_size()
    _work("to", [], [tensor := _on_card(tensor.clone())])
    CardTensor.card.current_stream().synchronize()
    return tensor


def _pinned(tensor):
    CardTensor.card.check()
    tensor.memory = Memory(CardTensor.card, pinned=True)
    _PINNED[tensor.data_ptr()] = tensor
    return tensor


def _copy(target, source, size, _, stream):
    """The host finds rubbish in its memory until it has waited for the copy."""
    card = CardTensor.card
    assert stream == card.current_stream().cuda_stream
    card.operations[threading.current_thread().name] += 1
    if isinstance(target, Address):
        card.queue("an upload", [_PINNED[source].memory], [target.memory])
        card.uploaded_bytes += size
        ctypes.memmove(target, source, size)
        return
    card.queue("a download", [source.memory], [_PINNED[target].memory])
    data, alive = ctypes.string_at(source, size), weakref.ref(_PINNED[target])
    ctypes.memset(target, 0xFF, size)
    card.when_finished(lambda: alive() is None or ctypes.memmove(target, data, size))


def _is_card(device):
    return isinstance(device, str | torch.device) and torch.device(device).type == "cuda"


def _move(tensor, *arguments, **options):
    target = options.pop("device", arguments[0] if arguments else None)
    if isinstance(target, torch.Tensor):
        return _move(tensor, target.device, target.dtype)
    if isinstance(target, str | torch.device):
        arguments = arguments[1:]
        if _is_card(target) != isinstance(tensor, CardTensor):
            tensor = _upload(tensor) if _is_card(target) else tensor.cpu()
    if isinstance(tensor, CardTensor):
        return CardTensor.__torch_function__(_to, (), (tensor, *arguments), options)
    return _to(tensor, *arguments, **options)


def _with_card(factory):
    def make(*arguments, device=None, pin_memory=False, **options):
        if pin_memory:
            return _pinned(factory(*arguments, **options))
        if not _is_card(device):
            return factory(*arguments, device=device, **options)
        tensor = factory(*arguments, **options)
        if factory.__name__ in ("tensor", "as_tensor"):
            return _upload(tensor)
        _on_card(tensor)
        if factory.__name__ not in NO_WORK:
            _work(factory.__name__, [], [tensor])
        return tensor

    return make


class Pyramid(kernels.native.Pyramid):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.arguments = arguments


class Alignment(kernels.native.Alignment):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.arguments = arguments


def _memories(arguments):
    held = [_memories(x.arguments) for x in _among(arguments, Pyramid | Alignment)]
    return [*(address.memory for address in _among(arguments, Address)), *itertools.chain(*held)]


class OnItsStream:
    """Wraps native kernels or a rasterizer. The emulator's `machine` tells which calls wait."""

    def __init__(self, wrapped, machine, stream=None):
        self._wrapped, self._machine, self._stream = wrapped, machine, stream

    def set_stream(self, stream):
        self._stream = stream

    def make_rasterizer(self):
        return OnItsStream(self._wrapped.make_rasterizer(), self._machine, self._stream)

    def __getattr__(self, name):
        card, machine = CardTensor.card, self._machine
        stream = card.current_stream()
        assert stream.cuda_stream == self._stream, f"{name} is outside `running()`"
        assert name not in HOST_ONLY, f"{name} runs on a card, so devices/trials.py must try it"

        def call(*arguments):
            written = [arguments[index] for index in WRITTEN.get(name, ())]
            if name not in ("set_guessing", "guessed_enough"):
                card.queue(name, _memories(arguments), _memories(written))
            before = machine.waits if machine else 0
            result = getattr(self._wrapped, name)(*arguments)
            for _ in range(machine.waits - before if machine else 0):
                card.queue(name)
                stream.synchronize()
            if name == "forward":  # it goes on after its wait
                card.queue(name, _memories(arguments), _memories(written))
            return result

        return call


def cpu_kernels():
    return kernels.native.cpu_backend(kernels.native.cpu_targets()[0], 1)


def use_card(kind, monkeypatch):
    """A `real` one, or a pretended one with the CPU's kernels or the `emulated` CUDA source."""
    if kind == "emulated":
        return pretend_card(monkeypatch, lambda: emulator().cuda_backend(0), emulator().machine)
    if kind == "pretended":
        return pretend_card(monkeypatch)
    if problem := kernels.cuda_problem():
        pytest.skip(problem)
    return None


def pretend_card(monkeypatch, make_kernels=cpu_kernels, machine=None):
    """`make_kernels()` gives the native back end that stands for the card's. Returns the Card."""
    card = CardTensor.card = Card()
    for name in FACTORIES:
        monkeypatch.setattr(torch, name, _with_card(getattr(torch, name)))
    monkeypatch.setattr(torch.Tensor, "to", _move)
    monkeypatch.setattr(torch.version, "cuda", "pretended")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "Stream", lambda *_, **__: Stream(card))
    monkeypatch.setattr(torch.cuda, "stream", card.using)
    monkeypatch.setattr(torch.cuda, "current_stream", card.current_stream)
    monkeypatch.setattr(choice, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(kernels.native, "cuda_copy", _copy)
    monkeypatch.setattr(kernels.native, "Pyramid", Pyramid)
    monkeypatch.setattr(kernels.native, "Alignment", Alignment)
    monkeypatch.setattr(kernels.native, "cuda_problem", lambda _: "")
    monkeypatch.setattr(
        kernels.native, "cuda_backend", lambda _: OnItsStream(make_kernels(), machine)
    )
    return card
