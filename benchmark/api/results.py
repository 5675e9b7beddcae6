"""The commands that give a result, as an `Output` with all of the command line's formats."""

from benchmark.api.measuring import curve, run, transfer
from benchmark.api.reading import compare, leaderboard, models, runs, versus
from benchmark.api.reporting import methods

__all__ = [
    "compare",
    "curve",
    "leaderboard",
    "methods",
    "models",
    "run",
    "runs",
    "transfer",
    "versus",
]
