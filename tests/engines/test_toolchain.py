"""Installing CmdStan, compiling, and the choice of an executable."""

import os
import signal
from functools import partial
from pathlib import Path

import pytest

import stanglm
from stanglm import StanError, fit_glm
from stanglm.__main__ import info, install
from stanglm.engines.stan import executables, processes, toolchain
from stanglm.engines.stan.programs import load_program, program_names
from stanglm.engines.stan.toolchain import Toolchain
from tests.support import descendants, run_python, start_python, wait_for

FROM_SOURCE = "from stanglm.engines.stan import executables; executables.BUNDLED /= 'none'\n"
FIT = "stanglm.fit_glm('y ~ width', stanglm.datasets.crabs(), seed=1)"
fit_crabs = partial(fit_glm, "y ~ width", stanglm.datasets.crabs())


def test_no_usable_cmdstan_and_no_network(bare_machine, monkeypatch):
    (bare_machine / "makefile").write_text("CMDSTAN_VERSION := 2.30.1\n")
    monkeypatch.setenv("CMDSTAN", str(bare_machine))
    with pytest.raises(StanError, match=r"older than 2\.37.*python -m stanglm install"):
        fit_crabs()
    assert fit_crabs(method="mh", seed=1).diagnostics.ok


def test_four_processes_on_an_empty_cache_with_spaces_and_one_is_killed(tmp_path):
    """They install, compile and fit. Then the toolchain is deleted, and comes back."""
    cache, scratch = tmp_path / "my cache", tmp_path / "my temp"
    scratch.mkdir()
    variables = {
        "STANGLM_CACHE": cache,
        "TMPDIR": scratch,
        "HOME": tmp_path,
        "CMDSTAN": "",
        "CONDA_PREFIX": "",
    }
    code = f"{FROM_SOURCE}print({FIT}.summary()['mean'].sum())"
    processes = [start_python(code, tmp_path, **variables) for _ in range(4)]

    def compiling():
        builders = [p for p in processes if p.poll() is None and descendants(p.pid, "make")]
        assert len(builders) <= 1
        return builders

    victim = wait_for(lambda: [p for p in compiling() if descendants(p.pid, "cc1plus")])[0]
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    wait_for(lambda: not compiling() and all(p.poll() is not None for p in processes))
    results = {p.communicate()[0] for p in processes if p is not victim}
    assert [p.returncode for p in processes if p is not victim] == [0, 0, 0]
    assert len(results) == 1

    (cache / "cmdstan-2.39").rename(tmp_path / "deleted")
    assert {run_python(code, tmp_path, **variables)} == results
    assert len(list(cache.glob("*/*/logit_informative_*[0-9a-f]"))) == 1


def test_the_users_own_cmdstan_is_used_and_left_alone(tmp_path):
    own = toolchain.ensure_toolchain().cmdstan

    def files():
        return {path: path.stat().st_mtime_ns for path in own.rglob("*") if path.is_file()}

    before = files()
    variables = {"CMDSTAN": own, "STANGLM_CACHE": tmp_path, "STANGLM_OFFLINE": 1}
    said = run_python(
        f"{FROM_SOURCE}{FIT}\nfrom stanglm.__main__ import info; info()", tmp_path, **variables
    )
    assert f": {own}" in said
    assert "logit_informative.stan, version" in said
    assert said.count(" build") == 1
    assert f"{executables.runnable()[0].name} build" in said  # with no command to ask for it
    assert files() == before


def test_an_executable_that_does_not_start(tmp_path, monkeypatch):
    broken = tmp_path / "logit_informative"
    broken.write_text("")
    monkeypatch.setattr(executables, "bundled", lambda *_: broken)
    with pytest.raises(StanError, match=r"(?s)does not start.*Delete"):
        fit_crabs()


@pytest.fixture
def wheel(bare_machine, monkeypatch):
    """Both builds of every program, as empty files."""
    for kind in executables.BUILDS:
        (executables.BUNDLED / kind.name).mkdir(parents=True)
        for program in map(load_program, program_names()):
            (executables.BUNDLED / kind.name / executables.file_name(program)).touch()
    monkeypatch.delenv("STANGLM_BUILD", raising=False)


@pytest.mark.parametrize(
    ("avx2", "asked", "chosen"),
    [(True, "", "avx2"), (False, "", "portable"), (True, "portable", "portable")],
)
def test_the_build_suits_the_processor(avx2, asked, chosen, wheel, monkeypatch):
    monkeypatch.setattr(executables, "has_avx2", lambda: avx2)
    monkeypatch.setenv("STANGLM_BUILD", asked)
    assert executables.bundled(load_program("glm")).parent.name == chosen


def test_an_edited_program_is_not_served_from_the_wheel(wheel):
    program = load_program("glm")
    assert executables.bundled(type(program)("glm", program.version, program.code + " ")) is None


def test_a_wheel_has_nothing_to_install_and_says_what_does_not_start(wheel, bare_machine, capsys):
    install(portable_only=False)
    info()
    assert capsys.readouterr().out.count("Reinstall stanglm") == len(program_names())
    assert not (bare_machine / "cache").exists()


def test_an_unknown_build(monkeypatch):
    monkeypatch.setenv("STANGLM_BUILD", "native")
    with pytest.raises(StanError, match="avx2 or portable"):
        fit_crabs()


def test_a_build_that_the_compiler_refuses_is_passed_over():
    builds = (executables.Build("odd", ("-Wa,-mno-such-flag",)), executables.PORTABLE)
    assert list(executables.buildable(toolchain.ensure_toolchain(), builds)) == [builds[1]]


def test_a_compiler_behind_a_launcher_is_asked_through_it(monkeypatch):
    own = toolchain.ensure_toolchain()
    commands = own.commands | {"CXX": f"env {own.commands['CXX']}"}
    monkeypatch.setattr(Toolchain, "commands", commands)
    plain = executables.Build("plain", ("-O1",))
    assert list(executables.buildable(own, (plain,))) == [plain]


def test_a_working_directory_that_was_deleted(tmp_path):
    (tmp_path / "gone").mkdir()
    code = f"import os; os.rmdir(os.getcwd()); print({FIT}.diagnostics.ok)"
    assert run_python(code, tmp_path / "gone") == "True\n"


def test_a_failed_build_is_on_record_until_it_succeeds(tmp_path, monkeypatch, capsys):
    own, program = toolchain.ensure_toolchain(), load_program("glm")
    monkeypatch.setenv("STANGLM_CACHE", str(tmp_path))
    monkeypatch.setattr(executables, "BUNDLED", tmp_path)
    with pytest.raises(StanError, match="could not be compiled"):
        executables.build(type(program)("typo", "1", "model {"), own, executables.PORTABLE)
    target = processes.failure_log().read_text().splitlines()[0]

    def succeed(target):
        Path(target).touch()
        processes.run_worker(
            "", dict(os.environ), task="compile", target=target, lock=tmp_path / "lock"
        )
        info()
        return capsys.readouterr().out

    assert "typo.stan" in succeed(tmp_path / "another")
    assert "typo.stan" not in succeed(target)
