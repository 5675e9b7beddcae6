import json
import subprocess
import sys
from pathlib import Path

import pytest
from small_models import MODEL_FILE

from benchmark.cli.main import app

RUN = "run --protocol quick.toml --images 50 --models"


@pytest.mark.parametrize(
    "command",
    ["--help", "models", "leaderboard", "compare published zoo", "run --models resnet18-se"],
)
def test_reading_never_imports_torch(command):
    code = (
        "import sys; from benchmark.cli.main import app; "
        f"assert not app({command.split()}, standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_every_command_has_help(bench):
    for command in app.registered_commands:
        name = command.name or command.callback.__name__.replace("_", "-")
        assert "Usage" in bench(name, "--help").stdout


def test_all_measures_digits_and_shows_cifar_from_the_store(bench):
    result = bench("run --models all --only pgd-margin,pgd --images 30 --format json")
    cifar, digits = json.loads(result.stdout)["boards"]
    assert (cifar["dataset"], cifar["measured_units"]) == ("cifar10", 0)
    assert (digits["dataset"], digits["measured_units"], len(digits["models"])) == ("digits", 6, 6)
    assert "digits: 6 units measured now, 6 reused" in result.stderr
    assert {"dataset", "protocol", "images", "rank_by", "models"} <= cifar.keys()
    for model in cifar["models"] + digits["models"]:
        assert {"name", "baseline", "rank", "clean", "notes", "threats"} <= model.keys()
        assert model["rank"] and not model["checks"]["findings"]
        assert {"accuracy", "nae", "rnae", "rnae_low", "rnae_high", "verdict"} <= set(
            model["threats"]["pgd"]
        )
    assert list(cifar["models"][0]["threats"]["pgd"]["accuracy"]) == ["0.5/255", "1/255", "2/255"]
    for command in ("leaderboard", "leaderboard --details", "models"):
        text = bench(command).stdout
        assert max(map(len, text.splitlines())) <= 80 and "digits-resnet18-cbam" in text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --models resnet18-cbma", "Did you mean 'resnet18-cbam'"),
        ("run --models ,", "at least one model"),
        ("run --models resnet18 --fresh", "--data"),
        ("run --models resnet18 --fresh --data nowhere", "CIFAR10 is not in nowhere"),
        ("run --models resnet18 --dataset digits", "None of these models is for digits"),
        ("run --models resnet18,digits-resnet18 --dataset digits", "'resnet18' is a cifar10 model"),
        ("run --models resnet18 --baseline digits-resnet18", "is a digits model"),
        ("run --models resnet18 --protocol standrad", "Did you mean 'standard'"),
        ("run --models resnet18 --images 0", "--images must be 1 or more"),
        ("run --models resnet18 --rank-by x", "no threat 'x'"),
        ("run --models digits-resnet18 --device cuda:99", "--device cpu"),
        ("leaderboard publishd", "Did you mean 'published'"),
        ("leaderboard latest", "bench run"),
        ("models --workspace quick.toml", "not a folder"),
        ("report --out quick.toml", ".html"),
    ],
)
def test_a_mistake_gets_a_short_error_with_the_fix(bench, command, message):
    error = bench.error(command)
    assert message in error and len(error.splitlines()) <= 2
    assert not Path("results").exists()


def test_a_checkpoint_that_does_not_match_its_hash(bench):
    bench.register()
    bench(RUN, "mine")
    with Path("checkpoints/mine.safetensors").open("ab") as file:
        file.write(b"x")
    assert "does not match the SHA-256" in bench.error(RUN, "mine")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("architecture =", "architectur =", "Did you mean 'architecture'"),
        ('name = "mine"', 'name = "other"', "make the two agree"),
        ('name = "mine"', "name = mine", "not valid TOML"),
        ('"mine.safetensors"', '"../../outside"', "stays inside its folder"),
        ('"net.py",', '"/etc/outside.py",', "stays inside its folder"),
        ("1.0,", "0.0,", "std must be above 0"),
        ('baseline = "mine"', 'baseline = "gone"', "Unknown digits baseline 'gone'"),
        ('dataset = "digits"', 'dataset = "digit"', "Did you mean 'digits'"),
        ("[arguments]", "[arguments]\nhidden = 8", "do not fit"),
    ],
)
def test_a_bad_card(bench, old, new, message):
    bench.register()
    card = Path("models/mine.toml")
    assert old in card.read_text()
    card.write_text(card.read_text().replace(old, new))
    assert message in bench.error(RUN, "mine")


def test_a_users_model_keeps_its_name_when_a_release_ships_the_same(bench):
    bench.register()
    card = Path("models/mine.toml").read_text()
    Path("models/resnet18.toml").write_text(card.replace('"mine"', '"resnet18"'))
    Path("models/mine.code").rename("models/resnet18.code")
    Path("models/mine.toml").unlink()

    def listed():
        models = bench.json("models")["models"]
        return {m["name"]: m["shipped"] for m in models if m["name"].startswith("resnet18")}

    assert listed() == {"resnet18": False}
    bench(RUN, "resnet18")
    assert "resnet18-se" in bench("leaderboard zoo").stdout
    bench("report zoo --out zoo.html")
    bench("unregister resnet18")
    assert list(listed().values()) == [True] * 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return self.head(self.features(x)) * float('nan')", "not finite"),
        ("return self.head(self.features(x)) / bool((x * 16 % 1 == 0).all())", "not finite"),
        ("raise ValueError('boom')", "ValueError: boom"),
        ("raise SystemExit", "SystemExit"),
    ],
    ids=["NaN", "infinite only when perturbed", "crash", "exit"],
)
def test_one_bad_model_is_reported_and_the_others_are_ranked(bench, body, message):
    bench.register("base")
    bench.register("bad", baseline="base")
    bench.register("good", seed=1, baseline="base")
    broken = MODEL_FILE.replace("return self.head(self.features(x))", body)
    Path("models/bad.code/net.py").write_text(broken)
    result = bench.invoke(RUN, "bad,good --format json")
    assert result.exit_code == 1 and message in result.stderr
    models = {m["name"]: m for m in json.loads(result.stdout)["boards"][0]["models"]}
    assert models["bad"]["rank"] is None and message in models["bad"]["notes"][0]
    assert models["good"]["rank"] and models["base"]["rank"]
    for form in ("table", "csv", "markdown", "latex"):
        assert "bad" in bench("leaderboard --details --format", form).stdout
    bench("report --out r.html --no-examples")
    bench("compare latest latest")


def test_the_workspace_can_be_named_three_ways(bench, monkeypatch):
    bench.register("mine", "--workspace elsewhere")
    assert "mine" not in bench("models").stdout
    assert "mine" in bench("--workspace elsewhere models").stdout
    monkeypatch.setenv("BENCH_WORKSPACE", "elsewhere")
    assert "mine" in bench("models").stdout


def test_deep_nesting_is_a_short_error(bench):
    Path("deep.toml").write_text("x = " + "[" * 5000 + "]" * 5000)
    assert "deep.toml" in bench.error("run --models digits-resnet18 --protocol deep.toml --dry-run")


def test_results_are_utf_8_whatever_the_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "benchmark", "compare", "published", "published"]
    assert "τ" in subprocess.run(command, check=True, capture_output=True).stdout.decode()
