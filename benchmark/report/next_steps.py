"""What to try after a run."""

import shlex

from benchmark.leaderboard.board import Board


def next_steps(boards: list[Board]) -> str:
    """A few commands, with names from these boards, to print after them."""
    run = shlex.quote(boards[0].run.name)
    steps = {f"bench report {run} --out report.html": "a page with plots, to read or to send"}
    for board in boards[-1:]:
        names = [row["name"] for row in board.headline.groups()[0][1] if row["rank"]]
        if names[1:]:
            steps[f"bench versus {shlex.join(names[:2])} --run {run}"] = "the best two, directly"
    if not any(board.families.have_seeds for board in boards):
        steps["bench leaderboard seeds"] = "verdicts that count the training seed"
    steps["bench register --help"] = "add a model of your own"
    return "\n".join(["What to try next:", *(f"  # {why}\n  {how}" for how, why in steps.items())])
