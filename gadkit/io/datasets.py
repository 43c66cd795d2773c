"""Public data sets by name, downloaded once into a cache."""

import os
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from gadkit.errors import InputError
from gadkit.graph import Graph
from gadkit.io import formats
from gadkit.io.store import open_store
from gadkit.torch_state import default_modes


class DataSet(NamedTuple):
    file: str
    source: str  # the address of the folder that holds the file, or of the authors' page
    by_hand: bool = False


_DGL = "https://data.dgl.ai/dataset"
_YANDEX = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data"
_PYGOD = "https://github.com/pygod-team/data/raw/main"
_T_SETS = "https://github.com/squareRoot3/Rethinking-Anomaly-Detection"
DATA_SETS = {
    "yelpchi": DataSet("FraudYelp.zip", _DGL),
    "amazon": DataSet("FraudAmazon.zip", _DGL),
    **{name: DataSet(f"{name}.npz", _YANDEX) for name in ("tolokers", "questions")},
    **{name: DataSet(f"{name}.pt.zip", _PYGOD) for name in ("weibo", "reddit", "books", "disney", "enron", "inj_cora")},
    "t-finance": DataSet("tfinance", _T_SETS, by_hand=True),
    "t-social": DataSet("tsocial", _T_SETS, by_hand=True),
    "dgraph-fin": DataSet("dgraphfin.npz", "https://dgraph.xinye.com", by_hand=True),
}


@default_modes()
def load(source: str | os.PathLike[str]) -> Graph:
    """The graph in a store or in an .npz, .mat, PyG or DGL file, zipped or not, or the public data set of that name."""
    path = locate(source)
    return open_store(path) if Path(path).is_dir() else formats.load(path)


def locate(source: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """The file that `source` stands for. An existing path wins over a name, and only a plain string can be a name."""
    if not isinstance(source, str) or os.path.lexists(source) or Path(source).stem != source:
        return source
    if source.lower() not in DATA_SETS:
        nearest = "".join(f" Did you mean {name!r}?" for name in get_close_matches(source.lower(), DATA_SETS, n=1))
        raise InputError(f"No such file or data set: {source!r}.{nearest} Data sets: {', '.join(DATA_SETS)}.")
    return _cached(source.lower())


def _cached(name: str) -> Path:
    import pooch

    data_set = DATA_SETS[name]
    target = Path(os.environ.get("GADKIT_CACHE") or pooch.os_cache("gadkit")).expanduser().absolute() / data_set.file
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    if data_set.by_hand:
        raise InputError(f"{name} cannot be downloaded for you. Get it from {data_set.source} and save it as {target}")
    address = f"{(os.environ.get('GADKIT_MIRROR') or data_set.source).rstrip('/')}/{data_set.file}"

    def download(url: str, draft: str, cache: Any) -> None:
        pooch.HTTPDownloader()(url, draft, cache)
        # The publishers give no checksums. Reading the draft keeps a login page or half a file out of the cache.
        try:
            formats.load(draft)
        except InputError as error:
            raise InputError(str(error).replace(draft, url)) from error

    cache = pooch.Pooch(target.parent, base_url="", registry={data_set.file: None}, urls={data_set.file: address})
    try:
        cache.fetch(data_set.file, downloader=download)
    except (OSError, InputError) as error:
        raise InputError(
            f"Could not download {name}. Fetch {address} another way and save it as {target}\nCause: {error}"
        ) from error
    return target
