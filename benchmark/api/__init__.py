"""The Python API. The command line calls these functions and no others.

    from benchmark import api as bench
    board = bench.run({"mine": model}, normalize="cifar10", images=1000)

Results come as DataFrames. `bench.results` has the same functions, and gives each result in any of
the command line's formats. A mistake in what a function was given raises BenchError.
"""

from benchmark.api import results
from benchmark.api.frames import as_frame
from benchmark.api.managing import add_dataset, load, register, train, unregister
from benchmark.api.notebook import evaluate
from benchmark.api.reading import outcomes, per_class
from benchmark.api.reporting import figures, methods, report
from benchmark.api.sharing import delete_run, export, import_run, prune
from benchmark.messages.errors import BenchError
from benchmark.report.output import Output

run = as_frame(results.run)
curve = as_frame(results.curve)
transfer = as_frame(results.transfer)
leaderboard = as_frame(results.leaderboard)
compare = as_frame(results.compare, raises_failures=True)
versus = as_frame(results.versus)
models = as_frame(results.models)
runs = as_frame(results.runs)

__all__ = [
    "BenchError",
    "Output",
    "add_dataset",
    "compare",
    "curve",
    "delete_run",
    "evaluate",
    "export",
    "figures",
    "import_run",
    "leaderboard",
    "load",
    "methods",
    "models",
    "outcomes",
    "per_class",
    "prune",
    "register",
    "report",
    "results",
    "run",
    "runs",
    "train",
    "transfer",
    "unregister",
    "versus",
]
