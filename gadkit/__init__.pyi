# What __init__.py looks up on first use.
from gadkit import io as io
from gadkit import ops as ops
from gadkit.errors import BackendError as BackendError
from gadkit.errors import GadkitError as GadkitError
from gadkit.errors import InputError as InputError
from gadkit.errors import NotFittedError as NotFittedError
from gadkit.errors import RankError as RankError
from gadkit.graph import Edges as Edges
from gadkit.graph import Graph as Graph
from gadkit.graph import Relation as Relation
from gadkit.graph import SharedKey as SharedKey
from gadkit.graph import Split as Split
from gadkit.hooks import hookimpl as hookimpl
from gadkit.hooks import register as register
from gadkit.io import load as load
from gadkit.io.tables import TableWarning as TableWarning
from gadkit.ranks import distributed as distributed
from gadkit.tables import prepare as prepare
from gadkit.tables import read_tables as read_tables
from gadkit.training import checkpoints as checkpoints
from gadkit.training import detector as detector
from gadkit.training import load_detector as load_detector

__version__: str
