"""A graph as a folder of bare arrays, which are mapped into memory instead of being read."""

from gadkit.io.store.layout import is_store
from gadkit.io.store.reading import open_store
from gadkit.io.store.writing import draft_of_store, write_store

__all__ = ["draft_of_store", "is_store", "open_store", "write_store"]
