"""Runs examples/torch_train.py as it is."""

import runpy
from pathlib import Path

from harness import check, exchange, expect, expect_equal, finish

with check("example"):
    line = runpy.run_path(str(Path(__file__).parents[2] / "examples/torch_train.py"))["line"]
    fit = [line.weight.item(), line.bias.item()]
    expect_equal(fit, [3, 1], "the fit", tolerance=1e-3)
    expect(len(set(exchange(repr(fit).encode()))) == 1, "the ranks' models differ")
finish()
