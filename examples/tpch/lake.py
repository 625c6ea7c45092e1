"""TPC-H tables, and the same data in the shapes in which it lands in a company's lake."""

import shutil
from pathlib import Path

import duckdb

from examples.gallery import data

TABLES = ("lineitem", "orders", "customer", "supplier", "part", "nation")

_PARTS = "SELECT *, o_orderkey // 32 % 4 AS part"
_ITEMS = "SELECT *, l_orderkey // 32 % 4 AS part FROM lineitem"
_IN_PARTS = "PARTITION_BY part"
_AS_JSON = "SELECT to_json(orders) AS payload, o_orderkey // 32 % 4 AS part FROM orders"

# Each is a query and the options of DuckDB's COPY.
_SHAPES = {
    "all_items_csv": (_ITEMS, f"FORMAT csv, {_IN_PARTS}"),
    "items_csv": (f"{_ITEMS} WHERE l_orderkey <= 1500000", f"FORMAT csv, {_IN_PARTS}"),
    "items_json": (f"{_ITEMS} WHERE l_orderkey <= 2000000", f"FORMAT json, {_IN_PARTS}"),
    "order_events": (f"{_AS_JSON} WHERE o_orderkey <= 2400000", f"FORMAT parquet, {_IN_PARTS}"),
    "orders_one_gzip": (
        "SELECT *, 0 AS part FROM orders",
        f"FORMAT csv, COMPRESSION gzip, FILE_EXTENSION 'csv.gz', {_IN_PARTS}",
    ),
    "orders_four_gzips": (
        f"{_PARTS} FROM orders",
        f"FORMAT csv, COMPRESSION gzip, FILE_EXTENSION 'csv.gz', {_IN_PARTS}",
    ),
    "orders_trickled": (
        "SELECT *, o_orderkey // 5000 AS part FROM orders",
        f"FORMAT parquet, {_IN_PARTS}",
    ),
    # Nine sales in ten are to guests, who have no account.
    "sales": (
        """SELECT l_orderkey AS sale, l_extendedprice AS price, l_shipmode AS mode,
                  CASE WHEN hash(l_orderkey) % 10 = 0 THEN l_orderkey END AS account_order,
                  CASE WHEN hash(l_orderkey) % 10 = 0 THEN l_suppkey ELSE 0 END AS account,
                  l_orderkey // 32 % 4 AS part
           FROM lineitem""",
        f"FORMAT parquet, {_IN_PARTS}",
    ),
    "order_comments": (
        "SELECT o_comment, o_orderkey // 32 % 4 AS part FROM orders",
        f"FORMAT csv, HEADER false, QUOTE '', {_IN_PARTS}",
    ),
    "shipments": (
        """SELECT l_suppkey, l_quantity::INT, l_orderkey // 32 % 4 AS part
           FROM lineitem WHERE l_orderkey <= 1500000""",
        f"FORMAT csv, HEADER false, {_IN_PARTS}",
    ),
}


def path(name: str) -> str:
    """A table's or a shape's folder, which is written on first use."""
    if name in TABLES:
        return f"{data.tpch(1, 'parquet')}/{name}"
    folder = data.FOLDER / "lake" / name
    if not folder.exists():
        _write(folder, *_SHAPES[name])
    return str(folder)


def prepare() -> None:
    for name in _SHAPES:
        path(name)


def write_once(target: str, query: str, options: str) -> None:
    """On one thread, which gives each partition one file and keeps the query's order."""
    if not Path(target).exists():
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        _draft(Path(target).name, query, options, threads=1).rename(target)


def _draft(name: str, query: str, options: str, **config: int) -> Path:
    draft = Path(data.scratch(name))
    with duckdb.connect(config=config) as db:
        for table in TABLES:
            db.read_parquet(f"{path(table)}/*.parquet").create_view(table)
        db.execute(f"COPY ({query}) TO '{draft}' ({options})")
    return draft


def _write(folder: Path, query: str, options: str) -> None:
    draft = _draft(folder.name, query, options)
    # The partition column only spreads the rows over files: the folder is a flat one.
    for part in list(draft.iterdir()):
        for file in part.iterdir():
            file.rename(draft / f"{part.name.removeprefix('part=')}-{file.name}")
        part.rmdir()
    folder.parent.mkdir(exist_ok=True)
    shutil.move(draft, folder)
