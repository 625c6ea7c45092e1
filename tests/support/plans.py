"""Plans as Spark writes them, and the operators that Longpole reads from them."""

import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

from longpole.filesystems.jar import jar_path
from longpole.plan.reader import PlanReader
from longpole.plan.text import NodeReader
from longpole.redaction.redactor import Redactor
from tests.support.jvm import compiled_classes
from tests.support.needs import need_program


def node(text, *children, name=None, **metadata):
    return {
        "nodeName": name or text.split()[0].partition("(keys")[0],
        "simpleString": text,
        "children": children,
        "metadata": metadata,
    }


def read(*plans):
    """The operators of the last of one run's plans."""
    reader = PlanReader(Redactor())
    return [reader.operators(json.dumps(plan).encode(), {}, {}) for plan in plans][-1]


def children_first(plan):
    for child in plan["children"]:
        yield from children_first(child)
    yield plan


def read_by_both(plans):
    """Each node's fields as Python reads them, and as the listener does."""
    import pyspark

    nodes = [
        [n["nodeName"], n["simpleString"], n["metadata"]] for p in plans for n in children_first(p)
    ]
    text = re.sub(r"#\d+L?", "#", json.dumps(nodes))
    jackson = Path(pyspark.__file__).parent.glob("jars/jackson-*")
    path = map(str, (compiled_classes(), jar_path(), *jackson))
    command = [need_program("java"), "-cp", os.pathsep.join(path), "ReadPlanText"]
    java = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    reader = NodeReader(SimpleNamespace(text=str))
    return [reader.fields(*each) for each in json.loads(text)], json.loads(java)
