import json
from pathlib import Path

from net import Net


class Shifted(Net):
    def __init__(self, hidden, sizes):
        super().__init__(hidden)
        assert isinstance(sizes, tuple)
        self.shift = json.loads(Path(__file__).with_name("shift.json").read_text())

    def forward(self, x):
        return super().forward(x + self.shift)
