"""lockstep doctor on one host."""

import json
import struct

from support import BUILD, LOCKSTEP, STAND_IN, Case, needs_gpu, texts


class Doctor(Case):
    def examine(self, *flags, status=0, **variables):
        words = ["doctor", "--json", "--timeout", "100", "--root", self.folder, *flags]
        report = self.as_json(*words, status=status, **variables)
        self.assertEqual(report["healthy"], status == 0)
        (host,) = report["hosts"]
        for finding in host["findings"]:
            self.assertTrue(finding["fix"] or finding["level"] in ("ok", "note"), finding)
        return host

    def test_a_sound_host_passes_by_a_real_transfer(self):
        (self.folder / "job.log").write_text("a running job's")
        host = self.examine(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE="job.log")
        self.assert_says(texts(host, "ok"), "host memory, via SHM/direct", "127.0.0.1")
        self.assertEqual((self.folder / "job.log").read_text(), "a running job's")
        self.assertIn("via NET/Socket", texts(self.examine(NCCL_SHM_DISABLE=1), "ok"))

    def test_lists_settings_with_their_sources(self):
        file = self.folder / "my nccl.conf"
        file.write_bytes(
            b"# site\r\nNCCL_ALGO=Tree\r\nexport NCCL_PROTO='LL'\r\nNCCL_CROSS_NIC=1\r\n"
        )
        secrets = {"LOCKSTEP_SECRET": "hunter2", "LOCKSTEP_SECERT": "hunter2"}
        host = self.examine("--strict", status=1, NCCL_CONF_FILE=file, NCCL_ALGO="Ring", **secrets)
        given = [tuple(each.values()) for each in host["settings"]]
        self.assertIn(("NCCL_ALGO", "Ring", "the environment", "in force"), given)
        self.assertIn(("NCCL_ALGO", "Tree", f"{file}:2", "overridden"), given)
        self.assertIn(("NCCL_PROTO", "'LL'", f"{file}:3", "in force"), given)
        self.assertIn(("NCCL_CROSS_NIC", "1", f"{file}:4", "no effect"), given)
        self.assertIn("Did you mean LOCKSTEP_SECRET?", texts(host, "warning"))
        self.assertNotIn("hunter2", json.dumps(host))

    def test_names_what_would_fail_init(self):
        for name, value, cause in [
            ("NCCL_BUFFSIZE", "lots", "cannot use NCCL_BUFFSIZE=lots"),
            ("NCCL_SOCKET_IFNAME", "=absent0", "absent0"),
            ("LOCKSTEP_TRACE", "/dev/null/traces", "cannot be written: Not a directory"),
            ("NCCL_NET", "IB", "NCCL_NET=IB fails init"),
        ]:
            self.assertIn(cause, texts(self.examine(status=1, **{name: value}), "problem"))
        host = self.examine(status=1, LOCKSTEP_DEVICE="gpu", CUDA_VISIBLE_DEVICES="")
        self.assertIn("LOCKSTEP_DEVICE=gpu fails init", texts(host, "problem"))

    def test_checks_folders_without_making_them(self):
        host = self.examine(LOCKSTEP_TRACE="new/traces", LOCKSTEP_REPORTS="/dev/null")
        self.assertIn("LOCKSTEP_REPORTS=/dev/null cannot be written", texts(host, "warning"))
        self.assertFalse((self.folder / "new").exists())
        self.assertIn("--root absent", self.lockstep("doctor", "--root", "absent", status=2)[1])

    def test_names_low_limits(self):
        script = 'ulimit -n 100; ulimit -l 64; exec "$0" doctor --timeout 100'
        out, _ = self.call("sh", "-c", script, LOCKSTEP, status=1, **STAND_IN, STAND_IN_NICS="rxe0")
        self.assert_says(
            out, "descriptors is 100 Fix: Set `ulimit -n", "locked memory is 0 MiB Fix:"
        )

    def test_lists_rdma_ports_and_gids(self):
        host = self.examine(**STAND_IN, STAND_IN_NICS="rxe0,slow1,down2,rxe3", NCCL_IB_HCA="^rxe3")
        self.assertEqual(host["ports"], ["rxe0:1", "slow1:1"])
        self.assertIn("rxe0:1 GID 3 (192.0.2.1, RoCE v2)", texts(host, "ok"))
        self.assert_says(texts(host, "warning"), "down2:1 is down", "slow1:1 runs at 25 Gb/s")
        self.assertIn("rxe3:1 is left out", texts(host, "note"))
        host = self.examine(status=1, **STAND_IN, STAND_IN_NICS="rxe0", NCCL_IB_GID_INDEX=9)
        self.assertIn("NCCL_IB_GID_INDEX=9 names no GID", texts(host, "problem"))

    def add_gpus(self, acs, iommu, lanes=16, readable=4096):
        """Two GPUs behind one switch, below a root port that has ACS on."""

        def config(control):
            other_capability = struct.pack("<I", 0x140 << 20 | 1).ljust(0x40, b"\0")
            space = bytes(256) + other_capability + struct.pack("<IHH", 0x0D, 0x5F, control)
            return space.ljust(4096, b"\0")[:readable]

        switch = "0000:00:01.0/0000:01:00.0"
        devices = {"0000:00:01.0": {"config": config(0x1D)}, switch: {"config": config(0)}}
        for i, width in enumerate([16, lanes]):
            port = f"{switch}/0000:02:0{i}.0"
            devices[port] = {"config": config(acs * i), "max_link_width": b"16\n"}
            devices[f"{port}/0000:1{i}:00.0"] = {
                "vendor": b"0x10de\n",
                "class": b"0x030200\n",
                "iommu_group/type": iommu,
                "max_link_width": b"16\n",
                "current_link_width": b"%d\n" % width,
            }
        links = self.folder / "sys/bus/pci/devices"
        links.mkdir(parents=True)
        for path, files in devices.items():
            folder = self.folder / "sys/devices/pci0000:00" / path
            for name, contents in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(contents)
            (links / folder.name).symlink_to(folder)

    def test_finds_the_iommu_acs_and_lost_lanes(self):
        self.add_gpus(acs=0x1D, iommu=b"DMA-FQ\n", lanes=8)
        self.assert_says(
            texts(self.examine(LOCKSTEP_DEVICE="", CUDA_VISIBLE_DEVICES=""), "warning") + "|",
            "translates the addresses of 0000:10:00.0 0000:11:00.0,",
            "by the CPU: 0000:02:01.0|",
            "the GPU at 0000:11:00.0 uses 8 of its 16 lanes",
            "the PCI bus has 2 of NVIDIA's",
        )

    def test_passes_a_sound_pcie_tree(self):
        self.add_gpus(acs=0, iommu=b"identity\n")
        self.assert_says(texts(self.examine(), "ok"), "in passthrough", "off in every PCIe switch")

    def test_does_not_pass_what_it_cannot_read(self):
        self.add_gpus(acs=0x1D, iommu=b"identity\n", readable=64)
        self.assertIn("only root can read it", texts(self.examine(), "note"))

    def test_names_a_driver_that_fails(self):
        driver = BUILD / "lib/test/libfailing_driver.so"
        if not driver.exists():
            self.skipTest("this build has no CUDA")
        (self.folder / "libcuda.so.1").symlink_to(driver)
        failing = {"LOCKSTEP_DEVICE": "", "LD_LIBRARY_PATH": self.folder, "FAILING_RESULT": 802}
        host = self.examine(status=1, **failing, FAILING_CALL="cuInit")
        self.assertIn("cuInit failed", texts(host, "problem"))
        host = self.examine(
            status=1, **failing, FAILING_CALL="cuModuleLoadData", FAILING_THREE_GPUS=1
        )
        self.assertEqual([gpu["bus_id"] for gpu in host["gpus"]], ["0000:3B:00.0"] * 3)
        self.assert_says(
            texts(host, "problem"), "on GPU 2 failed", "between GPU 1 and GPU 2 is broken"
        )

    @needs_gpu
    def test_transfers_on_each_gpu_and_between_them(self):
        host = self.examine(LOCKSTEP_DEVICE="gpu")
        count = len(host["gpus"])
        self.assert_says(texts(host, "ok"), "for CUDA 1", f"two ranks on GPU {count - 1}, via P2P")
        self.assertEqual(
            sum(len(each["links"]) for each in host["matrices"]), count * (count - 1) // 2
        )
