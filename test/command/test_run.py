"""lockstep run and lockstep env."""

import json
import shutil
import signal
import sys

from support import BUILD, LIBRARY, LOCKSTEP, MPIRUN, Case, needs_gpu, needs_mpirun

CLIENT = BUILD / "bin/pinned_client"
OTHER = BUILD / "lib/test/other/libnccl.so.2"
THEIRS = "version 1\n"
NONE_CAME = "no process on this host made a communicator with Lockstep"


class Run(Case):
    def setUp(self):
        super().setUp()
        self.ours = f"version {self.as_json('version', '--json')['nccl_api']}\n"

    def test_replaces_a_library_pinned_by_rpath(self):
        self.assertEqual(self.call(CLIENT, LD_LIBRARY_PATH=LIBRARY.parent)[0], THEIRS)
        out, err = self.lockstep("run", "--strict", "--", CLIENT)
        self.assertEqual(out, self.ours)
        self.assertRegex(
            err, r"^lockstep: pinned_client \(host .*, rank 0 of 1\) is served by .*\n$"
        )
        self.assertIn(str(LIBRARY), err)
        self.assertEqual(list(self.folder.iterdir()), [])

    @needs_gpu
    def test_replaces_it_on_a_gpu(self):
        out, _ = self.lockstep("run", "--strict", CLIENT, LOCKSTEP_DEVICE="gpu")
        self.assertEqual(out, self.ours)

    def test_replaces_a_library_opened_by_name(self):
        script = (
            "from ctypes import *; library = CDLL('libnccl.so.2'); version = c_int();"
            "library.ncclGetVersion(byref(version)); print('version', version.value);"
            "library.ncclCommInitAll(byref(c_void_p()), 1, None)"
        )
        command = [sys.executable, "-c", script]
        self.assertEqual(self.call(*command, LD_LIBRARY_PATH=OTHER.parent)[0], THEIRS)
        result = self.lockstep("run", "-q", "--strict", *command, LD_LIBRARY_PATH=OTHER.parent)
        self.assertEqual(result, (self.ours, ""))

    def test_replaces_a_preloaded_library_and_keeps_others(self):
        self.assertEqual(self.lockstep("run", "--strict", CLIENT, LD_PRELOAD=OTHER)[0], self.ours)
        variables = self.as_json("env", "--json", LD_PRELOAD=f"libm.so.6 {OTHER}:{LIBRARY}")
        self.assertEqual(variables["LD_PRELOAD"], f"libm.so.6:{LIBRARY}")

    def test_reports_each_process_once(self):
        script = '"$0" libnccl.so.2 libnccl.so.2; cd /; "$0"'
        self.lockstep("run", "--report", "a report.json", "sh", "-c", script, CLIENT)
        report = json.loads((self.folder / "a report.json").read_text())
        self.assertEqual([each["library"] for each in report["served"]], [str(LIBRARY)] * 2)
        self.assertEqual(report["second_nccl"], [])

    def test_warns_when_none_reaches_lockstep(self):
        self.assert_says(self.lockstep("run", "true")[1], NONE_CAME, "statically")
        self.assertEqual(self.as_json("run", "--strict", "--json", "true", status=1)["served"], [])

    def test_warns_while_the_program_still_runs(self):
        process = self.start(LOCKSTEP, "run", "--remind", "1", "sleep", "200")
        self.assertIn("has reached Lockstep so far", process.stderr.readline())
        process.terminate()
        self.finish(process, -signal.SIGTERM)

    def test_warns_of_a_second_library(self):
        out, err = self.lockstep("run", "--strict", CLIENT, OTHER, status=1)
        self.assertEqual(out, THEIRS)
        self.assert_says(err, f"a second NCCL, {OTHER} None of its", NONE_CAME)
        for order in [(OTHER, "libnccl.so.2"), ("libnccl.so.2", OTHER)]:
            _, err = self.lockstep("run", "--strict", "-q", CLIENT, *order, status=1)
            self.assertEqual(err.count("Lockstep serves this process too"), 1)
            self.assert_says(err, "1 process used a second NCCL")

    def test_does_not_warn_of_one_that_is_only_loaded(self):
        script = (
            "from ctypes import *; import sys; CDLL(sys.argv[1], RTLD_GLOBAL);"
            "CDLL(None).ncclCommInitAll(byref(c_void_p()), 1, None)"
        )
        result = self.lockstep("run", "-q", "--strict", sys.executable, "-c", script, OTHER)
        self.assertEqual(result, ("", ""))

    def test_library_is_silent_unless_asked(self):
        self.assertEqual(self.call(CLIENT, "libnccl.so.2", OTHER, LD_PRELOAD=LIBRARY)[1], "")

    def test_library_does_not_follow_a_link_to_announce(self):
        (self.folder / "file").touch()
        (self.folder / "link").symlink_to("file")
        self.call(CLIENT, LD_PRELOAD=LIBRARY, LOCKSTEP_ANNOUNCE_FILE="link")
        self.assertEqual((self.folder / "file").read_text(), "")

    def test_passes_on_arguments_status_and_signals(self):
        out, _ = self.lockstep(
            "run", "sh", "-c", 'echo "$1|$2"; exit 7', "", "a b", "--help", status=7
        )
        self.assertEqual(out, "a b|--help\n")
        self.assertIn("cannot run absent", self.lockstep("run", "absent", status=127)[1])
        self.lockstep("run", self.folder, status=126)
        script = "trap 'exit 9' USR1; echo ready; for i in $(seq 2000); do sleep 0.1; done"
        process = self.start(LOCKSTEP, "run", "sh", "-c", script)
        self.assertEqual(process.stdout.readline(), "ready\n")
        process.send_signal(signal.SIGUSR1)
        self.finish(process, 9)

    def test_a_signal_to_the_group_comes_once(self):
        # The second signal is for `run` alone, and queues behind the first.
        script = (
            "import os; from signal import *;"
            "both = {SIGUSR1, SIGUSR2}; pthread_sigmask(SIG_BLOCK, both)\n"
            "for _ in range(2):\n"
            " os.killpg(0, SIGUSR1); first = sigwait(both)\n"
            " os.kill(os.getppid(), SIGUSR2); print(first.name, sigwait(both).name)"
        )
        out, _ = self.call("setsid", "-w", LOCKSTEP, "run", sys.executable, "-c", script)
        self.assertEqual(out, "SIGUSR1 SIGUSR2\n" * 2)

    def test_an_enclosing_run_hears_of_the_job(self):
        result = self.lockstep("run", "--strict", LOCKSTEP, "run", "--strict", CLIENT)
        self.assertEqual(result[0], self.ours)

    def test_env_does_the_same_from_any_folder(self):
        for name in ["it's", "My Tools: $LIB"]:
            program = self.folder / name / "bin/lockstep"
            for source, target in [
                (LOCKSTEP, program),
                (LIBRARY, program.parents[1] / "lib" / LIBRARY.name),
            ]:
                target.parent.mkdir(parents=True)
                shutil.copy(source, target)
            cache = {"XDG_CACHE_HOME": self.folder / "cache"}
            out, err = self.call("sh", "-c", 'eval "$("$0" env)"; "$1"', program, CLIENT, **cache)
            self.assertEqual(out, self.ours)
            self.assertIn(f"is served by {self.folder}", err)
            self.assertEqual(self.call(program, "run", "--strict", CLIENT, **cache)[0], self.ours)
        _, err = self.call(program, "env", status=3, XDG_CACHE_HOME=self.folder / "a b")
        self.assertIn("Set XDG_CACHE_HOME", err)

    def test_env_has_three_forms(self):
        plain = dict(line.split("=", 1) for line in self.lockstep("env", "--plain")[0].splitlines())
        self.assertEqual(plain, self.as_json("env", "--json"))
        self.assertEqual(plain["LD_PRELOAD"], str(LIBRARY))

    @needs_mpirun
    def test_open_mpi_takes_the_library_to_other_hosts(self):
        # In place of ssh: the same machine, without the variables that a login would lack.
        agent = self.folder / "agent"
        agent.write_text(
            '#!/bin/sh\nshift\nexec env -u LD_PRELOAD -u LOCKSTEP_ANNOUNCE sh -c "$*"\n'
        )
        agent.chmod(0o700)
        flags = ["--mca", "plm_rsh_agent", agent, "--mca", "oob_tcp_if_include", "lo"]
        far = ["-H", "127.0.0.2", "-np", "1", CLIENT]
        self.assertEqual(self.call(*MPIRUN, *flags, *far, LD_PRELOAD=LIBRARY)[0], THEIRS)
        self.assertEqual(self.lockstep("run", *MPIRUN, *flags, *far, ":", *far)[0], self.ours * 2)
