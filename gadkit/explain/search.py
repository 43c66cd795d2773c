"""Group testing: finds the few causes that matter among thousands, with few re-scorings."""

from collections.abc import Callable, Mapping, Sequence

from torch import Tensor

from gadkit.explain.subgraph import Removal

_PIECES = 4
# An effect that lowers the score is less worth following up than one that raises it.
_WEIGHT_OF_LOWERING = 0.5


def single_effects(
    candidates: Mapping[str, Tensor], measure: Callable[[Sequence[Removal]], list[float]], tests: int
) -> dict[tuple[str, int], float]:
    """The effects of single candidates, by kind and member, with at most `tests` removals per kind and round.

    Too many candidates are removed in groups of those listed together, and the strongest groups are split for the next
    round. A kind with n candidates thus takes 1 + ⌈log4(n / tests)⌉ rounds.
    """
    pending = [piece for kind, members in candidates.items() for piece in _split(Removal(kind, members), tests)]
    found = {}
    while pending:
        measured = sorted(zip(pending, measure(pending), strict=True), key=lambda pair: -_strength(pair[1]))
        pending, room = [], dict.fromkeys(candidates, tests)
        for removal, effect in measured:
            pieces = _split(removal, _PIECES)
            if len(pieces) == 1:
                found[removal.kind, int(removal.members)] = effect
            elif effect and len(pieces) <= room[removal.kind]:
                room[removal.kind] -= len(pieces)
                pending += pieces
    return found


def _strength(effect: float) -> float:
    return max(effect, -_WEIGHT_OF_LOWERING * effect)


def _split(removal: Removal, count: int) -> list[Removal]:
    return [Removal(removal.kind, members) for members in removal.members.tensor_split(count) if len(members)]
