"""A user's head as a saved program, so that a model predicts without the file that defined it."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import export

from wel_jax.errors import Fault, WelError, first_line
from wel_jax.models.heads import Head
from wel_jax.models.layers import Params

_CALL_OUT = "stablehlo.custom_call"
"""The operation by which a program can run anything but arithmetic on its arrays."""


@dataclasses.dataclass(frozen=True)
class SavedHead:
    """A head's arithmetic in StableHLO, JAX's portable format, for any number of rows."""

    program: bytes = dataclasses.field(repr=False)

    @classmethod
    def of(cls, head: Head, params: Params, hidden: int) -> "SavedHead":
        """Trace a head that has parameters of these shapes, on vectors of this width."""
        (rows,) = export.symbolic_shape("rows")
        vectors = jax.ShapeDtypeStruct((rows, hidden), jnp.float32)
        annotator = jax.ShapeDtypeStruct((rows,), jnp.int32)

        def logits(variables: Params, *arguments: Any) -> Any:
            """Return the head's logits, without any penalty."""
            output = head.module.apply(variables, *arguments)
            return output[0] if isinstance(output, tuple) else output

        # The lines of the user's file, and so its path, would otherwise go into the program.
        usual_limit = jax.config.values["jax_traceback_in_locations_limit"]
        jax.config.update("jax_traceback_in_locations_limit", 0)
        try:
            with jax.default_matmul_precision("highest"):
                exporter = export.export(jax.jit(logits), platforms=("cpu", "cuda", "rocm", "tpu"))
                exported = exporter({"params": params}, *head.arguments(vectors, annotator))
        finally:
            jax.config.update("jax_traceback_in_locations_limit", usual_limit)
        if _calls_out(exported):
            raise Fault("calls a library's own routine, which cannot be saved with a model")
        return cls(bytes(exported.serialize()))

    @classmethod
    def read(cls, path: Path, remedy: str) -> "SavedHead":
        """Read a head's file, and refuse one that is damaged or does more than arithmetic."""
        try:
            saved = cls(path.read_bytes())
            is_safe = not _calls_out(saved._exported)
        except Exception as error:  # The reader of the format raises many types.
            raise WelError(
                f"{path} is missing or damaged ({first_line(error)}). {remedy}"
            ) from error
        if not is_safe:
            raise WelError(f"{path} does more than arithmetic, so it is not run. {remedy}")
        return saved

    def apply(self, variables: Params, *arguments: Any) -> Any:
        """Return the head's logits, as its Flax module's `apply` would."""
        return self._exported.call(variables, *arguments)

    @cached_property
    def _exported(self) -> export.Exported:
        """The program, ready to be called."""
        return export.deserialize(bytearray(self.program))

    def __getstate__(self) -> dict[str, bytes]:
        """Return the bytes alone, since the ready program cannot be pickled."""
        return {"program": self.program}


def _calls_out(exported: export.Exported) -> bool:
    """Tell whether a program has any call to the outside, other than checks of its shapes."""
    text = exported.mlir_module()
    return text.count(_CALL_OUT) > text.count(f"{_CALL_OUT} @shape_assertion(")
