"""Help, mistakes and colour."""

from support import LIBRARY, ODD_NAME, Case


class Frame(Case):
    def test_each_command_has_help(self):
        overview, _ = self.lockstep("--help")
        commands = [line.split()[0] for line in overview.splitlines() if line.startswith("  ")]
        self.assertLessEqual({"run", "env", "doctor", "bench", "version"}, set(commands))
        for command in commands:
            text, _ = self.lockstep(command, "--help")
            self.assertTrue(text.startswith(f"usage: lockstep {command}"), text)
            self.assertEqual(self.lockstep("help", command)[0], text)

    def test_mistakes_are_named(self):
        for words, cause in [
            ([], "usage: lockstep"),
            (["docter"], '"docter"'),
            (["doctor", "--jsn"], "--jsn"),
            (["doctor", "--timeout"], "--timeout needs a value"),
            (["doctor", "--timeout", "soon"], '"soon"'),
            (["env", "extra"], '"extra"'),
            (["run"], "name a program"),
            (["bench", "all_redcue"], "reduce_scatter"),
            (["bench", "--ranks", "0"], "--ranks must be"),
            (["bench", "--plot", "a.png"], ".svg or .html"),
        ]:
            out, err = self.lockstep(*words, status=2)
            self.assertEqual(out, "")
            self.assertIn(cause, err)

    def test_colour_is_only_for_a_terminal(self):
        self.assertIn("\x1b[1m", self.on_terminal("--help"))
        self.assertNotIn("\x1b", self.on_terminal("--help", NO_COLOR=1))
        self.assertNotIn("\x1b", self.on_terminal("--help", TERM="dumb"))
        self.assertNotIn("\x1b", self.lockstep("--help")[0])

    def test_names_stay_text(self):
        _, err = self.lockstep(ODD_NAME + "\u009b\u202eé", status=2)
        self.assertIn("<b>&\"'?[31m??????é", err)

    def test_library_is_found_through_a_link_to_the_program(self):
        link = self.folder / "lockstep"
        link.symlink_to(LIBRARY.parents[1] / "bin/lockstep")
        self.assertIn(str(LIBRARY), self.call(link, "--version")[0])
