#!/usr/bin/env bash
# Tests and benchmarks Forebay on a machine with a GPU and no Rust.
#
#   run.sh [rust] [python] [memcheck] [soak] [bench]      (all five by default)
#
# It needs python3 with pytest, pytest-timeout, Pillow, PyTorch, torchvision, pycocotools, JAX, pyarrow, Polars, datasets and PyAV;
# compute-sanitizer for memcheck; and nvcc for the benchmark's yardstick.
# It installs nothing outside a temporary folder, and leaves figures.json beside itself for benchmarks/chart.py.
# FOREBAY_REQUIRE names the backends to test and measure: cuda,wgpu by default.
# FOREBAY_CORPUS names a folder whose photos/ holds real JPEGs, for the tests, the soak and the comparison.
set -uo pipefail
[ -n "${FOREBAY_CORPUS:-}" ] && FOREBAY_CORPUS=$(realpath "$FOREBAY_CORPUS")
cd "$(dirname "$0")" || exit

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -m zipfile --extract forebay-*.whl "$site" || exit
tar -xzf programs.tar.gz -C "$site" || exit
export PYTHONPATH="$site${PYTHONPATH:+:$PYTHONPATH}" FOREBAY_REQUIRE=${FOREBAY_REQUIRE:-cuda,wgpu} PYTHONUNBUFFERED=1
export FOREBAY_C_LIBRARY_DIR=$site/programs
# The Rust tests take PyAV's libavcodec too.
pyav=$(python3 -c 'import av, glob; print(*glob.glob(av.__path__[0] + ".libs/libavcodec*"))')
[ -z "$pyav" ] || export FOREBAY_LIBAVCODEC=$pyav
backends=${FOREBAY_REQUIRE//,/ }

run_rust() {
  for backend in $backends; do "$site"/programs/suites --format terse "::$backend" || return; done
}

run_python() { python3 -m pytest -p no:cacheprovider -k "${backends// / or }"; }

run_memcheck() {
  FOREBAY_TIGHT=1 FOREBAY_EFFORT=${FOREBAY_EFFORT:-0.5} \
    compute-sanitizer --tool memcheck --error-exitcode 1 "$site"/programs/suites --format terse ::cuda
}

run_soak() {
  local folder=()
  if [ -n "${FOREBAY_CORPUS:-}" ]; then
    # Many links to each photo, so that an epoch is long enough for the prefetch to reach its depth.
    folder=("$site/soak") && mkdir "$folder"
    for copy in $(seq 100); do cp --recursive --symbolic-link "$FOREBAY_CORPUS/photos" "$folder/$copy" || return; done
  fi
  python3 -m forebay soak --device "${backends%% *}" "${folder[@]}"
}

run_bench() {
  "$site"/programs/scheduler-cost || return
  for backend in $backends; do python3 -m forebay bench --device "$backend" || return; done
  [ -n "${FOREBAY_CORPUS:-}" ] || return 0
  python3 benchmarks/loaders.py "$FOREBAY_CORPUS/photos" --json figures.json &&
    python3 benchmarks/clips.py "$FOREBAY_CORPUS/photos"
}

python3 -m forebay devices
[ $# -gt 0 ] || set -- rust python memcheck soak bench
failed=()
for part in "$@"; do
  echo "== $part"
  "run_$part" || failed+=("$part")
done
[ ${#failed[@]} -eq 0 ] || { echo "failed: ${failed[*]}"; exit 1; }
echo "passed: $*"
