import signal
import subprocess
import sys

import pytest

from gadkit.files import atomic_path

WRITER = """
import sys
from gadkit.files import atomic_path
with atomic_path(sys.argv[1]) as draft:
    draft.write_text("whole")
    print(flush=True)
    input()
"""


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "file") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_the_next_write_clears_the_draft_of_a_killed_process_and_not_of_a_live_one(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    (tmp_path / ".own").write_text("")
    with (
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "killed"], **pipes) as killed,
        subprocess.Popen([sys.executable, "-c", WRITER, tmp_path / "live"], **pipes) as live,
    ):
        for writer in (killed, live):
            writer.stdout.readline()
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        assert len(list(tmp_path.iterdir())) == 3
        with atomic_path(tmp_path / "next") as draft:
            draft.write_text("")
        live.communicate(b"\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {".own": "", "live": "whole", "next": ""}
