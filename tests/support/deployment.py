"""The mesh as users run it: `reach` processes."""

import os
import re
import signal
import subprocess
import sys
import time

from tests.support import unique

SERVICES = ("registry", "router", "gateway", "adapter")


def clean_env(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("REACH_")} | extra


class Process:
    def __init__(self, arguments, env, log):
        self.log = log
        with log.open("wb") as output:
            command = [sys.executable, "-m", "agent_reach", *map(str, arguments)]
            self.popen = subprocess.Popen(command, env=env, cwd=log.parent, stdout=output, stderr=output)

    @property
    def output(self):
        return self.log.read_text()

    @property
    def url(self):
        """None until the process is ready."""
        found = re.search(r"is ready at (\S+)", self.output)
        return found and found[1]

    def wait_ready(self, timeout_s=120):
        give_up = time.monotonic() + timeout_s
        while not self.url:
            assert self.popen.poll() is None and time.monotonic() < give_up, f"it did not start:\n{self.output}"
            time.sleep(0.05)
        return self

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        return self.popen.wait(60)

    def kill(self):
        return self.stop(signal.SIGKILL)


class Deployment:
    """Embedded without `cluster`, else four processes on it, under a prefix of their own. `env` adds settings."""

    def __init__(self, folder, cluster=None, **env):
        self.folder = folder
        self.cluster = cluster
        self.prefix = unique("t") + "."
        quick = {"REACH_KAFKA_OPTIONS__PARTITIONS": "2", "REACH_KAFKA_OPTIONS__SESSION_TIMEOUT_S": "3"}
        quick["REACH_GATEWAY__RATE_PER_S"] = "0"
        self.env = clean_env(**{"REACH_PREFIX": self.prefix, **quick, **(cluster or {}), **env})
        self.processes = {name: [] for name in (*SERVICES, "up")}

    def __enter__(self):
        try:
            for process in [self.spawn(name) for name in (SERVICES if self.cluster else ["up"])]:
                process.wait_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self.everything:
            process.kill()

    @property
    def everything(self):
        return [process for processes in self.processes.values() for process in processes]

    @property
    def url(self):
        return self.running("gateway" if self.cluster else "up")[0].url

    @property
    def kafka_url(self):
        return f"kafka://{self.cluster['REACH_KAFKA']}"

    def running(self, name):
        return [process for process in self.processes[name] if process.popen.poll() is None]

    def spawn(self, name, *flags, port=0, **env):
        """Start one more replica of a service, or with "up", all four. It is not ready yet."""
        arguments = ["up"] if name == "up" else ["run", name]
        log = self.folder / f"{name}-{len(self.processes[name])}.log"
        self.processes[name].append(Process([*arguments, "--port", port, *flags], self.env | env, log))
        return self.processes[name][-1]
