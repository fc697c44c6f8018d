"""lockstep doctor under a launcher. NCCL_HOSTID makes hosts of processes."""

import json

from support import (
    BUILD,
    LOCKSTEP,
    MPIRUN,
    ODD_NAME,
    STAND_IN,
    Case,
    needs_gpu,
    needs_mpirun,
    texts,
)

DOCTOR = ["doctor", "--json", "--timeout", "100"]
GOOD = {"latency_us": 10.0, "bandwidth_gb_s": 12.0}
NARROW = {**GOOD, "bandwidth_gb_s": 1.5}
BROKEN = {"error": "no answer"}


def broken_links(matrix):
    return sorted((each["a"], each["b"]) for each in matrix["links"] if each["state"] == "broken")


class Hosts(Case):
    def examine(self, ranks, status=0):
        first, *others = self.start_ranks(DOCTOR, ranks)
        report = json.loads(self.finish(first, status)[0])
        for other in others:
            self.assertEqual(self.finish(other)[0], "")
        return report

    def test_measures_every_pair_and_names_what_differs(self):
        report = self.examine(
            [
                {"NCCL_HOSTID": "a", "NCCL_BUFFSIZE": "4M"},
                {"NCCL_HOSTID": "a", "NCCL_BUFFSIZE": "4M", "NCCL_PROTO": "LL"},
                {"NCCL_HOSTID": ODD_NAME, "NCCL_BUFFSIZE": "4194304", "NCCL_IB_TIMEOUT": 9},
                {"NCCL_HOSTID": "c", "NCCL_BUFFSIZE": "1M", "NCCL_IB_TIMEOUT": 20},
            ],
            status=1,
        )
        a, b, c = (host["name"] for host in report["hosts"])
        self.assertTrue(b.endswith("/<b>&\"'?[31m?"), b)
        self.assert_says(
            texts(report, "problem"),
            f"NCCL_BUFFSIZE differs between hosts {a}, {b}: NCCL_BUFFSIZE=4M in the environment",
            f"{c}: NCCL_BUFFSIZE=1M",
            "between rank 1 and the first rank on the same host",
        )
        self.assert_says(
            texts(report, "warning"),
            f"NCCL_IB_TIMEOUT differs between hosts {a}, {c}: not set {b}:",
        )
        (matrix,) = report["matrices"]
        self.assertEqual(
            sorted((each["a"], each["b"]) for each in matrix["links"]), [(0, 1), (0, 2), (1, 2)]
        )
        for link in matrix["links"]:
            self.assertEqual(link["via"], "NET/Socket/0")
            self.assertGreater(link["latency_us"] * link["bandwidth_gb_s"], 0)

    def test_finds_the_host_whose_rdma_is_broken(self):
        ranks = [{**STAND_IN, "NCCL_HOSTID": name, "STAND_IN_NICS": "rxe0,rxe1"} for name in "abc"]
        ranks[1]["NCCL_IB_GID_INDEX"] = 1  # which carries no packets
        ranks[1]["STAND_IN_NICS"] = "rxe0"
        report = self.examine(ranks, status=1)
        self.assertEqual(
            {matrix["transport"]: broken_links(matrix) for matrix in report["matrices"]},
            {
                "TCP": [],
                "RDMA": [(0, 1), (1, 2)],
                "RDMA on rxe0:1": [(0, 1), (1, 2)],
                "RDMA on rxe1:1": [],
            },
        )
        self.assertIn("rxe1:1 GID 3", report["matrices"][3]["links"][0]["route"])
        self.assertIn("/b is at fault", texts(report, "problem"))
        self.assertIn("RDMA differs", texts(report, "warning"))

    @needs_gpu
    def test_measures_rdma_from_gpus(self):
        host = {**STAND_IN, "STAND_IN_NICS": "rxe0", "LOCKSTEP_DEVICE": "gpu"}
        report = self.examine([{**host, "NCCL_HOSTID": name} for name in "ab"])
        self.assertEqual(
            [each["transport"] for each in report["matrices"]], ["TCP", "RDMA from GPUs"]
        )

    def test_checks_its_own_host_when_ranks_do_not_meet(self):
        (alone,) = self.start_ranks(["doctor", "--timeout", "1"], [{"WORLD_SIZE": 2}])
        self.assert_says(self.finish(alone, 1)[0], "did not meet at 127.0.0.1:", "rank 1", "limits")

    @needs_mpirun
    def test_prints_a_matrix_under_mpirun(self):
        script = 'NCCL_HOSTID=h$OMPI_COMM_WORLD_RANK exec "$0" doctor --timeout 100'
        flags = ["-np", "2", "-x", f"NCCL_COMM_ID=127.0.0.1:{self.reserve_port()}"]
        out, _ = self.call(*MPIRUN, *flags, "sh", "-c", script, LOCKSTEP)
        self.assertRegex(out, r"\n +0 \S+/h0 +- +[\d.]+ *\n +1 \S+/h1 +[\d.]+ +- *\n")
        self.assertNotIn("\x1b", out)


class Judgement(Case):
    def judge(self, count, outcomes):
        return self.call(
            BUILD / "bin/judge_links", str(count), json.dumps({"*": [GOOD], **outcomes})
        )[0]

    def test_names_a_slow_link_and_a_broken_one(self):
        out = self.judge(
            5, {"1-3": [NARROW], "0-2": [BROKEN], "2-4": [{**GOOD, "latency_us": 900}]}
        )
        self.assert_says(
            out,
            "1 node1 10.0 - 12.0 1.5* 12.0 2 node2 BROKEN 10.0 - 12.0 12.0*",
            "problem links TCP between node0 and node2 is broken: no answer",
            "node1 and node3 is slow: 1.5 GB/s and 10.0 us, where good links have 12 GB/s",
            "node2 and node4 is slow: 12 GB/s and 900.0 us",
        )
        self.assertNotIn("at fault", out)

    def test_blames_one_slow_host_of_three(self):
        out = self.judge(3, {"0-1": [NARROW], "1-2": [NARROW]})
        self.assertIn("node1 is at fault", out)
        self.assertEqual(out.count("warning"), 1)

    def test_forgives_a_link_that_is_fast_alone(self):
        self.assertIn("works on every link (6)", self.judge(4, {"1-2": [NARROW, GOOD]}))

    def test_compares_only_links_of_one_kind(self):
        fast = [{**GOOD, "bandwidth_gb_s": 300, "medium": "NVLink"}]
        self.assertIn("works on every link", self.judge(4, {"0-1": fast, "2-3": fast}))

    def test_gives_up_on_a_dead_host_but_not_on_its_partners(self):
        out = self.judge(20, {f"{a}-19": [BROKEN] for a in range(19)})
        self.assertIn("node19 is at fault", out)
        self.assertEqual(out.count("skipped") + out.count("BROKEN"), 2 * 19)
        self.assertGreater(out.count("skipped"), 20)

    def test_blames_nobody_when_nothing_works(self):
        out = self.judge(6, {"*": [BROKEN]})
        self.assertNotIn("at fault", out)
        self.assert_says(out, "7 more are broken")
