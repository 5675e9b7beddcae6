"""The commands that give a result, as an `Output` with all of the command line's formats."""

from benchmark.api.measuring import run, transfer
from benchmark.api.reading import compare, leaderboard, models, runs

__all__ = ["compare", "leaderboard", "models", "run", "runs", "transfer"]
