"""Models in the hub's layout, against their own libraries' preprocessing and forward pass."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from benchmark import api
from benchmark.datasets.catalog import find_dataset

NAMES = ["zebra", "cat", "moth"]


@pytest.fixture(autouse=True)
def photos():
    rng = np.random.default_rng(0)
    # What a crop takes off is even here. transformers rounds an odd rest down, torchvision to even.
    for name, size in zip(NAMES, [(75, 50), (41, 82), (90, 90)], strict=True):
        Path("photos", name).mkdir(parents=True)
        coarse = Image.fromarray(rng.integers(256, size=(5, 5, 3), dtype=np.uint8))
        coarse.resize(size).save(f"photos/{name}/0.png")


def assert_same_scores(workspace, plain, **tolerance):
    images = find_dataset("photos", workspace).images
    files = [Image.open(Path("photos", images.source.names[at])) for at in images.order]
    with torch.no_grad():
        ours = api.load("m")(torch.from_numpy(images.pixels(0, 3)))
        torch.testing.assert_close(ours, plain(files), **tolerance)
    return images


def save_transformer(kind):
    labels = {"id2label": dict(enumerate(NAMES))}
    if kind == "vit":
        sizes = {"hidden_size": 16, "intermediate_size": 16, "image_size": 32, "patch_size": 8}
        config = transformers.ViTConfig(
            num_hidden_layers=1, num_attention_heads=2, **sizes, **labels
        )
        processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1], **labels)
        processor = transformers.ConvNextImageProcessor(size={"shortest_edge": 32}, crop_pct=0.8)
    model = transformers.AutoModelForImageClassification.from_config(config).eval()
    model.save_pretrained("saved")
    processor.save_pretrained("saved")
    return model, transformers.AutoImageProcessor.from_pretrained("saved", backend="pil")


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_a_save_pretrained_folder(bench, workspace, kind):
    model, processor = save_transformer(kind)
    bench("register saved --name m --dataset photos --force")

    def plain(files):
        return model(**processor(files, return_tensors="pt")).logits

    images = assert_same_scores(workspace, plain, atol=1e-4, rtol=0)
    assert [NAMES[at] for at in images.labels] == [images.source.classes[at] for at in images.order]


def test_no_code_from_a_models_folder_runs(bench):
    save_transformer("vit")
    Path("saved/planted.py").write_text("open('ran', 'w')")
    config = json.loads(Path("saved/config.json").read_text())
    config["auto_map"] = dict.fromkeys(
        ["AutoConfig", "AutoModelForImageClassification"], "planted.X"
    )
    Path("saved/config.json").write_text(json.dumps(config))
    bench("register saved --name m --dataset photos --force")
    Path("saved/config.json").write_text(json.dumps(config | {"model_type": "theirs"}))
    assert "runs no code" in bench.error("register saved --name n --dataset photos --force")
    assert not Path("ran").exists()


@pytest.mark.parametrize("source", ["hf:lab/net", "w.pt --arch timm:test_resnet"])
def test_a_timm_model_brings_its_own_preprocessing(bench, workspace, monkeypatch, source):
    model = timm.create_model("test_resnet", num_classes=3).eval()
    timm.models.save_for_hf(model, "abc123", safe_serialization=True)
    torch.save(model.state_dict(), "w.pt")
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: "abc123")
    bench("register", source, "--name m --dataset photos --force")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert_same_scores(workspace, lambda files: model(torch.stack([*map(transform, files)])))
    assert ('revision = "abc123"' in Path("models/m.toml").read_text()) == source.startswith("hf:")


@pytest.mark.skipif(not os.environ.get("BENCH_HUB"), reason="downloads 550 MB: set BENCH_HUB=1")
@pytest.mark.parametrize(
    "name", ["microsoft/resnet-50", "google/vit-base-patch16-224", "timm/resnet50.a1_in1k"]
)
def test_real_models_from_the_hub(workspace, name):
    Path("classes.txt").write_text("\n".join([*NAMES, *map(str, range(997))]))
    card = api.register(f"hf:{name}", name="m", dataset="photos", classes="classes.txt", force=True)
    assert len(card.origin.revision) == 40

    def plain(files):
        if name.startswith("timm"):
            model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
            transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
            return model(torch.stack([*map(transform, files)]))
        processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        inputs = processor(files, return_tensors="pt")
        return transformers.AutoModelForImageClassification.from_pretrained(name)(**inputs).logits

    assert_same_scores(workspace, plain, atol=1e-3, rtol=0)
