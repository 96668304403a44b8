#!/usr/bin/env bash
# Runs stanglm in Windows' Python under Wine, with a Stan program that is cross-compiled for it.
# It needs Debian's wine, wine64 and g++-mingw-w64-x86-64-posix. Arguments replace pytest's.
set -euo pipefail
cd "$(dirname "$0")/.."
make -s .venv/.wheel
home=$PWD/build/windows
site=$home/python/Lib/site-packages
export WINEPREFIX=$home/wine WINEDEBUG=-all WINEDLLOVERRIDES="winedbg.exe=d"

if [ ! -e "$home/python/bcryptprimitives.dll" ]; then
    # Later Pythons call a function that Wine 8 lacks.
    CONDA_SUBDIR=win-64 .venv/bin/python benchmarks/conda_install.py "$home/python" "python 3.11.*"
    .venv/bin/uv pip install --quiet --python-platform windows --python-version 3.11 \
        --only-binary :all: --target "$site" --requirements pyproject.toml --extra test
    wine winecfg -v win10
    # Wine 8 also lacks the source of random bytes that packages written in Rust use.
    printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' > "$home/random.def"
    x86_64-w64-mingw32-g++-posix -shared "$home/random.def" -o "$home/python/bcryptprimitives.dll"
fi
.venv/bin/python wheels/cross_compile.py "$home/stan" logit_informative

# The project and the temporary files are where a user's name would put them.
user="$home/Ana María"
rm -rf "$user"
mkdir -p "$user/temp"
cp -r stanglm stan_models tests validation pyproject.toml "$user"
rm -rf "$user/stanglm/executables"
cp -r "$home/stan/executables" "$user/stanglm"
cd "$user"
export LC_ALL=C.UTF-8 STANGLM_OFFLINE=1 OPENBLAS_NUM_THREADS=1
# NumPy needs Microsoft's C library, and Python needs pipes for its standard streams.
WINEDLLOVERRIDES+=";ucrtbase=n,b"
python() { true | wine "$home/python/python.exe" "$@" 2>&1 | cat; }

wine reg add 'HKCU\Environment' /v TEMP /d "Z:$user/temp" /f > /dev/null
wineserver --wait
python -m stanglm info
[ $# -gt 0 ] || set -- tests/samplers tests/engines/test_{platforms,downloads,on_any_system}.py \
    tests/results/test_{storage,figures,display}.py -k "not describes_the_groups"  # it needs glm.stan
python -m pytest -q -n 2 -p tests.without_compiler "$@"
