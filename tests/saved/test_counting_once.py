"""No file's rows are counted twice, and no new rows are taken for old ones."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import exactbayes as eb
from exactbayes.data import sources
from exactbayes.inference import fingerprints

MODEL = "y ~ Poisson(rate)"
ROWS = {
    "numbered": lambda k, y: {"id": k, "y": y},
    "bare": lambda k, y: {"y": y},
    "arms": lambda k, y: {"arm": ["control", "treatment"][k % 2], "y": int(y > 3)},
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def day(number, count=50, kind="numbered"):
    values = np.random.default_rng(number).poisson(3, count).tolist()
    return [ROWS[kind](10**7 * number + k, y) for k, y in enumerate(values, 10**6)]


def put(name, rows):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(rows, str):
        path.write_bytes(rows.encode())
    elif path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=10_000)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        lines = [rows[0].keys(), *(row.values() for row in rows)]
        text = "".join(",".join(map(str, line)) + "\n" for line in lines).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def book(name, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, values in sheets.items():
        sheet = workbook.create_sheet(title)
        for value in ["y", *values]:
            sheet.append([value])
    workbook.save(name)
    return name


def start(data, **options):
    eb.fit(MODEL, data, **options).save("state.json")


def count(post):
    return np.sum(post.statistics["n"])


def update(*data, state="state.json", **options):
    post = eb.update_saved(state, *data, **options)
    assert count(eb.load(state)) == count(post)
    return count(post)


def refused(data, match):
    before = Path("state.json").read_bytes()
    with pytest.raises(eb.DataError, match=f"{match}.*--again.*No rows were counted"):
        update(data)
    assert Path("state.json").read_bytes() == before


def test_a_daily_glob_counts_only_the_new_files():
    start(put("logs/1.csv", day(1)))
    for number in (2, 3):
        put(f"logs/{number}.csv", day(number))
        assert update("logs/*.csv") == update("logs/*.csv") == 50 * number
    whole = eb.fit(MODEL, "logs/*.csv")
    assert eb.load("state.json")["rate"] == whole["rate"]
    assert update("logs/2.csv", again=True) == 200
    assert update("logs/*.csv") == 200


def test_a_file_given_twice_in_one_call():
    start({"y": []})
    path = put("a.csv", day(1))
    assert update([path, "*.csv"], path) == 50


def test_other_spellings_of_a_path_are_the_same_file(monkeypatch):
    start(path := put("logs/a.csv", day(1)))
    Path("link.csv").symlink_to(path)
    Path("folder").symlink_to("logs")
    os.utime(path, (1, 1))
    for name in (path.absolute(), "logs/../logs/a.csv", "link.csv", "folder/a.csv"):
        assert update(name) == 50
    monkeypatch.chdir("logs")
    assert update("a.csv", state="../state.json") == 50


def test_the_state_may_move_with_its_files_or_without(tmp_path):
    start(put("logs/1.csv", day(1)))
    update(put("logs/2.csv", day(2)))
    assert update("logs/*.csv", state=shutil.copy("state.json", tmp_path)) == 100
    moved = shutil.copytree(".", tmp_path / "moved")
    put(moved / "logs/3.csv", day(3))
    assert update(moved / "logs/*.csv", state=moved / "state.json") == 150


@pytest.mark.parametrize("name", ["copy.csv", "backup/a.csv", "a.csv.gz"])
def test_a_copy_is_refused_until_it_is_counted_again(name):
    start(put("a.csv", day(1)))
    refused([put("new.csv", day(2)), put(name, day(1))], "has the same content as a file")
    assert update(name, again=True) == update(name) == 100


def test_a_copy_among_the_new_files_names_both():
    start({"y": [1]})
    refused([put("a.csv", day(1)), put("b.csv", day(1))], "'b.csv' has the same content as 'a.csv'")


def test_compression_does_not_change_the_content():
    start(path := put("a.csv.gz", day(1)))
    text = gzip.decompress(path.read_bytes())
    path.write_bytes(gzip.compress(text, 1, mtime=1))
    assert update(path) == 50
    for packed in (
        bz2.compress(text),
        lzma.compress(text),
        pa.compress(text, "zstd", asbytes=True),
    ):
        assert fingerprints.sha256_of(io.BytesIO(packed)) == hashlib.sha256(text).hexdigest()


CHANGES = {
    "appended": lambda old, new: old + new,
    "prepended": lambda old, new: new + old,
    "edited": lambda old, new: [*old[:9], old[9] | {"y": 99}, *old[10:]],
    "cut": lambda old, new: old[: len(old) // 2],
    "rolled": lambda old, new: old[len(old) // 4 :] + new,
}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "parquet"])
@pytest.mark.parametrize("kind", ROWS)
@pytest.mark.parametrize("size", [300, 30_000])
def test_a_reused_name_counts_only_when_its_rows_are_new(suffix, kind, size):
    old, name = day(1, size, kind), f"today.{suffix}"
    start(put(name, old))
    for change in CHANGES.values():
        refused(put(name, change(old, day(2, size // 3, kind))), "since it was counted")
    for number in (2, 3, 4):
        assert update(put(name, day(number, size, kind))) == update(name) == number * size
    assert update(put(name, old)) == 4 * size


def test_rows_in_another_order_or_with_other_line_ends():
    start(path := put("a.csv", day(1)))
    refused(put(path, path.read_text().replace("\n", " \r\n")), "holds rows that it had")
    refused(put(path, day(1)[::-1]), "holds rows that it had")


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("y\n1\n", "y\n1\n0\n", "has grown"),
        ("y\n1", "y\n12\n", "has grown"),
        ("arm,y\nleft,100\nright,120\n", "arm,y\nleft,101\nright,120\n", "holds rows"),
        ("arm,y\nleft,100\nright,120\n", "arm,y\nleft,101\nright,119\n", None),
        ("y\n1\n0\n1\n", "y\n0\n1\n0\n1\n", None),
        ("arm,y\ncontrol,1\ncontrol,0\n", "arm,y\n" + "control,0\ncontrol,1\n" * 2, None),
    ],
)
def test_small_files_under_one_name(before, after, message):
    start(put("today.csv", before))
    if message:
        refused(put("today.csv", after), message)
    else:
        assert update(put("today.csv", after)) == (before + after).count("\n") - 2


def test_a_title_and_a_footer_are_no_rows():
    def sheet(*values):
        text = "\n".join(["The daily report", "the id,y", *values, "The end of the report"])
        return eb.File(put("today.csv", text), skip_rows=1, skip_footer=1)

    start(sheet("first row,1"))
    refused(sheet("first row,1", "second row,2"), "holds rows")
    assert update(sheet("third row,1")) == 2


def test_a_running_export_is_refused_unless_it_could_be_chance():
    start([put("1.csv", day(1, 200)), put("small.csv", "y\n1\n")])
    refused(put("2.csv", day(1, 200) + day(2)), "begins with all of a file")
    assert update(put("other.csv", "y\n1\n0\n")) == 203


def test_a_changed_file_whose_rows_cannot_be_sampled_is_refused():
    start([book("a.xlsx", May=[1, 2]), put("a.parquet", [{"y": 1, "tags": [1]}])])
    refused(book("a.xlsx", May=[1, 2, 3]), "cannot be told")
    refused(put("a.parquet", [{"y": 2, "tags": [2]}]), "cannot be told")


def test_each_sheet_counts_once():
    start(name := book("a.xlsx", May=[1, 2]))
    assert update(eb.File(name, sheet="may")) == 2
    book(name, May=[1, 2], June=[3], July=[3])
    for sheet, total in (("June", 3), ("July", 4), ("JUNE", 4)):
        assert update(eb.File(name, sheet=sheet)) == total
    refused(eb.File(shutil.copy(name, "copy.xlsx"), sheet="June"), "same content")


def test_equal_bytes_in_other_partitions_are_other_rows():
    start(put("set/g=A/part.parquet", day(1)), by="g")
    put("set/g=B/part.parquet", day(1))
    assert update("set/*/*.parquet") == update("set/*/*.parquet") == 100
    assert eb.load("state.json").groups == ["A", "B"]
    refused(put("backup/g=B/part.parquet", day(1)), "same content")


def test_files_without_rows_are_not_recorded():
    for name in ("1.parquet", "2.parquet"):
        pq.write_table(pa.table({"y": pa.array([], pa.int64())}), name)
    start([put("1.csv", "id,y\n"), "1.parquet", put("full.csv", day(1))])
    assert update(put("2.csv", "id,y\n"), "2.parquet", book("a.xlsx", May=[])) == 50
    assert update(put("1.csv", day(2)), put("1.parquet", day(3)), book("a.xlsx", May=[1])) == 151


@pytest.fixture
def piped(monkeypatch):
    def pipe(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return "-"

    return pipe


def test_standard_input(piped):
    long, other = (put(f"{k}.csv", day(k, 200)).read_text() for k in (1, 2))
    start(piped(long))
    assert update(piped(long)) == 200
    refused("1.csv", "same content")
    refused(piped(long + "7,1\n"), "standard input begins with all of")
    assert update(piped(other)) == 400
    # An event may well be like the last, so it is never skipped in silence.
    assert update(piped("y\n1\n")) == 401
    refused(piped("y\n1\n"), "standard input has the same content")
    assert update(piped("y\n1\n"), again=True) == 402
    with pytest.raises(eb.DataError, match=r"^standard input, line 2"):
        update(piped("y\n-1\n"))


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="needs pipes with names")
def test_another_pipe():
    start({"y": []})
    for _ in range(2):
        end, feed = os.pipe()
        os.write(feed, put("a.csv", day(1, 200)).read_bytes())
        os.close(feed)
        assert update(f"/dev/fd/{end}") == 200
        os.close(end)


def test_a_posterior_in_memory_keeps_the_same_rules():
    post = eb.fit(MODEL, path := put("a.csv", day(1)))
    for same in (post, pickle.loads(pickle.dumps(post)), post.with_prior("flat")):
        assert count(same.update(path)) == 50
    assert count(post.update(path, again=True)) == 100
    assert count(post.discount(0.5).update(path)) == 25
    assert count(post.discount(0).update(path)) == 50
    assert count(post.update({"y": [1]}).update({"y": [1]})) == 52
    with pytest.raises(eb.DataError, match=r"'b\.csv' has the same content as 'a\.csv'"):
        post.update(put("b.csv", day(1)))
    with pytest.raises(eb.ModelError, match="again = 'no'"):
        post.update(path, again="no")


def test_merging():
    one, two = (eb.fit(MODEL, put(f"{k}.csv", day(k))) for k in (1, 2))
    one.merge(two).save("state.json")
    assert update("*.csv") == 100
    for other in (one, eb.fit(MODEL, put("copy.txt", day(2))), eb.load("state.json")):
        with pytest.raises(eb.DataError, match="both counted"):
            eb.load("state.json").merge(other)
    assert count(one.merge(one, again=True)) == 100
    with pytest.raises(eb.DataError, match=r"both counted '1\.csv'"):
        one.merge(eb.fit(MODEL, put("1.csv", day(1) + day(3))))
    assert count(one.merge(eb.fit(MODEL, put("1.csv", day(3))))) == 100
    arms = eb.fit(MODEL, put("arms.txt", day(1, kind="arms")), by="arm")
    assert count(arms.group("control").merge(arms.group("treatment"))) == 50


def test_a_fit_hashes_nothing_until_it_is_saved(monkeypatch):
    path = put("a.csv", day(1))
    with monkeypatch.context() as patch:
        patch.setattr(fingerprints, "hashlib", None)
        post = eb.fit(MODEL, path)
        repr(post.update({"y": [1]}).merge(eb.fit(MODEL, {"y": [1]})))
    post.save("state.json")
    assert update(path) == 50


@pytest.mark.parametrize("size", [50, 5000])
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_file_that_grows_between_the_fit_and_the_save(size, name):
    post = eb.fit(MODEL, put(name, day(1, size)))
    put(name, day(1, size) + day(2))
    post.save("state.json")
    refused(name, "since it was counted")


@pytest.mark.parametrize("size", [50, 5000])
def test_a_file_that_is_replaced_or_removed_before_the_save(size):
    post = eb.fit(MODEL, [put("a.csv", day(1, size)), gone := put("b.csv", day(2, size))])
    put("a.csv", day(3, size))
    gone.unlink()
    post.save("state.json")
    assert update("a.csv") == 3 * size


@pytest.fixture
def after_reading(monkeypatch):
    def then(action):
        reduce = sources._AnyFamily.reduce

        def interrupted(source, job):
            totals = reduce(source, job)
            if np.any(totals.statistics.n):
                monkeypatch.setattr(sources._AnyFamily, "reduce", reduce)
                action()
            return totals

        monkeypatch.setattr(sources._AnyFamily, "reduce", interrupted)

    return then


def test_files_that_change_or_appear_during_the_reading(after_reading):
    put("1.csv", day(1))
    after_reading(lambda: (put("1.csv", day(1) + day(4)), put("2.csv", day(2))))
    start("*.csv")
    refused("1.csv", "cannot be told")
    after_reading(lambda: put("2.csv", day(2) + day(3)))
    with pytest.raises(eb.DataError, match=r"'2\.csv' changed while it was being read"):
        update("2.csv")
    assert update("2.csv") == 150


def test_a_saved_file_names_no_path_sheet_or_unused_column():
    table = put("secret=1/secret.csv", "y,secret column\n1,secret value\n")
    post = eb.fit(MODEL, [table, book("secret.xlsx", secret=[2])], "exp(-rate**2)")
    eb.fit(MODEL, table, post["rate"]).save("nested.json")
    post.save("state.json")
    for name in ("state.json", "nested.json"):
        assert not any(x in Path(name).read_text() for x in ("secret", "project"))
    assert json.loads(Path("nested.json").read_text())["prior"]["given"]["of"]["files"] == []
    assert b"secret value" not in pickle.dumps(post)


@pytest.mark.parametrize("count", [3, 30_000])
@pytest.mark.parametrize(
    "resaved",
    [
        lambda x: x.replace("\n", "\r\n"),
        lambda x: x.replace("\n", "\r"),
        lambda x: "\ufeff" + x,
    ],
)
def test_a_file_that_an_editor_saved_again_is_the_same_file(resaved, count):
    text = put("a.csv", day(1, count)).read_text()
    post = pickle.loads(pickle.dumps(eb.fit(MODEL, "a.csv")))
    with pytest.raises(eb.DataError, match="same content"):
        post.update(put("b.csv", resaved(text)))
    assert post.update(put("a.csv", resaved(text))).statistics["n"] == count


def test_line_ends_are_the_same_wherever_the_chunks_are_cut():
    text = b"y\r\n1\r\n\r\n22\r3\n4"
    for size in range(1, len(text) + 1):
        pieces = [text[k : k + size] for k in range(0, len(text), size)]
        assert b"".join(fingerprints._with_plain_line_ends(pieces)) == b"y\n1\n\n22\n3\n4"


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".csv.gz"])
def test_a_running_export_with_the_newest_rows_first(suffix):
    post = eb.fit(MODEL, put("monday" + suffix, day(1, 200)))
    with pytest.raises(eb.DataError, match="ends with all the rows of 'monday"):
        post.update(put("tuesday" + suffix, day(2) + day(1, 200)))
    assert post.update(put("tuesday" + suffix, day(2, 250))).statistics["n"] == 450


@pytest.mark.parametrize(("copy", "count"), [("log (1).csv", 200), ("log.csv.gz", 3)])
def test_a_glob_that_matches_a_copy_is_refused(copy, count):
    put("log.csv", day(1, count)), put(copy, day(1, count))
    with pytest.raises(eb.DataError, match="has the same content as 'log"):
        eb.fit(MODEL, "log*")
    put(copy, day(2, count))
    assert eb.fit(MODEL, "log*").statistics["n"] == 2 * count


def test_a_key_that_is_written_as_a_float_in_one_file():
    paths = [put("a.csv", "g,y\n1,1\n2,2\n"), put("b.csv", "g,y\n2.0,5\n3.0,1\n")]
    with pytest.raises(eb.DataError, match=r"keys '2' and '2\.0'"):
        eb.fit(MODEL, paths, by="g")
    with pytest.raises(eb.DataError, match=r"keys '2' and '2\.0'"):
        eb.fit(MODEL, paths[0], by="g").update(paths[1])
