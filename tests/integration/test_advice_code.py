"""Advice about hot code, followed to the letter on real Spark."""

import json
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest
from pyspark.sql import functions as F

from examples.gallery.case import checksum

pytestmark = [pytest.mark.spark, pytest.mark.slow, pytest.mark.advice]


def test_a_function_of_the_whole_series(advisor):
    def job(spark, followed):
        @F.pandas_udf("long")
        def weekday(days: pd.Series) -> pd.Series:
            if followed:
                return pd.to_datetime(days).dt.weekday
            return days.map(pd.to_datetime).dt.weekday

        days = F.when(F.col("id") % 99 > 0, F.expr("string(date_from_unix_date(int(id)))"))
        return checksum(spark.range(0, 90_000, 1, 2).select(weekday(days)))

    advisor.follow(job, "whole_series")


def test_patterns_with_one_replacement_are_joined(advisor):
    def job(spark, followed):
        words = [f"{n:X}" for n in range(16, 36)]
        text = F.concat_ws(" ", *(F.hex(F.col("id") % n) for n in range(30, 42)))
        for pattern in ["|".join(words)] if followed else words:
            text = F.regexp_replace(text, rf"\b(?:{pattern})\b", "")
        return checksum(spark.range(0, 2_000_000, 1, 2).select(text))

    advisor.follow(job, "one_pattern")


class Squares(BaseHTTPRequestHandler):
    def do_POST(self):
        numbers = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        time.sleep(0.02)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([n * n for n in numbers]).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Squares) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_many_rows_in_one_request(advisor, service):
    def job(spark, followed):
        def ask(numbers):
            with urllib.request.urlopen(service, json.dumps(numbers).encode()) as answer:
                return json.load(answer)

        numbers = spark.sparkContext.range(600, numSlices=2)
        if followed:
            return numbers.mapPartitions(lambda some: ask(list(some))).sum()
        return numbers.map(lambda n: ask([n])[0]).sum()

    advisor.follow(job, "batch_remote_calls")


def test_each_task_gets_its_own_copy_of_what_a_lock_guards(advisor):
    def job(spark, followed):
        spark.udf.registerJavaFunction(
            "digest", f"Digests${'Own' if followed else 'Shared'}", "int"
        )
        return checksum(spark.range(0, 1000, 1, 4).selectExpr("digest(id)"))

    advisor.follow(job, "one_for_each_task", master="local[4]")
