"""stanglm beside rstanarm and Bambi, in one run: python -m benchmarks.peers [CASE ...]

The peers are installed into build/peers on first use. Nothing else should be running. Default peers
run to the end. The score of one that takes minutes is kept there, and marked * when used again.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

import stanglm
from benchmarks.cases import CASES, all_draws, least_ess, load

HERE = Path(__file__).parent
HOME = HERE.parent / "build" / "peers"
PEERS = {
    "rstanarm": [HOME / "bin/Rscript", HERE / "peer_rstanarm.R"],
    "Bambi": [HOME / "bin/python", HERE / "peer_bambi.py"],
}
ENVIRONMENT = {**os.environ, "PATH": f"{HOME / 'bin'}{os.pathsep}{os.environ['PATH']}"}
DRAWS = 4000
# A tuned peer is stopped once it could not score a third of ours with every draw effective.
LEAD, SHORTEST_CAP, LONGEST_CAP = 3, 20, 90
KEPT_FROM = 120  # seconds


def install_peers():
    if not (HOME / "ready").exists():
        conda = [sys.executable, HERE / "conda_install.py", HOME]
        packages = ["r-rstanarm", "r-brms", "r-bh", "r-rcppeigen", "python 3.13.*", "pip"]
        subprocess.run([*conda, *packages], check=True)
        subprocess.run(
            [HOME / "bin/python", "-m", "pip", "install", "-q", "bambi", "nutpie"], check=True
        )
        (HOME / "ready").touch()


def our_score(formula, data, options):
    """The median of three fits, and the last of them."""
    stanglm.fit_glm(formula, data, draws=2, warmup=0, **options)  # compiles
    scores = []
    for seed in (1, 2, 3):
        start = time.perf_counter()
        fit = stanglm.fit_glm(formula, data, seed=seed, cores=2, **options)
        seconds = time.perf_counter() - start
        scores.append(least_ess(all_draws(fit)) / seconds)
    return float(np.median(scores)), fit


def peer_score(command, output, cap=threading.TIMEOUT_MAX):
    """The score, and whether it is only a bound because the cap was hit. NaN if the peer fails."""
    output.unlink(missing_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(
        [*command, output], env=ENVIRONMENT, start_new_session=True, **pipes
    ) as process:
        timer = threading.Timer(cap, os.killpg, (process.pid, signal.SIGKILL))
        for line in process.stdout:
            if line.strip() in ("ready", "finished"):
                timer.start() if line.strip() == "ready" else timer.cancel()
        timer.cancel()
    if process.returncode == -signal.SIGKILL:
        return DRAWS / cap, True
    with suppress(FileNotFoundError, ValueError):
        written = np.fromfile(output)
        return least_ess(written[1:].reshape(-1, 4, DRAWS // 4)) / written[0], False
    return np.nan, False


def peer_command(name, peer, mode, folder):
    formula, data, options = load(name)
    data.to_csv(folder / "data.csv", index=False)
    return [*PEERS[peer], folder / "data.csv", formula, *options.values(), mode]


def default_score(name, peer, folder):
    """The score of a finished run, and whether that was an earlier one."""
    kept = HOME / f"{name}-{peer}.json"
    if kept.exists():
        return json.loads(kept.read_text())["score"], True
    start = time.perf_counter()
    score, was_killed = peer_score(peer_command(name, peer, "default", folder), folder / "draws")
    seconds = time.perf_counter() - start
    if was_killed:  # as for want of memory
        return np.nan, False
    if seconds > KEPT_FROM and np.isfinite(score):
        kept.write_text(json.dumps({"score": score, "seconds": seconds}))
    return score, False


def cell(score, before="", after=""):
    return "fails" if np.isnan(score) else f"{before}{score:,.{0 if score >= 20 else 2}f}{after}"


def run_case(name, folder):
    formula, data, options = load(name)
    ours, fit = our_score(formula, data, options)
    is_folded = fit.diagnostics.folding_error > 0
    exact = our_score(formula, data, options | {"exact": True})[0] if is_folded else ours
    row = {
        "stanglm": f"{ours:,.0f}",
        "exact=True": f"{exact:,.0f}",
        "cross-check": fit.crosscheck("mh").verdict if fit.diagnostics.ok else "not converged",
    }
    cap, defaults, tuned = np.clip(LEAD * DRAWS / ours, SHORTEST_CAP, LONGEST_CAP), {}, {}
    for peer in PEERS:
        defaults[peer], is_kept = default_score(name, peer, folder)
        command = peer_command(name, peer, "tuned", folder)
        tuned[peer], is_capped = peer_score(command, folder / "draws", cap)
        row[peer] = cell(defaults[peer], after="*" * is_kept)
        row[f"{peer} tuned"] = cell(tuned[peer], before="< " * is_capped)
    fastest = np.nanmax(list(defaults.values()))
    row |= {"x default": ours / fastest, "x default, exact": exact / fastest}
    row["x best"] = ours / np.nanmax([fastest, *tuned.values()])  # a bound, if one was stopped
    print(name, row, flush=True)
    return row


def time_new_processes(folder):
    formula, data, options = load("crabs")
    data.to_csv(folder / "data.csv", index=False)
    code = (
        f"import stanglm; print(stanglm.fit_glm({formula!r}, stanglm.datasets.crabs()).summary())"
    )
    arguments = [folder / "data.csv", formula, *options.values(), "first", "none"]
    commands = {"stanglm": [sys.executable, "-c", code]} | {
        peer: [*c, *arguments] for peer, c in PEERS.items()
    }
    for name, command in commands.items():
        times = []
        for _ in range(3):
            start = time.perf_counter()
            subprocess.run(command, env=ENVIRONMENT, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
        print(f"A new process prints the crabs summary: {name} {min(times):.2f} s", flush=True)


def main():
    warnings.simplefilter("ignore", stanglm.StanGLMWarning)
    install_peers()
    subprocess.run([sys.executable, "-m", "stanglm", "install"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(
            {name: run_case(name, Path(folder)) for name in sys.argv[1:] or CASES}
        ).T
        time_new_processes(Path(folder))
    ratios = table[["x default", "x default, exact", "x best"]].astype(float)
    print(table.assign(**ratios.round(1)).to_string())
    print("Geometric means:", np.exp(np.log(ratios).mean()).round(1).to_dict())
    print("Cases lost:", list(ratios.index[ratios["x best"] < 1]) or "none")
    if table["cross-check"].isin(["disagree", "not converged"]).any():
        sys.exit("A posterior failed its check.")


if __name__ == "__main__":
    main()
