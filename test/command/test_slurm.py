"""The doctor and the benchmarks with the variables that Slurm 22.05 gave its tasks."""

import json
import os

from support import BUILD, LOCKSTEP, Case

SWEEP = ["-b", "8", "-e", "8", "-n", "1"]


def of_batch_script():
    """Of `sbatch -n 2`. The job's number decides the port, so each run of the tests has its own."""
    return {"SLURM_JOB_ID": os.getpid(), "SLURM_NTASKS": 2, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}


def of_task(rank, step):
    """Of `srun -n 2 --mpi=pmi2`, which sets some of MPICH's too. Only the node's name is ours."""
    return {
        **of_batch_script(),
        "SLURM_PROCID": rank,
        "SLURM_LOCALID": rank,
        "SLURM_NODEID": 0,
        "SLURM_STEP_ID": step,
        "SLURM_STEP_NODELIST": "127.0.0.[1-2]",
        "SLURM_STEP_NUM_TASKS": 2,
        "PMI_RANK": rank,
        "PMI_SIZE": 2,
    }


class Slurm(Case):
    def srun(self, step, *command):
        """Returns what the first task printed."""
        tasks = [
            self.start(*command, NCCL_HOSTID=f"h{rank}", **of_task(rank, step)) for rank in (0, 1)
        ]
        first, second = (self.finish(task)[0] for task in tasks)
        self.assertEqual(second, "")
        return first

    def test_doctor_measures_the_link_between_tasks(self):
        report = json.loads(self.srun(0, LOCKSTEP, "doctor", "--json", "--timeout", "100"))
        (link,) = report["matrices"][0]["links"]
        self.assertEqual((link["a"], link["b"], link["via"]), (0, 1, "NET/Socket/0"))

    def test_benchmark_has_a_rank_for_each_task(self):
        out = self.srun(1, BUILD / "bin/all_reduce_perf", *SWEEP)
        self.assert_says(out, "Rank 0 Pid", "Rank 1 Pid", "Out of bounds values : 0 OK")

    def test_batch_script_awaits_no_other_task(self):
        out, _ = self.call(BUILD / "bin/all_reduce_perf", *SWEEP, **of_batch_script())
        self.assertEqual(out.count(" Pid "), 1, out)
