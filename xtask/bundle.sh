#!/usr/bin/env bash
# Tests and benchmarks Forebay on a machine with an NVIDIA GPU and no Rust.
#
#   run.sh [rust] [python] [memcheck] [bench]      (all four by default)
#
# It needs python3 with pytest, pytest-timeout, Pillow, PyTorch, torchvision and JAX; compute-sanitizer
# for memcheck; and nvcc for the benchmark's yardstick. It installs nothing outside a temporary folder.
# FOREBAY_CORPUS names a folder whose photos/ holds real JPEGs, for the tests and the comparison.
set -uo pipefail
[ -n "${FOREBAY_CORPUS:-}" ] && FOREBAY_CORPUS=$(realpath "$FOREBAY_CORPUS")
cd "$(dirname "$0")" || exit

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -m zipfile --extract forebay-*.whl "$site" || exit
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}" FOREBAY_REQUIRE=cuda PYTHONUNBUFFERED=1

run_rust() { ./suites --format terse ::cuda; }

run_python() { python3 -m pytest -p no:cacheprovider -k cuda; }

run_memcheck() {
  FOREBAY_TIGHT=1 FOREBAY_EFFORT=${FOREBAY_EFFORT:-0.5} \
    compute-sanitizer --tool memcheck --error-exitcode 1 ./suites --format terse ::cuda
}

run_bench() {
  ./scheduler-cost || return
  ./forebay bench --device cuda || return
  [ -z "${FOREBAY_CORPUS:-}" ] || python3 benchmarks/loaders.py "$FOREBAY_CORPUS/photos"
}

./forebay devices
[ $# -gt 0 ] || set -- rust python memcheck bench
failed=()
for part in "$@"; do
  echo "== $part"
  "run_$part" || failed+=("$part")
done
[ ${#failed[@]} -eq 0 ] || { echo "failed: ${failed[*]}"; exit 1; }
echo "passed: $*"
