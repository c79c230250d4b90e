"""A simulated GPU, for checking device placement and counting synchronizations without one.

Like torch's fake tensors, its tensors report a CUDA device. Unlike them they hold values, on the
CPU, so that code whose control flow depends on values runs too.
"""

from collections import Counter
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

aten = torch.ops.aten
GPU = torch.device('cuda:1')
_COPIES = (aten._to_copy.default, aten.copy_.default)
_INDEXING = (aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


class GPUTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), None, values.dtype,
            device=GPU,
        )  # fmt: skip
        tensor.host_values = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise RuntimeError('A simulated tensor was used outside SimulatedGPU.')


class _Constructors(TorchFunctionMode):
    """Rewrites the functions that access a device without going through the dispatcher."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if func is torch.Tensor.tolist:
            return func(args[0].cpu())
        if func is torch.Tensor.new_tensor:
            kwargs = {'dtype': args[0].dtype, 'device': args[0].device, **kwargs}
            func, args = torch.tensor, args[1:]
        if func in (torch.tensor, torch.as_tensor) and (device := kwargs.pop('device', None)):
            return func(*args, **kwargs).to(device)
        if func in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            index = tuple(torch.tensor(i).long() if isinstance(i, list) else i for i in index)
            values = [torch.as_tensor(value, dtype=args[0].dtype) for value in args[2:]]
            args = (args[0], index, *values)
        return func(*args, **kwargs)


class SimulatedGPU(TorchDispatchMode):
    """Raises where CUDA would for mixed devices, and where a tensor goes to another GPU.

    Attributes:
        calls: The number of calls of each operator on the GPU, without views.
        synchronizations: The same for the calls that make the host wait for the GPU.
    """

    def __init__(self):
        super().__init__()
        self.calls, self.synchronizations = Counter(), Counter()
        self._contexts = [
            mock.patch('torch.cuda._lazy_init'),
            mock.patch('torch.cuda.get_device_capability', return_value=(9, 0)),
            mock.patch('torch.__future__._overwrite_module_params_on_conversion', True),
            _Constructors(),
        ]

    def __enter__(self):
        torch._C._ensureCUDADeviceGuardSet()
        for context in self._contexts:
            context.__enter__()
        return super().__enter__()

    def __exit__(self, *exception):
        super().__exit__(*exception)
        for context in self._contexts[::-1]:
            context.__exit__(*exception)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [x for x in tree_flatten((args, kwargs))[0] if isinstance(x, torch.Tensor)]
        has_gpu_input = any(isinstance(x, GPUTensor) for x in tensors)
        target = kwargs.get('device') or (GPU if has_gpu_input else torch.device('cpu'))
        assert target.type == 'cpu' or target == GPU, f'{func} creates a tensor on {target}'
        if not has_gpu_input and target != GPU:
            return func(*args, **kwargs)
        if has_gpu_input and func not in _COPIES:
            checked = [args[0], *args[2:3]] if func in _INDEXING else tensors
            assert all(isinstance(x, GPUTensor) or x.ndim == 0 for x in checked), (
                f'{func} mixes CPU and GPU tensors'
            )
        is_async_read = target.type == 'cpu' and kwargs.get('non_blocking')
        assert not is_async_read, 'the host would read a non-blocking copy before it is complete'
        self.calls[str(func)] += not func.is_view
        if _is_synchronizing(func, args, kwargs, tensors, target):
            self.synchronizations[str(func)] += 1
        host_kwargs = {**kwargs, 'device': 'cpu'} if kwargs.get('device') else kwargs
        host_args, host_kwargs = tree_map(_unwrap, (args, host_kwargs))
        outputs = func(*host_args, **host_kwargs)
        if func._schema.is_mutable and isinstance(outputs, torch.Tensor):
            return kwargs.get('out', args[0])
        return tree_map(_wrap, outputs) if target == GPU else outputs


def _wrap(value):
    return GPUTensor(value) if isinstance(value, torch.Tensor) else value


def _unwrap(value):
    return value.host_values if isinstance(value, GPUTensor) else value


def _is_synchronizing(func, args, kwargs, tensors, target):
    if func in _COPIES:
        devices = {target, *(tensor.device for tensor in tensors if tensor.ndim or tensor.is_cuda)}
        return len(devices) > 1 and not (kwargs.get('non_blocking') or any(args[2:]))
    if func in _INDEXING:
        return any(i is not None and (i.dtype == torch.bool or i.is_cpu) for i in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*func.tags})
