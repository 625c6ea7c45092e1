"""Running the command, and scripts, as a user would."""

import json
import subprocess
import sys
import textwrap


def longpole(*arguments, timeout=180, **options):
    command = [sys.executable, "-m", "longpole", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def longpole_json(*arguments, **options):
    done = longpole(*arguments, "--json", **options)
    assert done.returncode in (0, 1), done.stderr
    return json.loads(done.stdout)


def script_file(folder, source, name="job.py"):
    path = folder / name
    path.write_text(textwrap.dedent(source))
    return path


def run_script(folder, source, launcher=(sys.executable,), status=0, **options):
    command = [*launcher, str(script_file(folder, source))]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=400, **options
    )
    assert done.returncode == status, done.stdout[-2000:] + done.stderr[-6000:]
    return done
