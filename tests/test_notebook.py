"""Live modules on images in memory."""

import json
import sys
import threading
from pathlib import Path

import nbclient
import nbformat
import pytest
import torch
import torchvision
from small_models import Wrapped, digits, trained_net
from torch.utils.data import DataLoader, TensorDataset

from benchmark import api
from benchmark.datasets.in_memory import InMemory

PIXELS, LABELS = (part[:90] for part in digits())
FORMS = {
    "arrays, channels last": lambda: (PIXELS.permute(0, 2, 3, 1).numpy(), LABELS.numpy()),
    "no channel, one-hot": lambda: (PIXELS[:, 0], torch.eye(10)[LABELS]),
    "Dataset": lambda: TensorDataset(PIXELS, LABELS),
    "DataLoader": lambda: DataLoader(TensorDataset(PIXELS, LABELS, LABELS), 32),
    "dicts": lambda: [
        {"pixel_values": x, "label": int(y)} for x, y in zip(PIXELS, LABELS, strict=True)
    ],
    "normalised": lambda: ((PIXELS - 0.5) / 0.25, LABELS),
    "batches": lambda: zip(PIXELS.split(40), LABELS.split(40), strict=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_data_gives_the_same_images(form):
    held = InMemory(FORMS[form](), [0.5], [0.25])
    assert torch.equal(torch.from_numpy(held.images.pixels(0, 90)), PIXELS[held.order])
    assert held.images.labels.tolist() == LABELS[held.order].tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((PIXELS * 4 - 2, LABELS), "pass the same `mean` and `std`"),
        ((PIXELS, LABELS[:5]), "90 images need 90 labels"),
        (PIXELS, "not a test set"),
        ([(torchvision.transforms.ToPILImage()(PIXELS[0]), 0)], "images are bytes"),
        ([], "is empty"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(api.BenchError, match=message):
        api.evaluate(trained_net(), data)


def test_an_evaluation_speaks_of_the_data_as_given_and_leaves_no_trace(snapshot):
    order, net, before = LABELS.argsort(), trained_net().train(), snapshot()
    pixels, labels = PIXELS[order], LABELS[order]
    loader, drawn = DataLoader(TensorDataset(pixels, labels), 32), torch.get_rng_state()
    result = api.evaluate(net, loader, levels=["24/255"])
    assert net.training and torch.equal(torch.get_rng_state(), drawn) and snapshot() == before

    outcomes, examples = result.outcomes(), result.examples()
    assert outcomes["clean"].tolist() == (net.eval()(pixels).argmax(1) == labels).tolist()
    lost = outcomes["image"][outcomes["clean"] > outcomes["pgd-margin:24/255"]]
    assert examples.indices.tolist() == lost.tolist() and len(lost) > 10
    assert (examples.images - pixels[examples.indices]).abs().max() <= 24 / 255 + 1e-6
    assert (net(examples.images).argmax(1) != labels[examples.indices]).all()
    assert result.per_class()["images"].sum() == 90 and "<table" in result._repr_html_()
    result.save("kept")
    assert api.leaderboard("kept").equals(result.frame())


def test_a_model_that_hides_its_gradient_wins_no_evaluation():
    rounded = Wrapped(trained_net(), before=lambda x: (x * 16).round() / 16)
    result = api.evaluate(
        {"plain": trained_net(), "rounded": rounded}, (PIXELS, LABELS), levels=[0.1]
    )
    assert result.frame().set_index("name")["rank"].isna().to_dict() == {
        "plain": False,
        "rounded": True,
    }


def test_the_example_notebook_runs(monkeypatch):
    kernel = Path("kernels/bench/kernel.json")
    kernel.parent.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": command, "display_name": "bench", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(Path.cwd()))
    notebook = nbformat.read(Path(__file__).parents[1] / "docs/notebook.ipynb", 4)
    nbclient.execute(notebook, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert {"text/html", "image/png"} <= {kind for each in outputs for kind in each.get("data", ())}
    assert "at most 16/255" in outputs[-1]["text"]


def test_a_module_that_cannot_be_copied_whole_is_shared_or_refused_and_never_changed():
    net = trained_net().train()
    net.lock, before = threading.Lock(), net.features[1].running_mean.clone()
    assert api.evaluate(net, (PIXELS[:20], LABELS[:20]), levels=[0.01]).frame()["rank"][0] == 1
    forward = net.forward
    net.forward = lambda x: forward(x)
    with pytest.raises(api.BenchError, match="still calls the original"):
        api.evaluate(net, (PIXELS, LABELS))
    assert torch.equal(net.features[1].running_mean, before)
