"""Three test hosts and a client, and a real `ray up` of clusters/ssh.yaml on them.

Each is a set of namespaces (network, PID, mount, host name) with its own sshd, /tmp and home. The client
holds the bridge that joins them, and none has a route out. Nothing is made in the machine's own
namespaces, and each host's first process waits on a pipe from pytest: however pytest ends, they all go.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest
import yaml

ROOT = Path(__file__).parents[2]
HOME = "/tmp/home"
ADDRESSES = {"client": "10.77.0.1", "head": "10.77.0.10", "worker1": "10.77.0.11", "worker2": "10.77.0.12"}
SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
TOOLS = ["unshare", "nsenter", "ip", "sshd", "ssh", "ssh-keygen", "rsync", "pgrep"]

ETC = {
    "passwd": f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:999:65534::/run/sshd:/bin/false\n",
    "shadow": "root:*:::::::\n",
    "hosts": "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in ADDRESSES.items()),
}

# Arguments: the host's name, the folder that becomes its /tmp, and folders under /tmp that must stay visible.
BOOT = f"""
set -e
echo "$1" > /proc/sys/kernel/hostname
for kept in "${{@:3}}"; do mkdir -p "$2/${{kept#/tmp/}}"; mount --bind "$kept" "$2/${{kept#/tmp/}}"; done
mount --rbind "$2" /tmp
for file in /tmp/etc/*; do mount --bind "$file" "${{file#/tmp}}"; done
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/sshd
ip link set lo up
"$(command -v sshd)" -f /dev/null -h {HOME}/.ssh/fedvec -E /tmp/sshd.log \\
    -o StrictModes=no -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no
echo ready
read -r
"""


class Host:
    """One machine. `home` is its home folder as pytest sees it; on the host, that folder is `~`."""

    def __init__(self, name, folder, key):
        self.name = name
        self.address = ADDRESSES[name]
        self.home = folder / "home"
        (self.home / ".ssh").mkdir(parents=True)
        shutil.copy(key, self.home / ".ssh/fedvec")
        shutil.copy(key.with_suffix(".pub"), self.home / ".ssh/authorized_keys")
        (folder / "etc").mkdir()
        for file, content in ETC.items():
            (folder / "etc" / file).write_text(content)

        needed = {ROOT, Path(sys.prefix), Path(sys.base_prefix)}
        kept = sorted(path for path in needed if path.is_relative_to("/tmp"))
        unshare = ["unshare", "--net", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child"]
        self._holder = subprocess.Popen(
            [*unshare, "bash", "-c", BOOT, "boot", name, folder, *kept],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", f"{name} did not boot"
        self._holder.stdout.close()
        (self._init,) = psutil.Process(self._holder.pid).children()
        self.pid = self._init.pid

    def start(self, command, **options):
        """Start a bash command in the host's home, with the checkout's tools on the PATH.

        A signal to the returned Popen does not reach the command: send it with `run("kill PID")`.
        """
        nsenter = ["nsenter", f"--target={self.pid}", "--net", "--pid", "--uts", "--mount"]
        path = f"{Path(sys.executable).parent}:{SYSTEM_PATH}"
        return subprocess.Popen(
            [*nsenter, "bash", "-c", f"cd || exit; {command}"],
            env={"HOME": HOME, "USER": "root", "LANG": "C.UTF-8", "PATH": path},
            **{"stdin": subprocess.DEVNULL, "text": True} | options,
        )

    def run(self, command, timeout_s=300):
        """The output of a bash command, which must succeed."""
        # A file, because a daemon that the command leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as file:
            process = self.start(command, stdout=file, stderr=file)
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout_s)
            file.seek(0)
            output = file.read()
        assert process.returncode == 0, f"on {self.name}, `{command}` gave {process.returncode}:\n{output}"
        return output

    def ip(self, commands):
        """Run `ip` commands, one to a line, on the host's network. Process ids in them are pytest's."""
        nsenter = ["nsenter", f"--target={self.pid}", "--net"]
        subprocess.run(
            [*nsenter, "ip", "-b", "-"], input=commands.encode(), env={"PATH": SYSTEM_PATH}, check=True
        )

    def processes(self):
        """The command lines of what runs on the host, apart from its first process and SSH."""
        lines = []
        for process in self._init.children(recursive=True) if self._init.is_running() else []:
            with suppress(psutil.NoSuchProcess):
                if not process.name().startswith("ssh") and process.status() != psutil.STATUS_ZOMBIE:
                    lines.append(shlex.join(process.cmdline()))
        return lines

    def halt(self):
        """End every process on the host at once."""
        self._holder.stdin.close()
        self._holder.wait()


class Cluster:
    """`hosts` are the head and the two `workers`. `client` stands for the user's laptop."""

    def __init__(self, client, *hosts):
        self.client = client
        self.hosts = hosts
        self.head, *self.workers = hosts
        client.ip(f"link add lan up type bridge\naddress add {client.address}/24 dev lan")
        for host in hosts:
            client.ip(f"link add {host.name} up master lan type veth peer name eth0 netns {host.pid}")
            host.ip(f"address add {host.address}/24 dev eth0\nlink set eth0 up")

    def up(self):
        """`ray up` from a copy of the checkout, which reaches the hosts as ~/fedvec-checkout."""
        config = yaml.safe_load((ROOT / "clusters/ssh.yaml").read_text())
        config["provider"] |= {"head_ip": self.head.address, "worker_ips": [w.address for w in self.workers]}
        config["auth"]["ssh_user"] = "root"
        assert "install.sh" in config["setup_commands"][0]
        config["setup_commands"][0] = f"ln -sfn {shlex.quote(sys.prefix)} ~/fedvec-venv"
        (self.client.home / "cluster.yaml").write_text(yaml.safe_dump(config))
        source = shlex.quote(f"{ROOT}/")
        self.client.run(f"rsync -a --exclude=.git --filter=':- .gitignore' {source} checkout")
        self.client.run("cd checkout && ray up --yes --no-config-cache ~/cluster.yaml")
        wait = "from fedvec.runtime.cluster import *\nwith ray_session('auto'): wait_for_nodes(3, 240, print)"
        self.head.run(f"python -c {shlex.quote(wait)}")

    def down(self, timeout_s=45):
        """`ray down`. Returns what is still running once the hosts are idle, or the time is up."""
        self.client.run("cd checkout && ray down --yes ~/cluster.yaml")
        return self.leftovers(timeout_s)

    def leftovers(self, timeout_s):
        deadline = time.monotonic() + timeout_s
        while True:
            running = [f"{host.name}: {line}" for host in self.hosts for line in host.processes()]
            if not running or time.monotonic() > deadline:
                return running
            time.sleep(0.5)

    def cut(self, host):
        """Drop all of a host's packets, with no sign to either end."""
        self.client.ip(f"link set {host.name} nomaster")

    def restore(self, host):
        self.client.ip(f"link set {host.name} master lan")

    def kill(self, host):
        """A power cut: the host's peers are not told that its connections have closed."""
        self.cut(host)
        host.halt()


@pytest.fixture
def network(tmp_path):
    """The hosts, joined and running sshd, with no Ray yet."""
    missing = [tool for tool in TOOLS if not shutil.which(tool, path=SYSTEM_PATH)]
    if os.geteuid() != 0 or missing:
        pytest.fail(f"Test hosts need Linux, root and {', '.join(missing or TOOLS)}.", pytrace=False)
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with ExitStack() as stack:
        hosts = []
        for name in ADDRESSES:
            hosts.append(Host(name, tmp_path / name, key))
            stack.callback(hosts[-1].halt)
        yield Cluster(*hosts)


@pytest.fixture
def cluster(network):
    """A Ray cluster that all three hosts have joined."""
    network.up()
    return network
