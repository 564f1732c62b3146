"""The release wheel, which `cargo xtask wheel` has built."""

import sys

from installing import TARGET, install_and_check


def test_the_wheel_is_small_and_portable_and_runs_alone(tmp_path):
    [wheel] = (TARGET / "wheels").glob("*.whl")
    assert "-cp310-abi3-" in wheel.name and wheel.stat().st_size <= 15_000_000
    assert sys.platform != "linux" or "manylinux_2_28_" in wheel.name
    install_and_check(wheel, tmp_path)
