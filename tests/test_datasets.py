import http.server
import pickle
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from small_models import digits
from torchvision import transforms
from torchvision.datasets.utils import calculate_md5

from benchmark import api
from benchmark.datasets import cifar as cifar_module
from benchmark.datasets.built_in import BUILT_IN
from benchmark.datasets.catalog import find_dataset
from benchmark.datasets.own_images import fair_order
from benchmark.messages.errors import BenchError
from benchmark.workspace.layers import Workspace

BYTES = np.random.default_rng(0).integers(0, 256, (6, 10, 12, 3), dtype=np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])


def opened(path, **reading):
    record = api.add_dataset(path, **reading)
    return find_dataset(record.name, Workspace()).images


def put(path, array, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **options)


def by_name(images):
    names = [images.source.names[index] for index in images.order]
    return dict(zip(names, (images.pixels(0, 99) * 255).round().transpose(0, 2, 3, 1), strict=True))


def test_the_digits_split_and_its_hash(workspace):
    test, train = (BUILT_IN["digits"].open(None, train) for train in (False, True))
    assert (len(test), len(train), test.shape) == (599, 1198, (1, 8, 8))
    assert test.sha256 == BUILT_IN["digits"].sha256


@pytest.mark.parametrize("inner", ["", "cifar-10-batches-py"])
def test_cifar10_is_torchvisions_and_has_its_constant_hash(cifar, workspace, inner):
    images = find_dataset("cifar10", workspace, cifar / inner).images
    assert images.sha256 == BUILT_IN["cifar10"].sha256
    image, label = torchvision.datasets.CIFAR10(cifar, False, transforms.ToTensor())[7]
    assert (images.pixels(7, 8)[0] == image.numpy()).all() and images.labels[7] == label


@pytest.fixture
def archive(monkeypatch):
    """A stand-in for CIFAR-100's archive, in its format, with its own sums."""
    source, folder = torchvision.datasets.CIFAR100, Path("made/cifar-100-python")
    folder.mkdir(parents=True)
    batch = {
        "data": np.arange(4 * 3072).astype(np.uint8).reshape(4, -1),
        "fine_labels": [9, 99, 0, 5],
    }
    for name, content in (("train", batch), ("test", batch), ("meta", {"fine_label_names": []})):
        (folder / name).write_bytes(pickle.dumps(content))
    with tarfile.open("c.tar.gz", "w:gz") as tar:
        tar.add(folder, folder.name)
    for split in ("train", "test"):
        monkeypatch.setattr(source, f"{split}_list", [[split, calculate_md5(folder / split)]])
    monkeypatch.setitem(source.meta, "md5", calculate_md5(folder / "meta"))
    monkeypatch.setattr(source, "tgz_md5", calculate_md5("c.tar.gz"))
    return Path("c.tar.gz")


@pytest.mark.parametrize("data", ["made", "made/cifar-100-python", "c.tar.gz"])
def test_cifar100_from_a_folder_or_an_archive(archive, workspace, data):
    assert find_dataset("cifar100", workspace, data).images.labels.tolist() == [9, 99, 0, 5]


def test_damaged_or_absent_cifar_files_are_named(archive, workspace):
    Path("made/cifar-100-python/test").write_bytes(b"cut")
    with pytest.raises(BenchError, match="incomplete or damaged"):
        _ = find_dataset("cifar100", workspace, "made").images
    with pytest.raises(BenchError, match=r"CIFAR10 is not in made.*--data"):
        _ = find_dataset("cifar10", workspace, "made").images


@pytest.mark.parametrize("fault", ["cut", "page", "404", "silent"])
def test_a_failed_download_leaves_nothing_that_breaks_the_next(
    archive, workspace, monkeypatch, fault
):
    content, faults, released = archive.read_bytes(), [fault], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            now = faults.pop() if faults else None
            if now == "silent":
                released.wait(5)
                return
            body = b"<html>" if now == "page" else content
            self.send_response(404 if now == "404" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:50] if now == "cut" else body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/c.tar.gz"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(torchvision.datasets.CIFAR100, "url", url)
        with monkeypatch.context() as patch, pytest.raises(BenchError, match="--data"):
            patch.setattr(cifar_module, "SILENCE_SECONDS", 0.5)
            _ = find_dataset("cifar100", workspace).images
        released.set()
        assert len(find_dataset("cifar100", workspace).images) == 4
        server.shutdown()


@pytest.mark.parametrize(
    "arrays",
    [
        {"images": BYTES, "labels": LABELS},
        {"x": BYTES.transpose(0, 3, 1, 2), "y": LABELS[:, None]},
        {"X": BYTES / 255, "Y": np.eye(3)[LABELS]},
        {"x_test": BYTES.astype(np.float32), "y_test": LABELS.astype(float), "x_train": BYTES[:1]},
        {"arr_0": np.asfortranarray(BYTES.astype(np.int64)), "arr_1": np.array(list("abcabc"))},
    ],
)
def test_npz_files_as_people_save_them(arrays):
    np.savez_compressed("set.npz", **arrays)
    images = opened("set.npz")
    assert images.labels.tolist() == LABELS.tolist()
    np.testing.assert_allclose(images.pixels(0, 6), BYTES.transpose(0, 3, 1, 2) / 255, atol=1e-7)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": (BYTES / 255 - 0.5) * 4, "labels": LABELS}, "without normalising"),
        ({"images": BYTES // 16 * 1.0, "labels": LABELS}, "values from 0 to 15"),
        ({"images": BYTES * np.nan, "labels": LABELS}, "nan"),
        ({"images": BYTES[:, :3], "labels": LABELS}, "cannot tell the channels"),
        ({"images": BYTES.reshape(6, -1), "labels": LABELS}, "cannot tell the channels"),
        ({"images": BYTES, "labels": LABELS[:5]}, "6 images but labels"),
        ({"images": BYTES, "labels": LABELS - 1}, "whole numbers from 0"),
        ({"images": BYTES, "labels": LABELS.astype(object)}, "Cannot read"),
        ({"pictures": BYTES, "labels": LABELS}, "it holds: pictures, labels"),
    ],
)
def test_an_unclear_npz_is_refused(arrays, message):
    np.savez("set.npz", **arrays)
    with pytest.raises(BenchError, match=message):
        opened("set.npz")
    assert not Path("datasets").exists()


def test_folders_as_people_keep_them():
    grey, exif = BYTES[1, :, :, 0], Image.Exif()
    exif[0x0112] = 6  # shown turned 90 degrees clockwise
    put("my set/cat/plain.PNG", BYTES[0], format="png")
    put("my set/cat/grey.bmp", grey)
    put("my set/cat/sixteen.png", grey.astype(np.uint16) * 257)
    put("my set/dög/deep/opaque.png", np.dstack([BYTES[2], np.full((10, 12), 255, np.uint8)]))
    put("my set/dög/turned.png", np.rot90(BYTES[3]), exif=exif)
    put("my set/dög/palette.png", palette := Image.fromarray(BYTES[4]).quantize())
    put("my set/.ipynb_checkpoints/copy.png", BYTES[0])
    for stray in ("README.txt", "cat/.DS_Store", "cat/._plain.PNG", "cat/Thumbs.db"):
        Path("my set", stray).write_text("stray")
    images = opened("my set")
    assert images.record.classes == {"cat": 0, "dög": 1} and images.record.name == "my-set"
    expected = {
        "cat/plain.PNG": BYTES[0],
        "cat/grey.bmp": np.dstack([grey] * 3),
        "cat/sixteen.png": np.dstack([grey] * 3),
        "dög/deep/opaque.png": BYTES[2],
        "dög/turned.png": BYTES[3],
        "dög/palette.png": np.asarray(palette.convert("RGB")),
    }
    np.testing.assert_equal(by_name(images), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Path("set/b/x.jpg").write_text("<html>"), r"Cannot read the image .*x\.jpg"),
        (lambda: put("set/b/x.png", BYTES[0, :5]), "differ in size.*--resize"),
        (lambda: put("set/b/x.png", Image.new("1", (9000, 9000))), "limit of 80,000,000"),
        (lambda: put("set/b/x.png", Image.new("1", (5000, 1))), "limit of 4096"),
    ],
)
def test_an_unclear_folder_is_refused(make, message):
    put("set/a/0.png", BYTES[0])
    put("set/b/0.png", BYTES[1])
    make()
    with pytest.raises(BenchError, match=message):
        opened("set")


def test_the_map_from_class_to_logit_is_explicit():
    for name in ("2", "10"):
        put(f"set/{name}/0.png", BYTES[0])
    with pytest.raises(BenchError, match="--classes numbers"):
        api.add_dataset("set")
    assert api.add_dataset("set", name="a", classes="numbers").classes == {"2": 2, "10": 10}
    assert api.add_dataset("set", name="b", classes="sorted").classes == {"10": 0, "2": 1}
    Path("list.txt").write_bytes(b"\xef\xbb\xbfother\r\n2\r\n10\r\n\r\n")
    assert api.add_dataset("set", name="c", classes="list.txt").classes == {
        "other": 0,
        "2": 1,
        "10": 2,
    }
    Path("list.txt").write_text("other\n2\n")
    with pytest.raises(BenchError, match="no logit to the class '10'"):
        api.add_dataset("set", name="d", classes="list.txt")
    with pytest.raises(BenchError, match="is taken"):
        api.add_dataset("set", name="a", classes="sorted")


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing_is_torchvisions(interpolation):
    put("set/a/0.png", BYTES[0])
    put("set/b/0.png", BYTES[1, :, :7])
    images = opened("set", resize=8, crop=6, interpolation=interpolation)
    resize = transforms.Resize(8, transforms.InterpolationMode(interpolation))
    steps = transforms.Compose([resize, transforms.CenterCrop(6), transforms.ToTensor()])
    plain = {label: image for image, label in torchvision.datasets.ImageFolder("set", steps)}
    for image, label in zip(images.pixels(0, 2), images.labels, strict=True):
        assert torch.equal(torch.from_numpy(image), plain[label])


@pytest.mark.parametrize("seed", range(10))
def test_every_prefix_of_a_sorted_set_is_a_fair_sample(seed):
    counts = np.random.default_rng(seed).integers(5, 200, 6)
    labels = np.repeat(np.arange(6), counts)
    order = fair_order(labels, list(map(str, range(len(labels)))))
    assert sorted(order) == list(range(len(labels)))
    for size in range(1, len(labels)):
        shares = np.bincount(labels[order[:size]], minlength=6)
        assert np.abs(shares - size * counts / counts.sum()).max() < 2


@pytest.mark.slow
def test_shipped_models_run_on_a_test_set_like_theirs_and_changes_are_noticed(bench):
    pixels, labels = (part[:60].numpy().copy() for part in digits())
    np.savez("own.npz", images=pixels, labels=labels)
    assert "bench add-dataset" in bench.error("run --models digits-resnet18 --dataset own.npz")
    bench("add-dataset own.npz --like digits")

    def run():
        board = bench.quick("digits-resnet18", "--dataset own.npz")
        return board["dataset"], board["measured_units"], board["models"][0]["clean"]

    built_in = bench.quick("digits-resnet18", "--images 60")["models"][0]["clean"]
    assert run() == ("own", 2, built_in) and run() == ("own", 0, built_in)
    pixels[0, 0, 0, 0] = 0.01
    np.savez("own.npz", images=pixels, labels=labels)
    assert run()[1] == 2
    labels[0] += 1
    np.savez("own.npz", images=pixels, labels=labels)
    assert run() == ("own", 2, pytest.approx(built_in - 1 / 60))


def two_classes(root):
    for index in range(6):
        put(f"{root}/{'ab'[index % 2]}/{index}.png", np.full((8, 8), 40 * index, np.uint8))


def test_links_are_followed_as_by_imagefolder_but_not_in_a_circle():
    two_classes("set"), two_classes("elsewhere")
    for name in "ab":
        Path("set", name, "more").symlink_to(Path("elsewhere", name).resolve())
    seen = len(torchvision.datasets.ImageFolder("set"))
    Path("set/a/up").symlink_to(Path("set").resolve())
    Path("elsewhere/b/back").symlink_to(Path("set/b").resolve())
    assert len(opened("set")) == seen == 12


def test_an_image_that_changes_after_it_was_hashed_is_not_read():
    two_classes("set")
    images = opened("set")
    assert images.sha256
    put("set/b/1.png", np.full((8, 8), 7, np.uint8))
    with pytest.raises(BenchError, match=r"1\.png changed during this run"):
        images.pixels(0, 6)


def test_pixels_that_miss_the_range_by_rounding_are_clipped():
    pixels = np.array([-3e-8, 0.5, 1, 1 + 2e-7], np.float32).reshape(1, 2, 2).repeat(2, 0)
    np.savez("restored.npz", images=pixels, labels=[0, 1])
    assert opened("restored.npz").pixels(0, 1).flatten().tolist() == [0, 0.5, 1, 1]


def test_a_folder_of_one_class_and_a_size_unlike_the_originals_are_refused():
    put("val/images/0.png", np.zeros((16, 16), np.uint8))
    with pytest.raises(BenchError, match="are in one class, 'images'"):
        api.add_dataset("val")
    np.savez("big.npz", images=np.full((2, 16, 16), 200, np.uint8), labels=[0, 1])
    with pytest.raises(BenchError, match="Add --resize 8"):
        api.add_dataset("big.npz", like="digits")
    assert opened("big.npz", like="digits", resize=8).shape == (1, 8, 8)
