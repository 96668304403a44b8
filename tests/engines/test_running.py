"""Stan's processes, when things go wrong around them."""

import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import psutil
import pytest

import stanglm
from stanglm import StanError, fit_glm
from stanglm.engines.sampling import prepare
from stanglm.engines.stan import executables, nuts, running, toolchain
from stanglm.engines.stan.data import stan_data
from stanglm.engines.stan.processes import workspace, write_json
from stanglm.engines.stan.programs import FOLDER, load_program, program_names
from tests.support import descendants, model_of, run_python, start_python, wait_for

CRABS = stanglm.datasets.crabs()
FIT = "stanglm.fit_glm('y ~ width', stanglm.datasets.crabs(), seed=1{})"
ENDLESS = ", draws=5_000_000, cores=2"
fit_crabs = partial(fit_glm, "y ~ width", CRABS)


@pytest.fixture(autouse=True, scope="module")
def warm_cache():
    fit_crabs(seed=1)


def chains_of(pid):
    with suppress(psutil.Error):
        return [p for p in descendants(pid, "logit_") if "method=sample" in p.cmdline()]


def working_in(folder):
    found = psutil.process_iter(["cwd"])
    return [p for p in found if Path(p.info["cwd"] or "/").is_relative_to(folder)]


@pytest.mark.parametrize("name", program_names())
def test_a_changed_program_has_a_new_version(name):
    program, released = load_program(name), json.loads((FOLDER / "versions.json").read_text())
    digest = hashlib.sha256(program.code.encode()).hexdigest()[:16]
    assert released[name].get(program.version) == digest, (
        f'{name}.stan or an included file changed. Raise its version, and add "{digest}" for it '
        "to stan_models/versions.json once it is raised."
    )


def test_a_fit_records_its_program():
    program = fit_crabs(seed=1).program
    assert (program.name, program.version) == (
        "logit_informative",
        load_program("logit_informative").version,
    )
    assert "real bernoulli_logit_rows_lpdf" in program.code


def test_a_new_formula_or_prior_does_not_compile(monkeypatch):
    monkeypatch.setattr(executables, "run_worker", None)
    assert fit_glm("y ~ weight * width", CRABS, stanglm.Cauchy(0, 7), seed=1).diagnostics.ok


def test_the_process_is_left_as_it_was():
    def state():
        return dict(os.environ), Path.cwd(), [*map(signal.getsignal, signal.Signals)]

    before = state()
    fit_crabs(seed=1)
    assert state() == before


def test_the_seed_reproduces_a_fit():
    fit = fit_crabs()
    assert fit.draws().equals(fit_crabs(seed=fit.seed, cores=1).draws())
    assert not fit.draws().equals(fit_crabs(seed=fit.seed + 2**40).draws())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize(
    "make_pool",
    [
        ThreadPoolExecutor,
        *(partial(ProcessPoolExecutor, mp_context=get_context(way)) for way in ("spawn", "fork")),
    ],
)
def test_seeded_fits_in_a_pool_equal_serial_ones(make_pool):
    jobs = [{"seed": seed, "method": "mh" if seed % 3 else "nuts"} for seed in range(0, 18, 2)]
    before = dict(os.environ)
    with make_pool(3) as pool:
        futures = [pool.submit(fit_crabs, **job) for job in jobs]
    for job, future in zip(jobs, futures, strict=True):
        assert future.result().draws().equals(fit_crabs(**job).draws())
    assert dict(os.environ) == before


def test_many_fits_leave_no_files_and_no_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process, working, memory = psutil.Process(), nuts.plans, []
    for seed in range(200):
        failing = seed % 10 == 0
        monkeypatch.setattr(
            nuts, "plans", (lambda *_: [nuts.Plan(0, 1, max_depth=-1)]) if failing else working
        )
        with pytest.raises(StanError) if failing else nullcontext():
            fit_crabs(seed=seed)
        memory.append((process.memory_info().rss, process.num_fds()))
    assert not list(tmp_path.iterdir())
    assert memory[-1][0] - memory[50][0] < 15e6
    assert memory[-1][1] <= memory[50][1]


def test_an_interrupt_stops_every_chain(tmp_path):
    code = (
        f"try:\n    {FIT.format(ENDLESS)}\n"
        "except KeyboardInterrupt:\n    print('stopped', flush=True)\n"
        f"sys.stdin.close(); print({FIT.format('')}.diagnostics.ok)"
    )
    process = start_python(
        f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{code}",
        tmp_path,
        TMPDIR=tmp_path,
    )
    chains = wait_for(lambda: chains_of(process.pid))
    process.send_signal(signal.SIGINT)
    assert process.stdout.readline() == "stopped\n"
    assert not any(chain.is_running() for chain in chains)
    assert process.communicate(timeout=60)[0] == "True\n"
    assert not working_in(tmp_path)
    assert not list(tmp_path.iterdir())


def stop_when(ready, code, number, folder):
    """The process that ran `code` and was sent a signal, once it has ended and left nothing."""
    setup = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    process = start_python(setup + code, folder, TMPDIR=folder)
    try:
        wait_for(lambda: process.poll() is not None or ready(process))
        process.send_signal(number)
        process.wait(timeout=20)  # the work would take many minutes
        assert not working_in(folder)
        # CmdStanPy makes one empty folder as it is imported, and leaves it to atexit.
        assert [path.name[:3] for path in folder.rglob("*")] in ([], ["tmp"])
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda s: s.name)
def test_termination_leaves_no_chain_and_no_data(number, tmp_path):
    code = f"signal.signal({number}, signal.SIG_DFL)\n{FIT.format(ENDLESS)}"
    assert stop_when(lambda p: chains_of(p.pid), code, number, tmp_path).returncode == -number


def test_termination_reaches_a_chain_that_is_still_starting(tmp_path):
    code = f"""
import subprocess, time
class Late(subprocess.Popen):
    def __init__(self, command, **options):
        super().__init__(command, **options)
        time.sleep(2 * ("method=sample" in command))
subprocess.Popen = Late
{FIT.format(ENDLESS)}
"""
    process = stop_when(lambda p: chains_of(p.pid), code, signal.SIGTERM, tmp_path)
    assert process.returncode == -signal.SIGTERM


def test_the_users_own_handler_decides_what_termination_does(tmp_path):
    code = f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n{FIT.format(ENDLESS)}"
    assert stop_when(lambda p: chains_of(p.pid), code, signal.SIGTERM, tmp_path).returncode == 7


@pytest.mark.parametrize(
    ("pool", "method", "number"),
    [
        ("Thread", "nuts", signal.SIGINT),
        ("Thread", "nuts", signal.SIGTERM),
        ("Thread", "mh", signal.SIGINT),
        ("Thread", "gibbs", signal.SIGINT),
        ("Process", "nuts", signal.SIGINT),
    ],
)
def test_a_signal_stops_the_refits_on_an_executor(pool, method, number, tmp_path):
    code = f"""
import concurrent.futures, dataclasses
fit = {FIT.format(", cores=1")}
longer = dataclasses.replace(fit._sampled.settings, method={method!r}, chains=50, warmup=1_000_000)
fit._sampled = dataclasses.replace(fit._sampled, settings=longer)
with concurrent.futures.{pool}PoolExecutor(2) as pool:
    print(flush=True)
    fit.kfold(executor=pool)
"""

    def refitting(process):
        process.stdout.readline()
        time.sleep(1)
        return method != "nuts" or wait_for(lambda: chains_of(process.pid))

    assert stop_when(refitting, code, number, tmp_path).returncode == -number


def test_a_chain_that_dies_fails_the_fit_before_another_starts(monkeypatch):
    started = []

    class Doomed(subprocess.Popen):
        def __init__(self, command, **options):
            super().__init__(command, **options)
            if "method=sample" in command:
                started.append(self)
                if len(started) == 2:
                    self.kill()

    monkeypatch.setattr(subprocess, "Popen", Doomed)
    with pytest.raises(StanError, match="-9"):
        fit_crabs(draws=200_000, cores=2, seed=1)
    assert [chain.returncode for chain in started] == [-9, -9]


@pytest.mark.parametrize("progress", [None, True])
def test_without_a_standard_error_stream(progress, capsys, monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    assert fit_crabs(seed=1, progress=progress).loo().elpd < 0
    toolchain.announce("compiling")
    assert not capsys.readouterr().out


@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_handing_stan_its_data_copies_the_design_once_at_most(family):
    rng, n = np.random.default_rng(0), 50_000
    data = {"x": rng.normal(size=n), "f": rng.integers(99, size=n), "y": rng.integers(2, size=n)}
    coordinates = prepare(model_of("y ~ x + C(f)", data, family=family)).modes[0]
    tracemalloc.start()
    try:
        with workspace(stan_data(coordinates)):
            held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    size = coordinates.model.columns["mean"].X.nbytes
    assert peak < 1.5 * size
    assert held < 0.1 * size


def test_arrays_written_in_blocks_read_back_exactly(tmp_path):
    matrix = np.random.default_rng(0).normal(size=(70_000, 3))
    content = {"X": matrix, "T": matrix.T, "i": np.arange(250_000), "none": np.zeros((2, 0))}
    content |= {"one": np.ones(1), "N": 3, "flag": np.float64(0.5)}
    write_json(tmp_path / "data.json", content)
    read = json.loads((tmp_path / "data.json").read_text())
    assert read == {name: np.asarray(value).tolist() for name, value in content.items()}


@pytest.mark.parametrize("room", [1000, 30_000])
def test_a_full_disk_fails_the_fit(room, tmp_path):
    code = (
        f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))\n"
        f"try:\n    {FIT.format('')}\nexcept stanglm.StanError as error:\n    print(error)"
    )
    printed = run_python(code, tmp_path, PYTHONDONTWRITEBYTECODE="1")
    assert "space" in printed or "make room" in printed


@pytest.mark.filterwarnings("ignore::stanglm.StanGLMWarning")
def test_one_draw_under_a_progress_bar():
    assert len(fit_crabs(draws=1, progress=True, seed=1).draws()) == 4


def test_a_progress_bar_changes_no_draw(monkeypatch):
    monkeypatch.setattr(nuts, "plans", lambda *_: [nuts.Plan(31, 0.5, thin=3)])
    shown, hidden = (fit_crabs(chains=11, seed=1, progress=p).draws() for p in (True, False))
    assert shown.equals(hidden)
    assert shown.loc[:3].equals(fit_crabs(seed=1).draws())  # the chains keep their order


@pytest.mark.parametrize("kept", [0, 1, 1020])
def test_output_that_is_cut_short_fails_the_fit(kept, monkeypatch):
    """Even where the warm-up, which a progress bar saves, would make up the number."""

    def cut_short(path, rows):
        lines = [line for line in path.read_bytes().splitlines(True) if not line.startswith(b"#")]
        path.write_bytes(b"".join(lines[:kept]))
        return running.read_table(path, rows)

    monkeypatch.setattr(nuts, "read_table", cut_short)
    with pytest.raises(StanError, match="of 1,030 rows"):
        fit_crabs(seed=1, progress=True)


def test_polars_which_hangs_after_a_fork_reads_nothing(monkeypatch):
    monkeypatch.setattr("polars.read_csv", None)
    assert fit_crabs(seed=1).diagnostics.ok
    assert stanglm.fit_map("y ~ width", CRABS)
