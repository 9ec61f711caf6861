"""An accelerator that is only simulated, on torch's backend for Python devices. Its numbers are real.

A tensor on it wraps one on the CPU. It has the faults of real devices that code written on a CPU runs into:

- as any: no operation takes tensors of two devices, and none of its tensors turns into a NumPy array;
- as CUDA: an RNN's weights share one storage, and fused attention limits its first two axes;
- as MPS: it has no float64.

It says nothing of speed, memory or real kernels. It cannot be undone, so `install` it in a process of its own.
"""

import os
from functools import partial

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only

NAME = "sim"
MAX_ATTENTION_AXIS = 65_535
aten = torch.ops.aten
COPIES = {aten.copy_, aten._to_copy}
TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# torch picks their kernels by the device's name, so they are run whole on the CPU.
RECURRENT = {
    getattr(torch._VF, name) for name in ("gru", "gru_cell", "lstm", "_pack_padded_sequence", "_pad_packed_sequence")
}
FACTORIES = (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.scalar_tensor.default, aten.eye.default),
    *(aten.full.default, aten.zeros.default, aten.ones.default, aten.rand.default, aten.randn.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
)
_registrations = []  # they last only while they are referred to


class OnDevice(torch.Tensor):
    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError("the device has no float64")
        layout = (host.shape, host.stride(), host.storage_offset())
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=f"{NAME}:0")
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return compute(operation, *args, **kwargs or {})

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunctionSubclass():
            if function in RECURRENT:
                return run_on_host(function, args)
            if function is torch.nn.functional.scaled_dot_product_attention:
                assert max(args[0].shape[:2]) <= MAX_ATTENTION_AXIS, "too many sequences for the attention kernel"
            if function == torch.Tensor.data.__set__:
                args[0].host = args[1].host
            return function(*args, **kwargs or {})

    def numpy(self, **options):
        raise TypeError("a tensor on the device must be copied to the CPU first")

    def tolist(self):
        return self.host.tolist()

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    def __repr__(self):
        return f"OnDevice({self.host})"

    def __format__(self, spec):
        return format(self.host, spec)

    def __reduce_ex__(self, protocol):
        return self.host.__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        clone = self.detach().clone()
        return torch.nn.Parameter(clone, self.requires_grad) if isinstance(self, torch.nn.Parameter) else clone


def tensors_in(values):
    return [leaf for leaf in tree_leaves(values) if torch.is_tensor(leaf)]


def refuse_mixed(operation, tensors):
    """A single number on the CPU may join any device's operation."""
    places = {isinstance(tensor, OnDevice) for tensor in tensors if tensor.ndim or isinstance(tensor, OnDevice)}
    if len(places) > 1:
        raise RuntimeError(f"{operation} got tensors on the device and on the CPU")


def run_on_host(function, args):
    refuse_mixed(function, [tensor for tensor in tensors_in(args) if tensor.is_floating_point()])
    results = function(*tree_map_only(OnDevice, lambda tensor: tensor.to("cpu"), args))
    return tree_map_only(torch.Tensor, lambda each: each.to(f"{NAME}:0") if each.is_floating_point() else each, results)


def compute(operation, *args, **kwargs):
    family, inputs = operation.overloadpacket, tensors_in((args, kwargs))
    if family in TAKE_HOST_INDICES and isinstance(args[0], OnDevice):
        refuse_mixed(operation, tensors_in([args[0], args[2:]]))
    elif family not in COPIES:
        refuse_mixed(operation, inputs)
    is_for_device = torch.device(kwargs.get("device") or NAME).type == NAME
    kwargs |= {
        name: value for name, value in [("device", torch.device("cpu")), ("pin_memory", False)] if name in kwargs
    }
    by_host = {id(getattr(tensor, "host", tensor)): tensor for tensor in inputs}

    def as_result(host):
        changed = by_host.get(id(host)) if operation._schema.is_mutable else None
        if changed is None:
            return OnDevice(host) if is_for_device else host
        if (changed.shape, changed.stride()) != (host.shape, host.stride()):
            with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
                changed.data = OnDevice(host)
        return changed

    host_args, host_kwargs = tree_map_only(OnDevice, lambda tensor: tensor.host, (args, kwargs))
    return tree_map_only(torch.Tensor, as_result, operation(*host_args, **host_kwargs))


def share_one_storage(rnn):
    weights = rnn._flat_weights
    if len(weights) == len(rnn._flat_weights_names) and all(isinstance(weight, OnDevice) for weight in weights):
        storage = torch.cat([weight.host.flatten() for weight in weights])
        for weight, part in zip(weights, storage.split([weight.numel() for weight in weights]), strict=True):
            weight.host = part.view(weight.shape)


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        """Random numbers come from the CPU's generator, whose state is restored with it."""


def install():
    backend_registration._setup_privateuseone_for_python_backend(NAME, Backend())
    os.environ["ACCELERATE_TORCH_DEVICE"] = f"{NAME}:0"
    torch.autograd.set_multithreading_enabled(False)

    every_operation, named = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    _registrations.extend([every_operation, named])
    every_operation.fallback(compute, "PrivateUse1")
    for factory in FACTORIES:
        named.impl(factory, partial(compute, factory), "PrivateUse1")
    named.impl(
        aten._copy_from.default, lambda source, target, *_: compute(aten.copy_.default, target, source), "PrivateUse1"
    )

    torch.nn.RNNBase.flatten_parameters = share_one_storage
    torch.accelerator.empty_cache = lambda: None
    make_loader = torch.utils.data.DataLoader.__init__
    torch.utils.data.DataLoader.__init__ = lambda *args, **kwargs: make_loader(*args, **kwargs | {"pin_memory": False})
