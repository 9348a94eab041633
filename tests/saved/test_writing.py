"""Whatever goes wrong, the file holds the old state or the new one, and the status says which."""

import errno
import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import exactbayes as eb

pytest.importorskip("fcntl")
MODEL = "y ~ Poisson(rate)"


@pytest.fixture
def state(tmp_path):
    (folder := tmp_path / "states").mkdir()
    eb.fit(MODEL, {"y": [1, 2], "g": ["007", "b"]}, by="g").save(folder / "state.json")
    return folder / "state.json"


@pytest.fixture
def batch(tmp_path):
    (tmp_path / "batch.csv").write_text("g,y\n007,5\nc,3\n")
    return tmp_path / "batch.csv"


def started(*arguments, before="", **streams):
    script = (
        f"import os, resource, signal\nfrom exactbayes.frontend.cli import main\n{before}\nmain()"
    )
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    return subprocess.Popen(
        [sys.executable, "-B", "-c", script, "update", *arguments], text=True, **streams
    )


def run(*arguments, **options):
    process = started(*arguments, **options)
    out, err = process.communicate(timeout=100)
    assert "Traceback" not in (err or "")
    return process.returncode, out, err


def events(state):
    post = eb.load(state)
    return dict(zip(post.groups, post.statistics["events"], strict=True))


def is_alone(state):
    return sorted(x.name for x in state.parent.iterdir()) == [".state.json.lock", "state.json"]


def test_update_prints_what_one_fit_of_all_rows_gives(state, batch):
    batch.with_name("more.csv").write_text("g,y\nc,3\n007,5\n")
    status, out, err = run(state, batch.with_name("*.csv"), "--format", "json", "--level", "0.8")
    rows = {"y": [1, 2, 5, 3, 5, 3], "g": ["007", "b", "007", "c", "007", "c"]}
    whole = eb.fit(MODEL, rows, by="g")
    assert (status, json.loads(out)) == (0, whole.to_arrow(0.8).to_pylist())
    assert "Counted the new rows" in err
    assert eb.load(state).to_arrow() == whole.to_arrow()
    assert is_alone(state)


@pytest.mark.slow
def test_a_bad_batch_or_level_counts_nothing(state, batch, tmp_path):
    (bad := tmp_path / "bad.csv").write_text("g,y\nb,1\nb,-4\n")
    before = state.read_bytes()
    status, _, err = run(state, batch, bad, batch)
    assert status == 2
    assert all(x in err for x in ("bad.csv", "y = -4", "No rows were counted"))
    with pytest.raises(eb.DataError, match="in batch 2: row 1: y = -4"):
        eb.update_saved(state, batch, {"y": [-4], "g": ["b"]}, batch)
    assert run(state, batch, "--level", "95")[0] == 2
    assert run(state, batch, "--sort", "medain")[0] == 2
    assert state.read_bytes() == before
    assert is_alone(state)


def test_update_reads_files_as_fit_does(state, batch):
    batch.write_bytes("Visits\nG;Y\né;1.200\n".encode("cp1252"))
    flags = "--encoding", "cp1252", "--skip-rows", "1", "--decimal", ",", "--thousands", "."
    assert run(state, batch, *flags)[0] == 0
    assert events(state) == {"007": 1, "b": 2, "é": 1200}


def test_a_write_that_fails(state, batch):
    before = state.read_bytes()
    status, _, err = run(
        state, batch, before="resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))"
    )
    assert status == 2
    assert "File too large. It is unchanged" in err
    assert state.read_bytes() == before
    assert is_alone(state)


def test_a_kill_in_the_middle_of_a_write_leaves_the_state_and_frees_the_lock(state, batch):
    fatal = (
        "signal.signal(signal.SIGXFSZ, signal.SIG_DFL)\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))"
    )
    assert run(state, batch, before=fatal)[0] == -signal.SIGXFSZ
    assert [x.stat().st_size for x in state.parent.glob("*.saving")] == [300]
    assert events(state) == {"007": 1, "b": 2}
    eb.update_saved(state, batch)
    assert events(state) == {"007": 6, "b": 2, "c": 3}
    assert is_alone(state)


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "times"), [(["--again"], 4), ([], 1)])
def test_updates_at_once_all_count(state, batch, flags, times):
    # A slow disk, so that the commands surely overlap.
    slow = "import time; sync = os.fsync; os.fsync = lambda x: (time.sleep(0.2), sync(x))"
    processes = [started(state, batch, *flags, before=slow) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: eb.update_saved(state, {"y": [1], "g": ["b"]}), range(40)))
    for process in processes:
        process.communicate(timeout=100)
        assert process.returncode == 0
    assert events(state) == {"007": 1 + 5 * times, "b": 42, "c": 3 * times}
    assert is_alone(state)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_failure_to_print_is_not_a_failure_to_count(state, batch):
    with Path("/dev/full").open("w") as full:
        status, _, err = run(state, batch, stdout=full)
        assert status == 0
        assert "the rows are counted" in err
        assert run(state, batch, "--again", "--format", "csv", stdout=full, stderr=full)[0] == 0
    assert events(state)["c"] == 6


def test_rows_that_leave_it_improper_still_count(tmp_path, batch):
    eb.fit("y ~ Normal(mu, sigma)", {"y": []}).save(state := tmp_path / "state.json")
    batch.write_text("y\n4\n")
    status, _, err = run(state, batch)
    assert (status, eb.load(state).statistics["n"]) == (0, 1)
    assert "the rows are counted" in err
    assert "improper" in err


def test_the_mode_is_kept_and_a_link_is_followed(state, batch, tmp_path):
    (link := tmp_path / "link.json").symlink_to(state)
    state.chmod(0o660)
    eb.update_saved(link, batch).save(link)
    assert link.is_symlink()
    assert events(state)["c"] == 3
    assert state.stat().st_mode & 0o777 == 0o660
    assert is_alone(state)


@pytest.mark.parametrize("call", ["fchown", "fchmod"])
def test_an_owner_or_a_mode_that_cannot_be_set(state, batch, call, monkeypatch):
    def unmapped(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    state.chmod(0o600)
    monkeypatch.setattr(os, call, unmapped)
    eb.update_saved(state, batch)
    assert (events(state)["c"], state.stat().st_mode & 0o777) == (3, 0o600)


def test_cached_lookups_never_lead_a_writer_to_the_live_file(state, batch, monkeypatch):
    """As on NFS, a name still leads to the file that another machine has renamed."""
    renamed, replace, opened = {}, Path.replace, os.open

    def remember(draft, target):
        renamed[str(draft)] = target
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", remember)
    monkeypatch.setattr(os, "open", lambda x, *a, **k: opened(renamed.get(str(x), x), *a, **k))
    eb.update_saved(state, {"y": [1], "g": ["b"]})
    lock = state.with_name(".state.json.lock").stat()
    with state.open("rb") as reader:
        before = state.read_bytes()
        eb.update_saved(state, batch)
        assert reader.read() == before
    assert events(state) == {"007": 6, "b": 3, "c": 3}
    assert os.path.samestat(lock, state.with_name(".state.json.lock").stat())


def test_load_update_and_save_never_undo_another_writer(state, batch):
    post = eb.load(state)
    for _ in range(2):
        (post := post.update({"y": [1], "g": ["b"]})).save(state)
    eb.update_saved(state, batch)
    with pytest.raises(eb.DataError, match=r"has changed since .* force=True"):
        post.discount(0.5).save(state)
    assert events(state) == {"007": 6, "b": 4, "c": 3}
    post.save(state, force=True)
    assert events(state) == {"007": 1, "b": 4}
    eb.fit(MODEL, {"y": [9], "g": ["z"]}, by="g").save(state)
    assert events(state) == {"z": 9}


def test_only_a_saved_posterior_or_an_empty_file_is_replaced(state, batch, tmp_path):
    post, before = eb.load(state), batch.read_bytes()
    os.mkfifo(pipe := tmp_path / "pipe")
    for other in (batch, tmp_path, pipe):
        with pytest.raises(eb.DataError, match="not a saved posterior"):
            post.save(other)
    with pytest.raises(eb.DataError, match="not a saved posterior"):
        eb.update_saved(batch, state)
    assert batch.read_bytes() == before
    (empty := tmp_path / "empty").touch()
    post.save(empty)
    assert empty.read_bytes() == state.read_bytes()


def test_a_missing_state_or_folder(state, batch):
    with pytest.raises(eb.DataError, match="No such file"):
        eb.update_saved(state.with_name("other.json"), batch)
    with pytest.raises(eb.DataError, match="No such file"):
        eb.load(state).save(state.parent / "absent" / "state.json")
    assert is_alone(state)
