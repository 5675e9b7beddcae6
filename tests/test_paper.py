"""Tables, figures and methods for a paper."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from made_up_runs import PGD, board, lab, store
from small_models import board_of, first, outcomes

from benchmark import api
from benchmark.report.boards import boards_output

BOLD = r"\fontseries{b}\selectfont "
PLAIN, BETTER = [0.5, 0.51, 0.49, 0.5], [0.6, 0.61, 0.59, 0.6]


def latex(**families):
    return boards_output([board(lab(**families))]).text("latex")


def test_only_a_lead_over_every_other_row_is_bold():
    clear = latex(plain=PLAIN, mine=BETTER)
    assert BOLD + r"50.0\,$\pm$\,0.8" in clear and BOLD + "0.800" in clear
    assert clear.count(BOLD) == 2 and "standard deviation over 4 training seeds" in clear
    assert BOLD not in latex(plain=PLAIN, mine=BETTER, close=[0.6, 0.6, 0.58])
    assert BOLD not in latex(plain=PLAIN, lucky=[0.8])


def test_spreads_are_padded_to_line_up():
    table = latex(plain=PLAIN, wild=[0.3, 0.7], lone=[0.5])
    assert r"$\pm$\,\hphantom{0}0.8" in table and r"40.0\hphantom{\,$\pm$\,28.3}" in table


def test_it_compiles_with_hostile_names():
    if not shutil.which("pdflatex"):
        pytest.skip("needs pdflatex on PATH")
    names = [
        r"a_b 5% $x$ & #{} \input{/none}",
        "[1cm]*~^",
        '模型 é ð 🙂 "q" ^^5c',
        "x\n\ny }",
        "1 ± }",
    ]
    models = {name: outcomes(first(900), first(400 + at)) for at, name in enumerate(names)}
    hostile = [board_of({"base": outcomes(first(900), first(500)), **models})]
    store(lab(plain=PLAIN, mine=BETTER))
    parts = [boards_output(hostile, details=details) for details in (False, True)]
    parts += [api.results.leaderboard(), api.results.versus("mine", "plain"), api.methods()]
    for name, figure in api.figures().items():
        assert figure.get_figwidth() <= 3.5
        figure.savefig(f"{name}.pdf")
    body = "\n".join(part.text("latex") for part in parts)
    Path("p.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        f"\n{body}\n"
        r"\includegraphics{d-pgd-rnae}\bibliographystyle{plain}\bibliography{bench}\end{document}"
    )
    build = "pdflatex -interaction=nonstopmode -halt-on-error p"
    for command in (build, "bibtex p", build, build):
        done = subprocess.run(command.split(), capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-1500:]
    assert "undefined" not in done.stdout and "Madry" in Path("p.bbl").read_text()


def test_the_methods_cite_what_the_run_used_and_nothing_else(bench):
    store(lab(plain=PLAIN, mine=BETTER[:3], other=BETTER))
    found = bench.json("methods")
    assert "20 steps of 0.125 ε" in found["text"] and "(3 to 4 per method)" in found["text"]
    assert "corrected for the 2 comparisons" in found["text"]
    cited = set(re.findall(r"\\cite\{(\w+)\}", found["latex"]))
    assert cited == set(re.findall(r"@\w+\{(\w+),", found["bibtex"]))
    assert cited == {"madry2018towards", "guo2023attention", "efron1993bootstrap"}
    assert "not corrected" in bench.json("methods --uncorrected")["text"]


def test_threats_that_do_not_fit_follow_in_another_table():
    threats = dict.fromkeys("abcde", PGD["pgd"])
    _, first_table, second = (
        boards_output([board(lab(plain=PLAIN), threats)]).text("latex").split(r"\toprule")
    )
    assert "a 1-2/255" in first_table and all(f"{name} 1-2/255" in second for name in "bcde")
