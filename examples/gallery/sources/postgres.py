"""PostgreSQL, through JDBC."""

import socket
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from pyspark.sql import functions as F

from ..case import checksum
from .lab import case, orders

_ROWS = 1_500_000
_IN_PARTS = {"partitionColumn": "id", "lowerBound": 0, "upperBound": _ROWS, "numPartitions": 4}


def _execute(lab, *statements):
    with lab.unrecorded() as spark:
        connection = spark._jvm.java.sql.DriverManager.getConnection(lab.address)
        for statement in statements:
            connection.createStatement().execute(statement)
        connection.close()


def _create(lab):
    _execute(
        lab,
        f"""CREATE TABLE IF NOT EXISTS orders AS
            SELECT id, id * 31 % 50000 customer, md5(id::text) receipt,
                   date '2020-01-01' + (id / 1000)::int AS day
            FROM generate_series(0::bigint, {_ROWS - 1}) id""",
        "CREATE INDEX IF NOT EXISTS by_id ON orders (id)",
        "ANALYZE orders",
    )


@contextmanager
def _across_a_network(url):
    """The same database, half a millisecond away. On loopback a round trip costs nothing."""
    port = urlsplit(url.removeprefix("jdbc:")).port

    def relay(source, target, seconds):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with source, suppress(OSError):
            while sent := source.recv(1 << 20):
                time.sleep(seconds)
                target.sendall(sent)

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for way in ((near, far, 0.0005), (far, near, 0)):
                    threading.Thread(target=relay, args=way, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/")


def _table(spark, lab, name="orders", **options):
    reader = spark.read.format("jdbc").options(url=lab.address, dbtable=name, fetchsize=10_000)
    return reader.options(**options).load()


def _sign(lab, **options):
    _create(lab)
    with lab.recorded() as spark:
        signed = F.sha2(F.repeat("receipt", 120), 512)
        return checksum(_table(spark, lab, **options).withColumn("signed", signed))


@case("too_few_tasks.jdbc")
def jdbc_in_one_partition(lab, fixed):
    """One connection reads the whole table. Fix: partitionColumn and its bounds."""
    return _sign(lab, **(_IN_PARTS if fixed else {}))


@case("data_skew.jdbc_bounds")
def jdbc_bounds_out_of_date(lab, fixed):
    """The table has outgrown upperBound, so the last partition gets it all. Fix: true bounds."""
    return _sign(lab, **_IN_PARTS | ({} if fixed else {"upperBound": _ROWS // 50}))


@case("data_skew.jdbc_bounds")
def jdbc_bounds_far_too_wide(lab, fixed):
    """The bounds allow for any id, so one range in the middle gets all. Fix: narrow them."""
    wide = {"lowerBound": -(10**9), "upperBound": 10**9}
    return _sign(lab, **_IN_PARTS | ({} if fixed else wide))


@case(None)
def jdbc_in_even_partitions(lab):
    """Even partitions, and a filter that the database takes."""
    _create(lab)
    with lab.recorded() as spark:
        table = _table(spark, lab, **_IN_PARTS)
        return checksum(table), checksum(table.where("customer = 4321"))


@case("io_wait.jdbc_fetch_size")
def jdbc_few_rows_a_trip(lab, fixed):
    """Each round trip fetches ten rows, as Oracle's driver does by default. Fix: fetchsize."""
    _create(lab)
    with _across_a_network(lab.address) as url, lab.recorded() as spark:
        options = _IN_PARTS | {"upperBound": 120_000, "fetchsize": 10_000 if fixed else 10}
        return checksum(_table(spark, lab, url=url, **options).where("id < 120000"))


@case("plan.jdbc_filter")
def jdbc_filter_left_to_spark(lab, fixed):
    """The database sends every row, and Spark keeps few. Fix: compare the bare column."""
    _create(lab)
    with lab.recorded() as spark:
        table, day = (
            _table(spark, lab, **_IN_PARTS),
            "day" if fixed else "date_format(day, 'y-M-d')",
        )
        return [checksum(table.where(f"{day} = '2021-3-{n}'")) for n in range(1, 8)]


def _write(lab, rows=12_000, **options):
    _execute(lab, "DROP TABLE IF EXISTS copied")
    with _across_a_network(lab.address) as url, lab.recorded() as spark:
        writer = orders(spark, rows, 2).write.format("jdbc")
        writer.options(url=url, dbtable="copied", **options).save()
    with lab.unrecorded() as spark:
        return checksum(_table(spark, lab, "copied"))


@case("io_wait.jdbc_row_writes")
def jdbc_insert_for_each_row(lab, fixed):
    """Each row is a round trip. Fix: batches, which the driver sends as one INSERT."""
    if fixed:
        return _write(lab, batchsize=10_000, reWriteBatchedInserts="true")
    return _write(lab, batchsize=1)


@case(None)
def jdbc_insert_in_batches(lab):
    """A write with the default batches."""
    return _write(lab, 600_000)
