"""How long rows are cut into pieces that are reduced apart and merged in order."""

from typing import NamedTuple

import torch
from torch import Tensor

# Longer rows are cut, which balances the threads and keeps a hub's float32 sum accurate.
ROW_PIECE = 512
# Beyond this many entries, padding costs a GPU more memory and idle threads than one wait for the host is worth.
PADDED_UP_TO = 1 << 25


class Plan(NamedTuple):
    """The pieces of the rows that are longer than `limit`. Kernels skip the padding that may follow either list."""

    limit: int
    long_rows: Tensor  # (L,) padded with -1
    first_pieces: Tensor  # (L + 1,) each long row's range of pieces
    pieces: Tensor  # (P, 2) each piece's range of entries; padding is longer than `limit`, like a row that was cut
    piece_owners: Tensor  # (P,) each piece's place in `long_rows`, padded with -1

    @classmethod
    def cut(cls, begins: Tensor, ends: Tensor, limit: int = ROW_PIECE, entries: int | None = None) -> "Plan":
        """The plan for rows that run from `begins` to `ends`.

        `entries` is an upper bound on their total length. With it, the plan on a GPU is padded to the largest that
        such rows can need, so the host does not wait to learn its size. Results have the same bits either way.
        """
        bound = entries if entries is not None and entries <= PADDED_UP_TO and begins.is_cuda else None
        is_long = ends - begins > limit
        if bound is None:
            long_rows = is_long.nonzero()[:, 0]
        else:
            long_rows = _owners(is_long.cumsum(0), min(len(begins), bound // (limit + 1)))
        if not len(long_rows):
            return cls(limit, long_rows, long_rows.new_zeros(1), long_rows.new_empty(0, 2), long_rows)
        begins, ends = begins[long_rows], ends[long_rows]
        counts = (ends - begins + limit - 1) // limit * (long_rows >= 0)
        first_pieces = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
        count = int(first_pieces[-1]) if bound is None else bound // limit + len(long_rows)
        owners = _owners(first_pieces[1:], count)
        starts = (begins - limit * first_pieces[:-1])[owners] + limit * torch.arange(count, device=owners.device)
        stops = torch.where(owners < 0, starts + limit + 1, torch.minimum(starts + limit, ends[owners]))
        return cls(limit, long_rows, first_pieces, torch.stack([starts, stops], 1), owners)


def _owners(ends: Tensor, count: int) -> Tensor:
    """For each number below `count`, which of the consecutive ranges that stop at `ends` holds it, or -1."""
    owners = torch.searchsorted(ends, torch.arange(count, device=ends.device), right=True)
    return owners.masked_fill_(owners == len(ends), -1)
