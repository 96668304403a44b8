#!/usr/bin/env bash
# Tries the wheel in dist/, the sdist and a git URL, each in a new environment outside the checkout.
# It needs Debian's bubblewrap and qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
make -s .venv/.wheel
root=$PWD
wheel=$(ls -t "$root"/dist/*manylinux*.whl | head -1)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sed -n '/^```python/,/^```$/{/^```/!p}' README.md > "$scratch/readme.py"
cp wheels/use.py "$scratch"
cd "$scratch"
mkdir home temp
TIMEFORMAT='took %R s'

echo "== the wheel: $(du -m "$wheel")"
"$root/.venv/bin/auditwheel" show "$wheel"
python3 -m venv venv
venv/bin/pip install --quiet "$wheel"

echo "== with no compiler, network or cache, and nothing writable but temporary files"
cache=$(venv/bin/python -c 'from stanglm.engines.stan.processes import *; print(cache_folder())')
mkdir -p "$cache"
bare() {
    bwrap --ro-bind / / --dev /dev --tmpfs "$cache" --bind temp "$scratch/temp" --unshare-net \
        --clearenv --setenv PATH "$scratch/venv/bin" --setenv HOME "$scratch/home" \
        --setenv TMPDIR "$scratch/temp" "$@"
}
time bare python readme.py
bare python -m stanglm info
bare python use.py

echo "== on a processor without AVX"
# qemu does not follow a process into its children, so each program gets a script that starts it.
emulate="$(command -v qemu-x86_64) -cpu Nehalem"
programs=$(echo "$scratch"/venv/lib/*/site-packages/stanglm/executables)
for program in "$programs"/{avx2,portable}/*; do
    mv "$program" "$program.real"
    printf '#!/bin/sh\nexec %s %s.real "$@"\n' "$emulate" "$program" > "$program"
    chmod +x "$program"
done
bare $emulate venv/bin/python readme.py
bare --setenv STANGLM_BUILD portable python use.py
if bare python readme.py 2> /dev/null; then
    echo "The AVX2 build ran too, so the emulation shows nothing." && exit 1
fi

"$root/.venv/bin/python" -m build --sdist --outdir . "$root" > /dev/null
for source in "$PWD"/*.tar.gz "git+file://$root"; do
    echo "== from $source, on an empty cache"
    venv/bin/pip uninstall --quiet --yes stanglm
    rm -rf "$programs" cache
    venv/bin/pip install --quiet "$source"
    time HOME=$PWD/home STANGLM_CACHE=$PWD/cache CMDSTAN= CONDA_PREFIX= venv/bin/python readme.py
done
echo "All passed."
