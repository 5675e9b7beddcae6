import errno
import itertools
import os
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faults
import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults") / "template"
    faults.prepare(folder)
    return folder


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k != "run")) for k in faults.COMMANDS]
)
def test_kill_9_loses_nothing_finished(template, tmp_path, kind):
    assert list(faults.kill_and_rerun(faults.COMMANDS[kind], template, tmp_path, [0.7]))


@pytest.mark.parametrize("kind", faults.COMMANDS)
def test_a_full_disk_at_every_write(template, bench, monkeypatch, kind):
    command = faults.COMMANDS[kind].replace("epochs 3", "epochs 1")
    command += " --protocol quick.toml --images 50" * (kind == "run")
    home, fsync = Path.cwd(), os.fsync

    def fresh_copy(name):
        monkeypatch.chdir(shutil.copytree(template, home / name))
        shutil.copy(home / "quick.toml", ".")
        return Path.cwd()

    whole = fresh_copy("whole")
    bench(command)
    for allowed in itertools.count():
        folder, writes = fresh_copy(str(allowed)), itertools.count()

        def filling(descriptor, writes=writes, allowed=allowed):
            if next(writes) >= allowed:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", filling)
            result = bench.invoke(command)
        if result.exit_code == 0:
            break
        assert "No space left" in result.stderr and not list(folder.rglob("*.partial"))
        assert faults.contents(folder).items() <= faults.contents(whole).items()
        bench(command)
        assert faults.contents(folder) == faults.contents(whole)
    assert allowed >= 3


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_a_time_limit_say_how_to_go_on(template, tmp_path, stop):
    folder = shutil.copytree(template, tmp_path / "copy")
    with faults.start("run --models digits-*", folder) as process:
        time.sleep(1)
        process.send_signal(stop)
        said = process.stderr.read()
    assert process.returncode == 130 and "run the same command" in said and "Traceback" not in said


@pytest.mark.slow
def test_two_at_once_corrupt_nothing(template, tmp_path, bench):
    folder = shutil.copytree(template, tmp_path / "copy")

    def together(command):
        with ThreadPoolExecutor(2) as pool:
            processes = list(pool.map(faults.start, [command] * 2, [folder] * 2))
        said = "".join(process.communicate()[1] for process in processes)
        return sorted(process.returncode for process in processes), said

    assert together("run --models mine")[0] == [0, 0]
    codes, said = together(faults.COMMANDS["register"])
    assert codes == [0, 1] and "is taken" in said
    assert "new" in faults.contents(folder)
    shipped = bench.json("runs")["runs"]
    assert len(bench.json("runs --workspace", folder)["runs"]) == len(shipped) + 2
