"""A `pickle_module` for torch.load that rebuilds tensors and calls nothing else that a file names.

torch sends every pickle of a checkpoint, in its zip format or its older one, through this module's
`Unpickler` or `load`.
"""

import pickle
from collections import OrderedDict
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import IO, Any

import torch


class WholeModule(Exception):
    pass


class TextProtocol(Exception):
    """Protocol 0 writes a tensor's place in the file as prose, which torch cannot read back."""


class Inert(dict):
    """Stands in for every other class and function, and only holds what is put into it.

    Arguments, NumPy values, paths and configuration objects lie beside the weights in most
    checkpoints. None is needed.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> Inert:
        return Inert()

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict) and state.get("_parameters"):
            raise WholeModule
        self.append(state)

    def append(self, item: Any) -> None:
        self[len(self)] = item

    def extend(self, items: Iterable[Any]) -> None:
        for item in items:
            self.append(item)


def _data_alone(data: Any, *_: Any) -> Any:
    return data


_REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": torch._utils._rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": torch._utils._rebuild_tensor_v3,
    "torch._utils._rebuild_parameter": _data_alone,
    "torch._utils._rebuild_parameter_with_state": _data_alone,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _data_alone,
    "torch._tensor._rebuild_from_type_v2": lambda rebuild, kind, arguments, _: rebuild(*arguments),
    "torch.Size": tuple,
}


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        qualified = f"{module}.{name}"
        if rebuild := _REBUILDERS.get(qualified):
            return lambda *arguments: rebuild(*arguments)  # a pickle may set attributes on it
        if qualified == "collections.OrderedDict":
            return OrderedDict
        if qualified == "torch.storage.UntypedStorage":
            return SimpleNamespace(dtype=torch.uint8)
        if module == "torch" and isinstance(dtype := vars(torch).get(name), torch.dtype):
            return dtype
        return Inert

    def load(self) -> Any:
        load_storage = self.persistent_load

        def storage_or_inert(saved: Any) -> Any:
            if isinstance(saved, str):
                raise TextProtocol
            # The old format also saves a module's source, which torch may write out as a patch.
            return load_storage(saved) if saved[0] == "storage" else Inert

        self.persistent_load = storage_or_inert  # type: ignore[method-assign]
        return super().load()


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
