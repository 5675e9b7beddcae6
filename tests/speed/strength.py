"""Our `pgd` against a plain torchattacks loop, on 2,000 CIFAR-10 images. Needs BENCH_DATA.

    python tests/speed/strength.py [MODEL] [--seeds 3]

Two plain runs with different random starts differ by about 0.2 point themselves, so each side is
averaged over a few seeds. Exits with 1 if we are more than 0.3 point above the plain loop.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from plain import first_images, float32_model, under_pgd

from benchmark import api
from benchmark.threats.protocol import read_protocol

IMAGES = 2000


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("model", nargs="?", default="resnet18")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    threat = read_protocol("standard")[1].for_dataset("cifar10")["pgd"]
    model, (pixels, labels) = float32_model(options.model), first_images(IMAGES)
    ours, plain = [], []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as workspace:
            only_pgd = Path(workspace, "pgd.toml")
            only_pgd.write_text(f"[threats.pgd]\nlevels = {list(threat.levels)}")
            board = api.run(
                options.model,
                baseline=options.model,
                protocol=only_pgd,
                images=IMAGES,
                seed=seed,
                fresh=True,
                workspace=workspace,
            )
        row = board.set_index("name").loc[options.model]
        ours.append([row[f"pgd:{level}"] for level in threat.levels])
        torch.manual_seed(seed)
        plain.append(under_pgd(model, pixels, labels, threat))
        print(f"seed {seed}: ours {np.round(ours[-1], 4)}, plain {np.round(plain[-1], 4)}")
    ours, plain = np.mean(ours, 0), np.mean(plain, 0)
    rnae = (row["clean"] - ours).sum() / (row["clean"] - plain).sum()
    print(f"points above the plain loop: {np.round(100 * (ours - plain), 2)}; RNAE {rnae:.4f}")
    return (ours - plain).max() > 0.003 or abs(rnae - 1) > 0.005


if __name__ == "__main__":
    sys.exit(int(main()))
