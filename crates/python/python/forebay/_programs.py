"""Runs image programs that were made in Python. This is not part of the public API."""

from ._value import Value, apply


def run_program(image: Value, program: Value) -> Value:
    """Applies each sample's own operations to a uint8 HWC image.

    `program` is text or bytes: a JSON list of the `ImageOp`s of crates/ops/src/program/image_op.rs.
    """
    return apply("run_program", [image], numbers={"program": program})
