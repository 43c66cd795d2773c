"""What the author of a detector implements. `Detector` builds the user's interface on it."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from torch import Tensor

from gadkit import ranks
from gadkit.errors import InputError
from gadkit.features.schema import Schema
from gadkit.graph import Graph
from gadkit.hooks import registry
from gadkit.scaling import ReceptiveField
from gadkit.training.configured import Configured
from gadkit.training.metrics import Validation
from gadkit.training.model_file import FORMAT_VERSION


class Method(Configured):
    """A way to learn raw scores. It needs `Settings`, `learn`, `raw_scores`, `export` and `restore`.

    These are called with torch seeded and in its default modes, on graphs that are aligned with `schema_`.
    """

    # Settings under which a fit takes a moment, for conformance checks and warm-up runs.
    brief: ClassVar[Mapping[str, Any]] = {}

    schema_: Schema
    # The epochs or boosting rounds that the kept model was trained for.
    rounds_: int
    # The format of the model file that `restore` is reading.
    format_version_: int = FORMAT_VERSION

    @property
    def supervised(self) -> bool | None:
        """Whether training needs labels or ignores them. None if it uses them whenever the graph has any."""
        return True

    @property
    def reads_labels(self) -> bool:
        """Whether the fitted model's scores depend on the labels of other nodes."""
        return False

    @property
    def hops(self) -> float:
        """How far along edges the fitted model looks; `math.inf` for the whole graph."""
        return math.inf

    @property
    def batched(self) -> bool:
        """Whether it works in mini-batches, and leaves the graph where it is."""
        return False

    @property
    def draws_in_scoring(self) -> bool:
        """Whether `raw_scores` may draw from torch's generators. If not, threads need not take turns to score."""
        return True

    def learn(self, graph: Graph, validation: Validation | None, rounds: int | None) -> int:
        """Train afresh.

        Args:
            graph: with training labels only, or none.
            validation: the nodes and labels by which to choose the number of rounds, if there are any.
            rounds: how many to train for, if that is known from an earlier fit.

        Returns:
            The number of rounds kept.
        """
        raise NotImplementedError

    def raw_scores(self, graph: Graph, nodes: Tensor) -> Tensor:
        """(n,) uncalibrated scores for the (n,) rows `nodes`. All labels of `graph` may be read."""
        raise NotImplementedError

    def export(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What was learned, as JSON values and tensors."""
        raise NotImplementedError

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        """Take back what `export` gave."""
        raise NotImplementedError

    def fields(self, graph: Graph, nodes: Tensor) -> Iterator[ReceptiveField] | None:
        """Subgraphs that give consecutive runs of `nodes` their scores, or None if it takes the whole graph."""
        return None

    def require_runnable(self) -> None:
        """Refuses to start on several ranks if it cannot run there."""
        if ranks.current() is not None:
            raise InputError(f"{self.name} runs in one process only. Start it without torchrun.")

    def member(self, name: str, /, **settings: Any) -> "Method":
        """Another method, for a composite to train or restore within its own `learn` or `restore`.

        Args:
            name: a registered detector's.
            settings: as for `gadkit.detector`. The seed, device and progress are this method's unless given.

        Returns:
            An untrained method for the same features and relations as this one.
        """
        shared = {"seed": self.seed, "device": self.device, "progress": self.progress}
        member: Method = registry().get("detector", name)(name, **shared | settings)
        member.schema_, member.format_version_ = self.schema_, self.format_version_
        return member
