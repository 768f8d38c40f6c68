import json
import re
import signal
import subprocess
import sys
import urllib.request

from tests.export import toys


def test_serves_until_sigterm_and_says_only_what_matters(tmp_path):
    source = toys.save_assorted(tmp_path / "source")
    toys.publish(source, tmp_path / "1")
    command = [sys.executable, "-m", "dlan_tf", "serve", tmp_path, "--port", "0", "--rest-port", "0", "--name", "half"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = re.fullmatch(r"Serving half version 1: gRPC 127.0.0.1:\d+, REST (\S+)\n", process.stdout.readline())
            with urllib.request.urlopen(f"{ready[1]}:predict", b'{"instances": [2]}', timeout=60) as response:
                assert json.load(response) == {"predictions": [3]}
            toys.publish(source, tmp_path / "2")
            assert process.stderr.readline() == "Loaded version 2 of half.\n"
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
            assert process.stderr.read() == "Unloaded version 1 of half.\nUnloaded version 2 of half.\n"
        finally:
            process.kill()
