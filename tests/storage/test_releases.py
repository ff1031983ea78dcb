"""What each release saved or pickled still opens, and gives the answers that it gave."""

import copy
import dataclasses
import io
import json
import lzma
import pickle
import subprocess
import sys
import tarfile
from functools import cache

import joblib
import numpy as np
import pandas as pd
import pytest
from storage.specimens import ESTIMATES, SAVED, SPECIMENS, answer, answers, check_answers, use, w, z

import parzen

RELEASES = sorted(path.name.removesuffix(".tar.xz") for path in SAVED.glob("*.tar.xz"))

HELD_OUT = "f.loo_logpdf()[:4]"

pytestmark = pytest.mark.filterwarnings("ignore:Trying to unpickle", "ignore::parzen.ParzenWarning")


@cache
def members(release):
    with tarfile.open(SAVED / f"{release}.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


@cache
def answers_of(release):
    return json.loads(members(release)["answers.json"])


def opened(release, member, folder=None):
    content = members(release)[member]
    if member.endswith(".parzen"):
        (folder / member).write_bytes(content)
        return parzen.load(folder / member)
    return joblib.load(io.BytesIO(content)) if member.endswith(".joblib") else pickle.loads(content)


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RELEASES for name in answers_of(release)])
def test_what_a_release_wrote_keeps_its_answers(release, name, tmp_path):
    x, wanted = SPECIMENS[name][1], answers_of(release)[name]
    written = [member for member in members(release) if member.startswith(f"{name}.")]
    assert len(written) >= 3
    # A default's held-out densities are not saved. They come from fitting its rows again, by today's method.
    is_refitted = release >= "0.3.0" and wanted.get("f.adaptive") and HELD_OUT in wanted and name != "adaptive_plane"
    wanted = {question: value for question, value in wanted.items() if not (is_refitted and question == HELD_OUT)}
    for member in written:
        f = opened(release, member, tmp_path)
        check_answers(f, x, wanted, rtol=5e-6)
    if is_refitted:
        check_answers(f, x, {HELD_OUT: answer(HELD_OUT, SPECIMENS[name][0](), x)}, rtol=1e-3)
    check_answers(pickle.loads(pickle.dumps(f)), x, wanted, rtol=5e-6)


def early_answers(f):
    """What the folders format1 and format2 list for each file."""
    rows = np.random.RandomState(0).standard_normal((4, 3))
    z, w = rows[:, 0], np.abs(rows[:, 1])
    f = f.kde(0.8, rtol=0.01) if isinstance(f, parzen.Sketch) else f
    if f.dimension == 16:
        return [f.marginal(3).pdf(0.1), f.marginal([1, 2]).pdf([0.1, 0.9])]
    if "grade" in f.names:
        grades = pd.cut(rows[:, 2], [-9, -1, 1, 9])
        return f.pdf(pd.DataFrame({"x": z, ("a", 1): np.where(w > 1, "é", "b"), "grade": grades, 3: np.round(w * 2)}))
    if "d" in f.names:
        spans = np.round(z * 86400).astype("m8[s]")
        return f.pdf({"d": spans - spans[0], "x": w})
    return f.pdf(f.ppf([0.1, 0.4, 0.6, 0.9])) if f.dimension == 1 else f(np.abs(rows[:, : f.dimension]))


@pytest.mark.parametrize("path", sorted(SAVED.parent.glob("format?/*.parzen")), ids=lambda path: path.stem)
def test_early_files_keep_their_answers(path, tmp_path):
    wanted = json.loads(path.with_name("answers.json").read_text())[path.stem]
    parzen.load(path).save(tmp_path / "again")
    for f in map(parzen.load, [path, tmp_path / "again"]):
        np.testing.assert_allclose(early_answers(f), wanted, rtol=1e-5)


EARLY_PICKLES = pickle.loads(lzma.decompress((SAVED.parent / "pickles-0.1.0.xz").read_bytes()))


@pytest.mark.parametrize("name", EARLY_PICKLES)
def test_early_pickles_keep_their_answers(name):
    """Each was pickled after its calls, so it holds what they cached."""
    pickled, calls = EARLY_PICKLES[name]
    for f in (opened := pickle.loads(pickled), pickle.loads(pickle.dumps(opened))):
        for steps, wanted in calls:
            found = f
            for method, *arguments in steps:
                found = getattr(found, method)(*arguments)
            np.testing.assert_allclose(found, wanted, rtol=2e-6, atol=1e-9)


@pytest.mark.parametrize("name", ["plain", "marginals_only", "partitioned", "sketch", "kernel", "sklearn"])
def test_an_old_pickle_opens_in_a_process_that_has_imported_nothing(name):
    script = "import pickle, sys; print(repr(pickle.load(sys.stdin.buffer)))"
    content = members("0.2.0")[f"{name}.used.pickle"]
    done = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True, check=True)
    assert done.stdout.decode().strip() == repr(pickle.loads(content))


def names_in(pickled):
    """The globals that unpickling asks for."""
    found = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recording(io.BytesIO(pickled)).load()
    return found


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_new_pickle_keeps_every_answer_and_names_no_private_module(name):
    make, x = SPECIMENS[name]
    f = make()
    wanted = answers(f, x)
    use(f, x)
    pickled = pickle.dumps(f)
    ours = {path for path in names_in(pickled) if path.startswith("parzen.")}
    assert ours and not [path for path in ours if path.startswith("parzen._")]
    for twin in (pickle.loads(pickled), copy.deepcopy(f)):
        assert type(twin) is type(f)
        check_answers(twin, x, wanted, rtol=1e-12)


def fields_of(item):
    """All that it was constructed from, at any depth."""
    if isinstance(item, parzen.Kernel):  # Its pieces may be padded with zeros.
        return item.name, item(z)
    if isinstance(item, dict):
        return {key: fields_of(part) for key, part in item.items()}
    if dataclasses.is_dataclass(item):
        return {field.name: fields_of(getattr(item, field.name)) for field in dataclasses.fields(item) if field.init}
    return [fields_of(part) for part in item] if isinstance(item, list | tuple) else item


@pytest.mark.parametrize("name", [name for name in ESTIMATES if "partitioned" not in name])
def test_the_record_of_an_estimate_leaves_out_none_of_its_fields(name):
    f = ESTIMATES[name][0]()
    twin = pickle.loads(pickle.dumps(f))
    if isinstance(f, parzen.Sketch):
        f, twin = (sketch._state().summary for sketch in (f, twin))
    np.testing.assert_equal(fields_of(twin), fields_of(f))


def test_a_kernel_pickles_as_a_record_before_anything_is_fitted():
    script = "import pickle, parzen; print(pickle.dumps(parzen.kernel('cosine')).hex())"
    pickled = bytes.fromhex(subprocess.check_output([sys.executable, "-c", script], text=True))
    assert names_in(pickled) == {"parzen.from_record"}


def old_and_new(name):
    for release in RELEASES:
        yield opened(release, f"{name}.fresh.pickle")
    yield pickle.loads(pickle.dumps(SPECIMENS[name][0]()))


def test_pickles_keep_the_number_of_workers():
    assert {f._sample.workers for f in old_and_new("omitted")} == {1}
    assert {sketch.kde(0.8, rtol=0.01)._sample.workers for sketch in old_and_new("sketch")} == {1}


def test_pickles_and_files_know_which_rows_were_left_out(tmp_path):
    fitted, cluster = SPECIMENS["omitted"][0](), np.arange(len(z)) // 4
    fitted.save(tmp_path / "f")
    wanted = fitted.confidence_interval(0.5, cluster=cluster[1:]).stderr
    for f in (*old_and_new("omitted"), parzen.load(tmp_path / "f")):
        assert f.confidence_interval(0.5, cluster=cluster).stderr == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize("name", ["normal", "histogram"])
def test_pickles_keep_the_rows_for_a_rug_and_files_made_from_them_do_not(name, tmp_path):
    for f in old_and_new(name):
        np.testing.assert_array_equal(f._sample.columns[0], z)
        f.save(tmp_path / "f")
        assert z[17].tobytes() not in (tmp_path / "f").read_bytes()


def test_an_empty_sketch_keeps_its_options():
    for sketch in old_and_new("empty_sketch"):
        with pytest.raises(ValueError, match="below bounds"):
            sketch.update([-10.0])


def test_the_rows_are_pickled_once_and_may_be_mapped_from_disk(tmp_path):
    f = parzen.kde(z, 0.3, weights=w)
    joblib.dump(f, tmp_path / "f")
    assert (tmp_path / "f").read_bytes().count(z[17].tobytes()) == 1
    np.testing.assert_array_equal(joblib.load(tmp_path / "f", mmap_mode="r").pdf(z), f.pdf(z))


def test_a_copy_gives_the_same_bits_after_the_loops_are_loaded():
    script = """
import pickle, numpy as np, parzen
data = np.random.default_rng(0).normal(size=(3000, 2))
f = parzen.kde(data, 0.3)
wanted = f.pdf(data)
import parzen._loops.jit
print(np.array_equal(pickle.loads(pickle.dumps(f)).pdf(data), wanted))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["True"]


def test_a_pickle_of_a_later_format_says_to_upgrade():
    _, (record,) = parzen.kde(z, 0.3).__reduce__()
    with pytest.raises(ValueError, match=r"format 99.*upgrade parzen"):
        parzen.from_record(record | {"version": 99})
