"""What it takes to run one of torch's ops again, in float64. Importing this imports torch."""

from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.recorded.modelling import widened
from fpnotes.tensors.recorded.tape import mapped, tensors_in
from fpnotes.tensors.shadow.private import Op, Schema


def is_random(schema: Schema, arguments: dict[str, Any]) -> bool:
    """Attention and recurrent layers are marked as random, for the dropout that they may do."""
    chance = arguments.get("dropout_p", arguments.get("dropout", arguments.get("training", True)))
    return torch.Tag.nondeterministic_seeded in schema.tags and bool(chance)


def dropout_scale(arguments: dict[str, Any]) -> float:
    return 1.0 if arguments["train"] is False or arguments["p"] == 1 else 1 / (1 - arguments["p"])


def with_defaults_of_dtype(
    schema: Schema, args: Any, kwargs: dict[str, Any], real_args: Any
) -> tuple[Any, dict[str, Any]]:
    """Float64 would give these arguments other defaults."""
    if schema.name not in ("nan_to_num", "_fused_rms_norm") or not real_args[0].is_floating_point():
        return args, kwargs
    dtype = real_args[0].dtype
    accumulator = torch.promote_types(dtype, torch.float32) if dtype.itemsize > 1 else dtype
    defaults = {
        "posinf": torch.finfo(dtype).max,
        "neginf": torch.finfo(dtype).min,
        "eps": torch.finfo(accumulator).eps,
    }
    arguments = schema.bound(args, kwargs)
    filled = {name: defaults.get(name) if x is None else x for name, x in arguments.items()}
    positional = [filled[name] for name in schema.arguments if name not in schema.outs]
    return positional, {name: filled[name] for name in schema.outs}


def in_real_types(op: Op, schema: Schema, arguments: dict[str, Any]) -> Any:
    """An op that takes and gives float64, but runs in the types that it was really called with."""
    dtypes = {name: [x.dtype for x in tensors_in(value)] for name, value in arguments.items()}

    def call(*args: Any, **kwargs: Any) -> Any:
        wide, real = schema.bound(args, kwargs), {}
        for name, value in wide.items():
            own = iter(dtypes[name])
            real[name] = mapped(lambda x: x.to(next(own)) if isinstance(x, Tensor) else x, value)  # noqa: B023
        result = op(**real)
        for name in schema.written:
            for target, x in zip(tensors_in(wide[name]), tensors_in(real[name])):
                target.copy_(x)
        return mapped(lambda x: widened(x).clone() if isinstance(x, Tensor) else x, result)

    return call
