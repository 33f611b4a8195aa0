"""A home that each release has really written opens, resumes and can be undone."""

import contextlib
import json
import shutil
import tarfile

import pytest
from releases.record import ARCHIVES, place_of
from support.proving import run_json
from support.quick_boot import LeanHost

from gungnir_loop.file_lock import FileLock
from gungnir_loop.testing import bash, say

RELEASES = ["c955b75", "f9674ca", "881d81a"]


@contextlib.contextmanager
def unpacked(release, model):
    place = place_of(release)
    with FileLock(place.with_suffix(".lock"), create=True) as lock:
        lock.acquire()
        shutil.rmtree(place, ignore_errors=True)
        with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)
            archive.extractall(place)
        try:
            yield LeanHost(place, model)
        finally:
            shutil.rmtree(place)


def runs_by_task(host):
    runs = json.loads(host.gungnir("status", "--json").stdout)
    return {each["task"]: each["session"] for each in runs}


@pytest.mark.parametrize("release", RELEASES)
def test_an_unfinished_run_resumes_under_its_contract_and_is_undone(release, model):
    with unpacked(release, model) as host:
        session, answer = runs_by_task(host)["find the answer"], host.workspace / "answer.txt"
        assert host.gungnir("report", session, "-o", host.root / "page.html").returncode == 0
        model.script(bash("echo 42 > answer.txt; touch tests/extra"), say("Done."))
        model.script(bash("rm tests/extra"), say("Done."))
        result = run_json(host, "--resume", session, "--max-steps", "9")

        assert (result["outcome"], answer.read_text()) == ("proven", "42\n"), result["stderr"]
        assert "echo 41" in json.dumps(model.requests[0].messages)
        assert "tests/extra was added" in model.requests[2].news
        assert host.gungnir("undo", session).returncode == 0
        # The first release took no snapshot, so only the resumed part can be taken back.
        assert answer.read_text() == ("41\n" if release == "c955b75" else "0\n")


@pytest.mark.parametrize("release", RELEASES)
def test_a_finished_run_is_undone_as_its_own_release_would(release, model):
    with unpacked(release, model) as host:
        undone = host.gungnir("undo", runs_by_task(host)["make a file"])
        left = {path.name: path.read_text() for path in host.workspace.glob("*.out")}
        if release == "c955b75":
            assert undone.returncode != 0 and "has no snapshot" in undone.stderr
        else:
            assert undone.returncode == 0 and not (host.workspace / "made.txt").exists()
        if release == "881d81a":  # it landed ignored files
            assert left == {"build.out": "mine\n"}
        else:
            assert left == {"build.out": "made\n", "new.out": "made\n"}


def test_work_that_a_release_left_in_its_view_lands(model):
    with unpacked("881d81a", model) as host:
        session = runs_by_task(host)["write both"]
        assert host.gungnir("apply", session).returncode == 3
        (host.workspace / "both.txt").unlink()
        assert host.gungnir("apply", session).stdout.startswith("landed 1 file: both.txt\n")
        assert (host.workspace / "both.txt").read_text() == "theirs\n"
