"""Programs that record how they were run, in place of those that need NFS, Lustre or md."""

import os


class StandIns:
    def __init__(self, directory):
        self.directory = directory
        self.env = {**os.environ, "PATH": f"{directory}:{os.environ['PATH']}"}
        self._log = directory / "calls"
        directory.mkdir()
        self._log.touch()

    def add(self, name, body=""):
        program = self.directory / name
        program.write_text(f'#!/bin/sh\nprintf "%s\\n" "{name} $*" >>{self._log}\n{body}\n')
        program.chmod(0o755)

    def calls(self, *beginnings):
        return [call for call in self._log.read_text().splitlines() if call.startswith(beginnings)]
