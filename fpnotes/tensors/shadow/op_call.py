"""One op with its real arguments. Importing this imports torch."""

from typing import Any

import torch
from torch import Tensor

from fpnotes.tensors.shadow.private import Op, schema_of
from fpnotes.tensors.shadow.views import tensors_in


class OpCall:
    def __init__(self, op: Op, args: Any, kwargs: dict[str, Any]) -> None:
        self.op, self.args, self.kwargs = op, args, kwargs
        self.schema = schema = schema_of(op)
        self.arguments = schema.bound(args, kwargs) if schema.arguments else {"": [args, kwargs]}
        self.read = tensors_in([x for name, x in self.arguments.items() if name not in schema.outs])
        self.written = tensors_in([self.arguments[name] for name in schema.written])

    def writes_to(self, x: Tensor) -> bool:
        return any(x is target for target in self.written)

    @property
    def is_dropout(self) -> bool:
        """It returns the mask that it drew, so it can be done again with that."""
        return self.op is torch.ops.aten.native_dropout.default

    @property
    def is_random(self) -> bool:
        """Attention and recurrent layers are marked as random, for the dropout that they may do."""
        if torch.Tag.nondeterministic_seeded not in self.schema.tags or self.is_dropout:
            return False
        a = self.arguments
        return bool(a.get("dropout_p", a.get("dropout", a.get("training", True))))

    @property
    def scatters(self) -> str:
        """How it writes at indices, if it does. Where one comes twice, "assigning" has a race."""
        name, a = self.schema.name.strip("_").removesuffix("_impl"), self.arguments
        if name in ("index_add", "index_reduce", "scatter_add", "scatter_reduce"):
            return "adding"
        if name in ("index_put", "put", "index_copy") or name == "scatter" and "src" in a:
            return "adding" if a.get("accumulate") or a.get("reduce") else "assigning"
        return ""
