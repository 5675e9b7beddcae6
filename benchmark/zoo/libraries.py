"""Architectures that torchvision, timm and transformers build by name."""

import importlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmark.messages.errors import BenchError, import_extra, suggestion

# Built with their pretrained weights, these two rescale their input, which no state dict records.
# Each has the start of the SHA-256 of that file.
TRANSFORM_INPUT = {"torchvision:googlenet": "1378be20", "torchvision:inception_v3": "0cc3c7bd"}


def library_builder(library: str, name: str) -> Callable[..., Any]:
    make: Callable[..., Any]
    if library == "torchvision":
        models = importlib.import_module("torchvision.models")
        known, make = models.list_models(models), partial(models.get_model, name)
        if f"{library}:{name}" in TRANSFORM_INPUT:
            make = partial(make, init_weights=False)  # slow, and it warns
    elif library == "timm":
        timm = import_extra("timm", "timm")
        known, make = timm.list_models(), partial(timm.create_model, name)
    else:
        known, make = transformers_classifiers(), partial(_from_transformers, name)
    if name.partition(".")[0] not in known:
        raise BenchError(f"{library} has no model '{name}'. {suggestion(name, known)}")
    return make


def transformers_classifiers() -> list[str]:
    auto = import_extra("transformers.models.auto.modeling_auto", "transformers")
    return list(auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES)


def transformers_config(kind: str, config: str) -> Any:
    """`config` is JSON. Keys that could name code on the hub are dropped."""

    def without_code(table: dict[str, Any]) -> dict[str, Any]:
        names_code = ("auto_map", "custom_pipelines", "quantization_config")
        return {
            key: value
            for key, value in table.items()
            if key not in names_code and "implementation" not in key and not key.startswith("_")
        }

    settings = json.loads(config, object_hook=without_code)
    settings.pop("model_type", None)
    return import_extra("transformers", "transformers").AutoConfig.for_model(kind, **settings)


def _from_transformers(kind: str, config: str = "{}") -> Any:
    classifier = import_extra("transformers", "transformers").AutoModelForImageClassification
    return classifier.from_config(transformers_config(kind, config), trust_remote_code=False)
