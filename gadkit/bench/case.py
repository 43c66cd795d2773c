"""What a benchmark case is, and the check that its rival forms agree."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from gadkit.errors import GadkitError
from gadkit.graph import Relation

OURS = "gadkit"
# By name. The text before a colon names the peer, which is credited with its fastest form.
Forms = Mapping[str, Callable[[Tensor], Tensor]]


@dataclass(frozen=True)
class Case:
    name: str
    # Prepares every form that can run on this input. What it computes here is outside the timing.
    forms: Callable[[Relation, Tensor], Forms]
    widths: tuple[int, ...] = (16, 64)
    # How many times the op gathers a row per entry; 0 where that says nothing of its work.
    passes: int = 1
    differentiable: bool = True
    # A larger graph is cut to a subgraph of about this size, for peers that need much memory.
    most_entries: float = math.inf
    # For a case that runs on one graph of its own, and not on the grid.
    own_graph: Callable[[], Relation] | None = None


class Cell:
    """One case on one graph at one width."""

    def __init__(self, case: Case, relation: Relation, width: int, dtype: torch.dtype = torch.float32) -> None:
        torch.manual_seed(0)
        if relation.num_entries > case.most_entries:
            kept = int(relation.num_nodes * math.sqrt(case.most_entries / relation.num_entries))
            relation = relation.subgraph(torch.arange(kept, device=relation.device))
        self.case, self.relation = case, relation
        self.x = torch.randn(relation.num_nodes, width, device=relation.device).to(dtype)
        self.forms = case.forms(relation, self.x)
        self._direction: Tensor | None = None

    @property
    def entries(self) -> int:
        return self.case.passes * self.relation.num_entries

    @property
    def gathered_bytes(self) -> int:
        """A row and an index per entry, and each node's row read and written. Caches can serve much of it."""
        return self.entries * (self.x[0].nbytes + 4) + self.case.passes * 2 * self.x.nbytes

    def call(self, form: str, backward: bool = False) -> Tensor:
        """The output or, with `backward`, the gradient after a forward and a backward pass."""
        if not backward:
            return self.forms[form](self.x)
        x = self.x.detach().requires_grad_()
        out = self.forms[form](x)
        if self._direction is None:
            self._direction = torch.randn(out.shape, dtype=out.dtype, device=out.device)
        return torch.autograd.grad(out, x, self._direction)[0]

    def check(self, form: str, theirs: Tensor, ours: Tensor) -> None:
        # Peers may sum bfloat16 in bfloat16.
        tolerance = 1e-3 if self.x.dtype == torch.float32 else 0.1
        error, size = (float(torch.linalg.vector_norm(v, dtype=torch.float32)) for v in (theirs - ours, ours))
        if not error <= tolerance * size:
            raise GadkitError(
                f"In {self.case.name}, {form} and {OURS} disagree by {error:.3g} on a norm of {size:.3g}."
            )
