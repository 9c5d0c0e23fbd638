"""Reaching the scheduler: plain gRPC clients, tokens and TLS."""

import functools
import json
import re
import subprocess

import pytest

from lineal.client import Client, LinealError
from tests.end_to_end.trials import histories, job
from tests.support.lineal_cli import Lineal, wait_for


def grpcurl(lineal, *arguments, data=None, token=None, address=None):
    token = (lineal.home / "token").read_text() if token is None else token
    command = ["grpcurl", "-plaintext", "-H", f"authorization: Bearer {token}"]
    command += [] if data is None else ["-d", json.dumps(data)]
    command += [address or (lineal.home / "address").read_text(), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_grpcurl_alone_submits_a_study_and_reads_a_history(lineal):
    lineal.start_scheduler()
    lineal.start("worker")
    path = job(lineal)
    spec = json.loads(path.read_text()) | {"command": f"python {path.parent}/train.py"}
    service = "lineal.v1.StudyService"
    for data in {"job_text": json.dumps(spec)}, {"spec": spec}:
        created = grpcurl(lineal, f"{service}/CreateStudy", data=data)
        assert json.loads(created.stdout)["name"] == "study", created.stderr
    watched = grpcurl(lineal, f"{service}/WatchStudy", data={"study": "study"})
    assert "STATE_FINISHED" in watched.stdout
    request = {"study": "study", "trial": 1, "lineage": True, "metrics": ["weight"]}
    text = grpcurl(lineal, f"{service}/ReadHistory", data=request).stdout
    parts = json.loads("[" + text.replace("}\n{", "},{") + "]")
    values = [value for part in parts[1:] for value in part["series"][0]["values"]]
    assert values == [row["weight"] for row in lineal.table("history", "study", 1, "--lineage")]
    assert "SERVING" in grpcurl(lineal, "grpc.health.v1.Health/Check").stdout


def test_every_rpc_refuses_a_missing_or_wrong_token(lineal):
    lineal.start_scheduler()
    services = [name for name in grpcurl(lineal, "list").stdout.split() if "lineal" in name]
    methods = [name for s in services for name in grpcurl(lineal, "list", s).stdout.split()]
    assert len(methods) > 15
    for method in methods:
        for token in "", "0" * 64:
            assert "Unauthenticated" in grpcurl(lineal, method, data={}, token=token).stderr, method


def test_workers_port_refuses_all_but_the_token_that_the_scheduler_passes_on(lineal):
    lineal.start_scheduler()
    worker = lineal.start("worker")
    address = wait_for(lambda: re.search(r"reach it at (\S+)", worker.log.read_text()))[1]
    call = functools.partial(grpcurl, lineal, address=address)
    services = [name for name in call("list").stdout.split() if "lineal" in name]
    methods = [name for service in services for name in call("list", service).stdout.split()]
    assert len(methods) == 2
    for method in methods:
        for token in "", "0" * 64, (lineal.home / "worker-token").read_text():
            assert "Unauthenticated" in call(method, data={}, token=token).stderr, method


def test_worker_of_another_release_is_turned_away(lineal):
    lineal.start_scheduler()
    method, hello = "lineal.worker.v1.WorkerService/Connect", {"hello": {"release": "0.0.1"}}
    refusal = grpcurl(lineal, method, data=hello, token=(lineal.home / "worker-token").read_text())
    assert "must be of the same release" in refusal.stderr


def test_each_token_allows_only_its_role(lineal):
    lineal.start_scheduler()
    services = [name for name in grpcurl(lineal, "list").stdout.split() if "lineal" in name]
    methods = [name for s in services for name in grpcurl(lineal, "list", s).stdout.split()]

    def allowed(file):
        token = (lineal.home / file).read_text()
        answers = {method: grpcurl(lineal, method, data={}, token=token) for method in methods}
        names = [name for name, done in answers.items() if "PermissionDenied" not in done.stderr]
        return {name.rpartition(".")[2] for name in names}

    everything = {name.rpartition(".")[2] for name in methods}
    assert allowed("token") == everything - {"Connect"}
    assert allowed("worker-token") == {"Connect", "PutFolder", "GetFolder"}
    reading = {name for name in everything if re.match("GetStudy|List|Watch|Read|Download", name)}
    assert allowed("read-token") == reading


@pytest.fixture
def remote(tmp_path):
    """Commands with a data folder of their own, as on another machine."""
    (tmp_path / "remote").mkdir()
    cli = Lineal(tmp_path / "remote")
    yield cli
    cli.close()


def test_join_tokens_run_a_study_over_tls_and_can_be_rotated(lineal, remote, tmp_path):
    scheduler = lineal.start_scheduler("--advertise", "127.0.0.1")
    files = {role: lineal.home / f"{role}.join" for role in ("submit", "worker", "read")}
    assert "PRIVATE" not in scheduler.log.read_text()
    assert not any(file.read_text()[:64] in scheduler.log.read_text() for file in files.values())
    copy = tmp_path / "copy.join"
    copy.write_text(files["worker"].read_text() + "\r\n")
    stale = remote.start("worker", "--token-file", copy)
    remote("submit", job(lineal), "--wait", "--token-file", files["submit"])
    remote.env["LINEAL_TOKEN_FILE"] = str(files["read"])
    assert histories(remote) == histories(lineal)
    assert "takes the submit token" in remote.refused("delete", "study")
    client = Client(token=files["read"].read_text())
    assert len(client.history("study", 0)) == 40

    lineal("rotate", "read")
    with pytest.raises(LinealError, match="rotated"):
        client.history("study", 0)
    remote("best", "study", "--output", tmp_path / "best")
    fresh = remote.start("worker", "--token-file", files["worker"])
    wait_for(lambda: "connected" in fresh.log.read_text())
    lineal("rotate", "worker")
    lineal("submit", job(lineal, name="next"), "--wait")
    assert stale.wait() == 1
    assert "rotated" in stale.log.read_text()
    assert fresh.poll() is None


def test_scheduler_with_another_certificate_never_gets_the_token(lineal, remote, tmp_path):
    for cli in lineal, remote:
        cli.start_scheduler("--advertise", "127.0.0.1")
    ours, theirs = ((cli.home / "worker.join").read_text() for cli in (lineal, remote))
    lineal.env["LINEAL_TOKEN"] = theirs.partition("#")[0] + "#" + ours.partition("#")[2]
    assert "not one that the token trusts" in lineal.refused("worker")
    lineal.env["LINEAL_TOKEN"] = ours[:-30]
    message = lineal.refused("list")
    assert "cut short" in message
    assert ours[:64] not in message


def test_operators_own_certificate_is_checked_against_its_authority_and_host(lineal, tmp_path):
    def issue(name, *options):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
        files = f"-keyout {name}.key -out {name}.pem -subj /CN={name}"
        subprocess.run([*command.split(), *files.split(), *options], cwd=tmp_path, check=True)

    issue("ca")
    issue("host", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    options = "--tls-cert", tmp_path / "host.pem", "--tls-ca", tmp_path / "ca.pem", "--tls-key"
    assert "is not the key of" in lineal.refused("scheduler", *options, tmp_path / "ca.key")
    lineal.start_scheduler(*options, tmp_path / "host.key")
    token = lineal.env["LINEAL_TOKEN"] = (lineal.home / "read.join").read_text()
    assert lineal.table("list") == []
    assert Client(token=token).studies().empty
    lineal.refused("list", "--scheduler", "localhost:" + re.search(r":(\d+)#", token)[1])


JOIN_ACROSS_NAMESPACES = """
set -e
ip link set lo up
unshare --net sh -c 'touch apart; exec sleep 300' & node=$!
trap 'kill $node $scheduler $worker' EXIT
until [ -e apart ]; do sleep 0.02; done
ip link add here type veth peer name there netns $node
ip address add 10.9.0.1/24 dev here && ip link set here up
nsenter -t $node -n sh -c 'ip address add 10.9.0.2/24 dev there && ip link set there up'
lineal scheduler --listen 10.9.0.1:7070 > scheduler.log & scheduler=$!
until grep -q listening scheduler.log; do kill -0 $scheduler; sleep 0.02; done
LINEAL_HOME=other nsenter -t $node -n lineal worker --token-file - < home/worker.join & worker=$!
lineal submit "$1" --wait
! lineal list --scheduler 10.9.0.1:7070
"""


def test_worker_joins_from_another_network_namespace(lineal):
    apart = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*apart, "ip", "link", "add", "type", "veth"]).returncode != 0:
        pytest.skip("this user cannot make network namespaces")
    command = [*apart, "sh", "-c", JOIN_ACROSS_NAMESPACES, "sh", job(lineal)]
    done = subprocess.run(
        command, cwd=lineal.folder, env=lineal.env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "takes a join token" in done.stderr
    assert "| lineal worker --token-file -" in (lineal.folder / "scheduler.log").read_text()
    assert [len(own) for own, _ in histories(lineal)] == [40] * 4
