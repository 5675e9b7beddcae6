"""What a board or a report holds by default is fit to be sent to others."""

from pathlib import Path

import numpy as np
import pytest
from small_models import digits

from benchmark.store.runs import Entry


def test_a_report_shows_a_users_own_images_only_when_asked(bench):
    pixels, labels = (part[:30].numpy() for part in digits())
    np.savez("private.npz", images=pixels, labels=labels)
    bench.register()
    bench("add-dataset private.npz --like digits")
    bench.quick("mine", "--dataset private")
    for option, shown in (("", False), ("--examples", True)):
        bench("report --out r.html", option)
        assert ("image/png;base64" in Path("r.html").read_text()) is shown


def test_a_failed_models_note_names_its_file_but_no_folder(bench):
    bench.register()
    bench.register("lost", seed=1, baseline="mine")
    Path("checkpoints/lost.safetensors").unlink()
    assert str(Path.cwd()) in bench.error(
        "run --models mine,lost --protocol quick.toml --images 30"
    )
    bench("report --out r.html --no-examples")
    for shared in (Path("r.html").read_text(), bench("leaderboard --format json").stdout):
        assert "lost.safetensors" in shared and Path.cwd().parent.name not in shared


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        ("Cannot read /home/a b/data/x.png: gone.", "Cannot read x.png: gone."),
        (r"No such file: 'C:\Users\ab\net.py'", "No such file: 'net.py'"),
        ("At models/net.py, 8/255 and 1 / 2 fail.", "At models/net.py, 8/255 and 1 / 2 fail."),
    ],
)
def test_only_absolute_folders_are_cut(error, shown):
    assert Entry(name="m", baseline="m", error=error).shown_error == shown
