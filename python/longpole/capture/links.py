"""The two ways to the listener, py4j and Spark Connect. Only the transport differs."""

import json
import logging
import uuid
from collections.abc import Callable
from typing import Any, Protocol

from longpole.capture.safety import from_other_threads
from longpole.filesystems.driver_jvm import jvm_of
from longpole.filesystems.jar import jar_path
from longpole.settings import PREFIX, setting


class ListenerGone(Exception):
    """The server let the listener go, and what it held."""


class UnsupportedSpark(Exception):
    """The message says so to the user."""


class Link(Protocol):
    shares_clock: bool
    owner: Any  # the SparkContext or the Connect session
    app_name: str | None  # the session's own, where it differs from the application's

    def request(self, command: str) -> str: ...
    def before_each_call(self, hook: Callable[[], None]) -> None: ...
    def add_tag(self, tag: str) -> None: ...
    def remove_tag(self, tag: str) -> None: ...
    def settings(self) -> dict[str, str]: ...
    def all_settings(self) -> dict[str, str]: ...
    def call_on_stop(self, finish: Callable[[], None]) -> None: ...


class Py4jLink:
    shares_clock = True
    app_name: str | None = None

    def __init__(self, context: Any) -> None:
        # At DEBUG, py4j logs every request and reply, and two of ours hold secrets.
        for name in ("py4j.clientserver", "py4j.java_gateway"):
            logging.getLogger(name).addFilter(from_other_threads)
        self.owner = self._context = context
        self.jvm = jvm_of(context)
        self._spark = self.jvm.spark
        if refusal := self.jvm.call("Versions", "refusal"):
            raise UnsupportedSpark(refusal)
        self._recorder = self.jvm.call("Recorder", "attach")

    def request(self, command: str) -> str:
        return self._recorder.apply(command)  # type: ignore[no-any-return]

    def before_each_call(self, hook: Callable[[], None]) -> None:
        client = self._context._gateway._gateway_client
        send = type(client).send_command

        def send_command(command: str, *args: Any, **kwargs: Any) -> Any:
            if command.startswith("c"):  # A method call, and not py4j's own housekeeping.
                hook()
            return send(client, command, *args, **kwargs)

        client.send_command = send_command

    def add_tag(self, tag: str) -> None:
        self._spark.addJobTag(tag)

    def remove_tag(self, tag: str) -> None:
        self._spark.removeJobTag(tag)

    def settings(self) -> dict[str, str]:
        pairs = self._spark.getConf().getAllWithPrefix(PREFIX)
        return {PREFIX + pair._1(): pair._2() for pair in pairs}

    def all_settings(self) -> dict[str, str]:
        return dict(json.loads(self.request("settings"))["Settings"])

    def call_on_stop(self, finish: Callable[[], None]) -> None:
        """After the stop, which drains the bus and leaves the gateway alive."""
        original = self._context.stop

        def stop() -> None:
            try:
                original()
            finally:
                finish()

        self._context.stop = stop


class ConnectLink:
    shares_clock = False

    def __init__(self, session: Any) -> None:
        self.owner = self._session = session
        self._options = {
            "client": uuid.uuid4().hex,
            "session": session.client._session_id,
            "lease_ms": str(int(float(setting("connect.lease_seconds") or 45) * 1000)),
        }
        self.app_name: str | None = session.conf.get("spark.app.name", None)
        self._profile = "profile off"
        session.addArtifacts(str(jar_path()))
        self._ask("open")

    def request(self, command: str) -> str:
        reply = self._ask(command)
        if command in ("profile on", "profile off"):
            self._profile = command
        elif not reply and command.startswith(("pull", "sync")):
            self._ask("open")
            self._ask(self._profile)
            raise ListenerGone
        return reply

    def _ask(self, command: str) -> str:
        client = self._session.client
        reader = self._session.read.format("longpole.ConnectSource")
        plan = reader.options(**self._options, request=command).load()._plan.to_proto(client)
        # With an id, each pull would push one of the user's plans out of the server's cache.
        plan.root.common.ClearField("plan_id")
        schema = client._analyze(method="schema", plan=plan).schema
        return str(schema[0].metadata.get("comment", ""))

    def before_each_call(self, hook: Callable[[], None]) -> None:
        client = self._session.client

        def get_tags() -> Any:
            hook()
            return type(client).get_tags(client)

        client.get_tags = get_tags

    def add_tag(self, tag: str) -> None:
        self._session.addTag(tag)

    def remove_tag(self, tag: str) -> None:
        self._session.removeTag(tag)

    def settings(self) -> dict[str, str]:
        return {}

    all_settings = settings

    def call_on_stop(self, finish: Callable[[], None]) -> None:
        """Before the stop, which closes the channel."""
        original = self._session.stop

        def stop() -> None:
            finish()
            original()

        self._session.stop = stop
