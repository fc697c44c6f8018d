"""lockstep bench. perf_test.cc covers the benchmark itself, and no test looks at a time."""

import json
import shutil
from xml.etree import ElementTree

from support import LIBRARY, ODD_NAME, Case, needs_gpu

SWEEP = ["-e", "512", "-f", "4", "-n", "2", "--repeats", "1"]
SIZES = [8, 32, 128, 512]
SVG = "{http://www.w3.org/2000/svg}"


def row(size, time, wrong=0):
    cell = {"time": time, "algbw": 1, "busbw": size / time / 1e3, "wrong": wrong}
    return {"size": size, "type": "float", "redop": "sum", "out_of_place": cell, "in_place": cell}


class Bench(Case):
    def draw(self, rows, name="plot.svg", status=0, **header):
        run = {"collective": "all_reduce", "ranks": 2, "gpus": 0, "device": "", "graph": False}
        (self.folder / "run.json").write_text(
            json.dumps({**run, "passed": True, "results": rows, **header})
        )
        _, err = self.lockstep("bench", "--from", "run.json", "--plot", name, status=status)
        return err if status else (self.folder / name).read_text()

    def curves(self, svg):
        lines = ElementTree.fromstring(svg).iter(SVG + "polyline")
        return [
            [tuple(map(float, p.split(","))) for p in line.get("points").split()] for line in lines
        ]

    def test_json_is_alone_on_stdout(self):
        out, err = self.lockstep(
            "bench",
            "All-Reduce",
            "--ranks",
            "3",
            "--json",
            "-J",
            "a.json",
            *SWEEP,
            NCCL_DEBUG="INFO",
        )
        run = json.loads(out)
        self.assertEqual((run["collective"], run["ranks"], run["passed"]), ("all_reduce", 3, True))
        self.assertEqual([each["size"] for each in run["results"]], SIZES)
        self.assertEqual(json.loads((self.folder / "a.json").read_text()), run)
        self.assertIn("# Out of bounds values : 0 OK", err)

    def test_defaults_yield_to_flags(self):
        run = self.as_json(
            "bench", "broadcast", "--json", "-b", "64", "-e", "256", "-i", "64", "-n", "1"
        )
        self.assertEqual(run["ranks"], 2)
        self.assertEqual([each["size"] for each in run["results"]], [64, 128, 192, 256])

    def test_only_rank_0_reports_under_a_launcher(self):
        first, second = self.start_ranks(["bench", "--json", *SWEEP], [{}, {}])
        self.assertEqual(json.loads(self.finish(first)[0])["ranks"], 2)
        self.assertEqual(self.finish(second)[0], "")

    def test_a_terminal_sees_progress(self):
        self.assertIn("# row 4 of 4: 512 bytes", self.on_terminal("bench", *SWEEP))
        self.assertEqual(self.lockstep("bench", *SWEEP)[1], "")

    def test_failures_have_their_statuses(self):
        run = self.as_json("bench", "--json", *SWEEP, status=1, NCCL_TESTS_MIN_BW=1e9)
        self.assertFalse(run["passed"])
        out, err = self.lockstep("bench", "--plot", "absent/plot.svg", status=3)
        self.assertEqual(out, "")
        self.assertIn("cannot write absent/plot.svg", err)
        shutil.copy(LIBRARY, self.folder / "copy.so")
        self.assertIn(
            "Unset LD_PRELOAD",
            self.lockstep("bench", status=2, LD_PRELOAD=self.folder / "copy.so")[1],
        )

    def test_another_library_gets_curves_of_its_own(self):
        shutil.copy(LIBRARY, self.folder / "other.so")
        self.lockstep("bench", "--vs", "other.so", "--label", ODD_NAME, "--plot=a plot.svg", *SWEEP)
        svg = (self.folder / "a plot.svg").read_text()
        self.assertEqual([len(curve) for curve in self.curves(svg)], [len(SIZES)] * 8)
        self.assertIn(
            "<b>&\"'?[31m?", [each.text for each in ElementTree.fromstring(svg).iter(SVG + "text")]
        )

    @needs_gpu
    def test_plots_a_gpu(self):
        run = self.as_json(
            "bench", "-t", "2", "--json", "--plot", "a.svg", *SWEEP, LOCKSTEP_DEVICE="gpu"
        )
        self.assertGreater(run["gpus"], 0)
        self.assertIn(run["device"], (self.folder / "a.svg").read_text())

    def test_points_lie_where_their_figures_say(self):
        rows = [row(0, 1), row(1024, 100), row(16, 1), row(128, 5), row(128, 10), row(128, 90)]
        time, _, bandwidth, _ = self.curves(self.draw(rows))
        for axis in (0, 1):
            self.assertAlmostEqual(time[1][axis], (time[0][axis] + time[2][axis]) / 2, delta=0.2)
        self.assertGreater(time[0][1], time[2][1])
        self.assertLess(bandwidth[0][1], bandwidth[2][1])

    def test_html_needs_nothing_else_and_shows_wrong_results(self):
        page = self.draw([row(8, 1.25, wrong=3)], "a.HTML", passed=False, gpus=1, device="<script>")
        self.assert_says(
            page, "<svg", "<td>8 B<td><b>wrong</b> 1.25", "THE RUN FAILED", "&#60;script"
        )
        self.assertNotRegex(page, r"<script|src=|href=|url\(|\b(nan|inf)\b")

    def test_refuses_what_it_cannot_plot(self):
        self.assertIn("no call had any data", self.draw([row(0, 1)], status=3))
        self.assertIn("size", self.draw([{}], status=3))
        (self.folder / "table").write_text("# size\n")
        self.assertIn(
            "table:1", self.lockstep("bench", "--from", "table", "--plot", "a.svg", status=3)[1]
        )
