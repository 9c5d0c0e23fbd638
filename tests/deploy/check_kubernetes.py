"""The manifests, on a real API server with its controllers. There is no kubelet, so the pods'
commands run here as plain processes, where a real Prometheus scrapes them."""

import base64
import json
import os
import re
import shutil
import ssl
import subprocess
from urllib.parse import quote
from urllib.request import urlopen

import pytest

from tests.deploy.support import DEPLOY, assert_as_if_undisturbed, run, start
from tests.end_to_end import trials
from tests.support.lineal_cli import Lineal, wait_for


def kubectl(*arguments, **options):
    return run("kubectl", "--namespace=lineal", "--warnings-as-errors", *arguments, **options)


def pods(component):
    selector = f"--selector=app.kubernetes.io/component={component}"
    return json.loads(kubectl("get", "pods", selector, "--output=json"))["items"]


@pytest.fixture(scope="module", autouse=True)
def cluster(tmp_path_factory):
    host = Lineal(tmp_path_factory.mktemp("cluster"))
    secret = os.urandom(16).hex()
    (host.folder / "tokens.csv").write_text(f"{secret},admin,admin,system:masters\n")
    run("openssl", "genrsa", "-out", host.folder / "accounts.key")
    start(host, "etcd", "--data-dir=etcd")
    server = """kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1
        --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --cert-dir=.
        --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=test
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
        --service-cluster-ip-range=10.0.0.0/24"""
    start(host, *server.split())
    address = {"server": "https://127.0.0.1:6443", "certificate-authority": "apiserver.crt"}
    settings = {
        "clusters": [{"name": "test", "cluster": address}],
        "users": [{"name": "test", "user": {"token": secret}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (host.folder / "config").write_text(json.dumps(settings))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(host.folder / "config"))
        patch.setenv("KUBECACHEDIR", str(host.folder / "cache"))
        wait_for(lambda: subprocess.getoutput("kubectl get --raw /readyz") == "ok", "the server")
        controllers = """kube-controller-manager --kubeconfig=config --leader-elect=false
            --secure-port=0 --controllers=serviceaccount,deployment,replicaset,statefulset"""
        start(host, *controllers.split())
        kubectl("apply", "--validate=strict", "--kustomize", DEPLOY / "kubernetes/base")
        wait_for(lambda: pods("scheduler") and len(pods("worker")) == 2, "the pods")
        yield
    host.close()


def test_the_pods_are_admitted_where_a_usual_one_is_not():
    claim = json.loads(kubectl("get", "pvc", "data-lineal-scheduler-0", "--output=json"))
    assert claim["spec"]["accessModes"] == ["ReadWriteOnce"]
    for pod in pods("worker"):
        assert pod["spec"]["containers"][0]["resources"]["requests"]["nvidia.com/gpu"] == "1"
    with pytest.raises(AssertionError, match='violates PodSecurity "restricted'):
        kubectl("run", "usual", "--image=lineal:cpu")


def test_the_cpu_overlay_asks_for_no_gpu():
    overlay = "--kustomize", DEPLOY / "kubernetes/cpu"
    applied = json.loads(kubectl("apply", "--dry-run=server", "--output=json", *overlay))
    [workers] = [item["spec"] for item in applied["items"] if item["kind"] == "Deployment"]
    assert workers["template"]["spec"]["containers"][0]["image"] == "lineal:cpu"
    assert "nvidia" not in json.dumps(workers)


def start_pod(lineal, pod):
    """Runs the pod's command, with its volumes under a folder of its own."""
    root = lineal.folder / pod["metadata"]["name"]
    [container] = pod["spec"]["containers"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in container["volumeMounts"]:
        folder = root / mount["mountPath"][1:]
        folder.mkdir(parents=True)
        if secret := volumes[mount["name"]].get("secret"):
            stored = json.loads(kubectl("get", "secret", secret["secretName"], "--output=json"))
            for name, data in stored["data"].items():
                (folder / name).write_bytes(base64.b64decode(data))
    arguments = [argument.replace("=/", f"={root}/") for argument in container["args"]]
    env = {variable["name"]: f"{root}{variable['value']}" for variable in container["env"]}
    return lineal.start(*arguments, env=env)


def get(url):
    """As a kubelet does, it checks no certificate. Empty while nothing answers."""
    try:
        with urlopen(url, context=ssl._create_unverified_context()) as response:
            return response.read()
    except OSError:
        return b""


def test_the_pods_commands_train_a_study_that_prometheus_sees(lineal):
    [scheduler] = pods("scheduler")
    start_pod(lineal, scheduler)
    [container] = scheduler["spec"]["containers"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    for name in "startupProbe", "livenessProbe":
        probe = container[name]["httpGet"]
        url = f"{probe['scheme']}://127.0.0.2:{ports[probe['port']]}{probe['path']}"
        assert wait_for(lambda url=url: get(url)) == b"ok\n"

    data = lineal.folder / "lineal-scheduler-0/data/lineal"
    secret = "secret", "generic", "lineal-worker", "--from-file=worker.join=/dev/stdin"
    kubectl("create", *secret, input=(data / "worker.join").read_text())
    for pod in pods("worker"):
        start_pod(lineal, pod)
    lineal.env["LINEAL_TOKEN_FILE"] = str(data / "submit.join")
    lineal("submit", trials.job(lineal))
    assert_as_if_undisturbed(lineal)

    folder = shutil.copytree(DEPLOY / "prometheus", lineal.folder / "prometheus")
    shutil.copy(data / "read-token", folder)
    run("openssl", "x509", "-in", data / "identity.pem", "-out", folder / "lineal.crt")
    with (folder / "prometheus.yml").open("a") as file:
        file.write("global: {scrape_interval: 1s, evaluation_interval: 1s}\n")
    start(lineal, "prometheus", f"--config.file={folder}/prometheus.yml")

    def ask(path):
        return json.loads(get(f"http://127.0.0.1:9090/api/v1/{path}") or "{}").get("data", {})

    def value(query):
        return wait_for(lambda: ask(f"query?query={quote(query)}").get("result"))[0]["value"][1]

    assert value("lineal_workers") == "2"
    assert value('lineal_study_committed_segments_total{study="study"}') == "16"

    def rules():
        return ask("rules")["groups"][0]["rules"]

    wait_for(lambda: all(rule["health"] == "ok" for rule in rules()), "the alerts")
    served = {name for name in ask("label/__name__/values") if name.startswith("lineal_")}
    assert set(re.findall(r"lineal_\w+", (folder / "alerts.yml").read_text())) <= served
    assert set(re.findall(r"lineal_\w+", (DEPLOY.parent / "docs/deploy.md").read_text())) == served
