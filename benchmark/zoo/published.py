"""Models from the Hugging Face hub or a `save_pretrained` folder, and what their configs say."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmark.datasets.describe import Expected
from benchmark.datasets.preprocessing import NO_CROP, Preprocessing, Size, sides
from benchmark.messages.culprit import one_line
from benchmark.messages.errors import BenchError, import_extra
from benchmark.workspace.records import read_text
from benchmark.zoo.cards import Normalization
from benchmark.zoo.checkpoint_files import read_checkpoint
from benchmark.zoo.libraries import transformers_classifiers, transformers_config

PIL_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # by their numbers


@dataclass(frozen=True)
class Published:
    architecture: str
    arguments: dict[str, Any] = field(default_factory=dict)
    normalization: Normalization | None = None
    expected: Expected | None = None
    checkpoint: Any = None
    revision: str | None = None


def open_published(file: str) -> Published | None:
    """For `hf:OWNER/NAME[@REVISION]`, `timm:NAME` or a folder. None for a checkpoint file."""
    if file.startswith("timm:"):
        config = _timm_config(name := file.removeprefix("timm:"))
        if not config or not config.hf_hub_id:
            raise BenchError(f"timm has no pretrained weights named '{name}'.")
        file = f"hf:{config.hf_hub_id}"
    if file.startswith("hf:"):
        folder = _download(file.removeprefix("hf:"))
        return _open_folder(folder, revision=folder.name)
    return _open_folder(folder, None) if (folder := Path(file).expanduser()).is_dir() else None


def timm_defaults(architecture: str) -> Published | None:
    """What timm's config says, for the user's own weights. A tag says that it holds for them."""
    library, _, name = architecture.partition(":")
    if library != "timm" or not (config := _timm_config(name)):
        return None
    normalization, expected = _timm_preprocessing(config.to_dict())
    return Published(architecture, {}, normalization, expected._replace(is_certain="." in name))


def _timm_config(name: str) -> Any:
    try:
        return import_extra("timm", "timm").get_pretrained_cfg(name)
    except RuntimeError as error:  # an unknown tag
        raise BenchError(str(error)) from None


def _download(name: str) -> Path:
    """The snapshot's folder, which is named after the commit. No code is fetched."""
    hub = import_extra("huggingface_hub", "transformers")
    repository, _, revision = name.partition("@")
    try:
        for weights in ("model*.safetensors*", "pytorch_model*.bin*"):
            wanted = ["config.json", "preprocessor_config.json", weights]
            path = hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=wanted
            )
            if any(Path(path).glob(weights)):
                break
    except Exception as error:  # the hub's and the network's
        raise BenchError(f"Cannot download {name}: {one_line(error)}") from None
    return Path(path)


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path, "model config")))
    except ValueError, TypeError:
        raise BenchError(f"Bad model config {path}: it is not a JSON object.") from None


def _open_folder(folder: Path, revision: str | None) -> Published:
    if not (folder / "config.json").is_file():
        raise BenchError(
            f"{folder} is a folder with no config.json. For the checkpoints in it, give a pattern "
            f"such as '{folder}/{{family}}/seed{{seed}}.pt'."
        )
    config = _json(folder / "config.json")
    if "pretrained_cfg" in config and "model_type" not in config:
        return _from_timm(folder, config, revision)
    if (kind := config.get("model_type")) not in transformers_classifiers():
        raise BenchError(
            f"transformers has no image classifier of the type '{kind}', and bench runs no code "
            "from the hub. If you trust that code, download it and name it in --arch."
        )
    return _from_transformers(folder, config, revision)


def _from_timm(folder: Path, config: dict[str, Any], revision: str | None) -> Published:
    files = [folder / name for name in ("model.safetensors", "pytorch_model.bin")]
    arguments = config.get("model_args", {}) | {"num_classes": config.get("num_classes", 1000)}
    # Only what shapes the network: others could name a file to load.
    arguments = {
        k: v for k, v in arguments.items() if not k.startswith(("pretrained", "checkpoint"))
    }
    normalization, expected = _timm_preprocessing(config["pretrained_cfg"])
    name = f"{config['architecture']}.{config['pretrained_cfg'].get('tag')}"
    if name not in import_extra("timm", "timm").list_pretrained(name):
        name = config["architecture"]
    return Published(
        f"timm:{name}",
        arguments,
        normalization,
        expected._replace(classes=tuple(config.get("label_names") or ())),
        read_checkpoint(next(filter(Path.is_file, files), files[0])),
        revision,
    )


def _timm_preprocessing(config: Mapping[str, Any]) -> tuple[Normalization, Expected]:
    channels, height, width = config["input_size"]
    larger = [math.floor(side / (config.get("crop_pct") or 1)) for side in (height, width)]
    keeps_aspect = config.get("crop_mode", "center") != "squash" and height == width
    resize: Size = larger[0] if keeps_aspect else (larger[0], larger[1])
    interpolation = config.get("interpolation", "bicubic")
    steps = Preprocessing(resize, height if height == width else (height, width), interpolation)
    normalization = Normalization.checked({"mean": config["mean"], "std": config["std"]})
    return normalization, Expected(steps, channels)


def _from_transformers(folder: Path, config: dict[str, Any], revision: str | None) -> Published:
    transformers, kind = import_extra("transformers", "transformers"), config["model_type"]
    try:
        settings = transformers_config(kind, json.dumps(config))
        model, report = transformers.AutoModelForImageClassification.from_pretrained(
            folder, config=settings, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:
        raise BenchError(f"transformers cannot load {folder}: {one_line(error)}") from None
    if missing := sorted(report["missing_keys"]):
        raise BenchError(f"This is not a whole image classifier: its weights lack {missing[0]}.")
    classes = tuple(settings.id2label[logit] for logit in range(settings.num_labels))
    unnamed = {key: value for key, value in config.items() if key not in ("id2label", "label2id")}
    unnamed = {k: v for k, v in unnamed.items() if not k.startswith("_") and "dtype" not in k}
    normalization, steps = _transformers_preprocessing(folder, config)
    return Published(
        f"transformers:{kind}",
        {"config": json.dumps(unnamed | {"num_labels": len(classes)}, sort_keys=True)},
        normalization,
        Expected(steps, config.get("num_channels", 3), classes) if steps else None,
        model.state_dict(),
        revision,
    )


def _transformers_preprocessing(
    folder: Path, config: dict[str, Any]
) -> tuple[Normalization | None, Preprocessing | None]:
    if "pretrained_cfg" in config:
        normalization, expected = _timm_preprocessing(config["pretrained_cfg"])
        return normalization, expected.preprocessing
    if not (folder / "preprocessor_config.json").is_file():
        return None, None
    auto = import_extra("transformers", "transformers").AutoImageProcessor
    try:
        own = auto.from_pretrained(folder, trust_remote_code=False)
        unit = 255 * (own.rescale_factor if getattr(own, "do_rescale", False) else 1)
        shift = 1 if getattr(own, "rescale_offset", False) else 0
        mean, std = (own.image_mean, own.image_std) if getattr(own, "do_normalize", 0) else (0, 1)
        steps = _sizes(own)
    except Exception as error:
        raise BenchError(f"Cannot read the preprocessing in {folder}: {one_line(error)}") from None
    if getattr(own, "do_flip_channel_order", False):
        raise BenchError("This model takes BGR. Wrap it in a module that flips the channels.")
    mean, std = ([*each] if isinstance(each, list | tuple) else [each] for each in (mean, std))
    if getattr(own, "include_top", False):  # EfficientNet's divides twice
        std = [each**2 for each in std]
    scaled = {"mean": [(m + shift) / unit for m in mean], "std": [each / unit for each in std]}
    return Normalization.checked({k: [round(x, 9) for x in v] for k, v in scaled.items()}), steps


def _sizes(own: Any) -> Preprocessing:
    def size(given: Any) -> Size:
        return given.get("shortest_edge") or (given.get("height"), given.get("width"))

    resize, interpolation = size(own.size), PIL_FILTERS[int(own.resample)]
    crop = size(own.crop_size) if getattr(own, "do_center_crop", False) else NO_CROP
    if isinstance(resize, int) and (share := getattr(own, "crop_pct", None)):
        # ConvNeXt's rule, which ResNet and others share.
        squeezed = resize >= 384
        resize, crop = (sides(resize), NO_CROP) if squeezed else (int(resize / share), resize)
    return Preprocessing(resize, crop, interpolation)
