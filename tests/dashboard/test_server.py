"""Who may read the dashboard, and what it answers."""

import itertools
import json
import math
import signal
import ssl
import statistics
import subprocess

import pytest

from tests.dashboard.toy import Site, held_toy, toy_job
from tests.support.lineal_cli import wait_for

ANSWERS = ["studies", "study", "segments", "segment", "metrics", "curves", "histograms", "workers"]


def curves(site, trials, metric="loss", study="toy", **query):
    usual = {"from": 1, "to": 1000, "stretches": 1000}
    return site.ask("curves", study=study, trials=trials, metric=metric, **usual | query)


@pytest.mark.parametrize("name", ANSWERS)
def test_data_needs_the_token(site, name):
    for header in None, "Bearer ", f"Bearer {site.token[:-1]}", f"Bearer {site.token}0":
        response = site.request(f"/api/{name}?study=toy&token={site.token}", Authorization=header)
        assert response.status == 401
        assert b"toy" not in response.body


def test_the_link_has_a_token_that_cannot_steer_the_scheduler(lineal):
    site = Site(lineal.start_scheduler("--dashboard", "127.0.0.1:0"))
    token = (lineal.home / "token").read_text()
    assert site.request("/api/studies").status == 200
    assert site.request("/api/studies", Authorization=f"Bearer {token}").status == 200
    assert site.token == (lineal.home / "dashboard-token").read_text() != token
    assert (lineal.home / "dashboard-token").stat().st_mode & 0o777 == 0o600
    lineal.env["LINEAL_TOKEN"] = site.token
    assert "token" in lineal.refused("submit", toy_job(lineal))


def test_the_jobs_environment_is_not_shown(site):
    for path in "/api/studies", "/api/study?study=toy":
        assert b"val_loss" in site.request(path).body
        assert b"hunter2" not in site.request(path).body


def test_other_hosts_origins_and_methods_are_refused(site):
    for path in "/", "/api/studies":
        assert site.request(path, Host="localhost:9", Origin="http://localhost:9").status == 200
        assert site.request(path, Host="[::1]:9").status == 200
        for host in "site.example", "localhost.example", "127.0.0.1.example:80":
            assert site.request(path, Host=host).status == 403
        for origin in "http://site.example", "null", "http://127.0.0.1:9":
            assert site.request(path, Origin=origin).status == 403
        assert site.request(path, "DELETE").status == 405
    assert "default-src 'none'" in site.request("/").headers["Content-Security-Policy"]


def test_bad_requests_name_their_fault(site):
    chart = "/api/curves?study=toy&metric=loss&stretches=9"
    for path, status, words in [
        ("/api/study?study=tpy", 404, 'Did you mean "toy"'),
        ("/api/study?study=%ff", 404, "no study"),
        ("/api/segment?study=wide&id=1", 404, "no segment 1"),
        (f"{chart}&trials=8&from=1&to=9", 404, "no trial 8"),
        (f"{chart}&trials=x&from=1&to=9", 400, "A trial is a number"),
        (f"{chart}&trials=0&from=9&to=1", 400, "not a range"),
        (f"{chart}&trials=0&from=1&to={2**63 - 1}", 400, "`to` must be"),
        ("/../token", 404, "no such page"),
    ]:
        response = site.request(path)
        assert response.status == status
        assert words in json.loads(response.body)["error"]


def test_an_address_off_loopback_needs_tls(lineal):
    assert "needs TLS" in lineal.refused("dashboard", "--listen", "0.0.0.0:0")
    assert "needs TLS" in lineal.refused("scheduler", "--dashboard", "[::]:0")
    assert "needs TLS" in lineal.refused("run", toy_job(lineal), "--dashboard", "0.0.0.0:0")
    assert lineal.table("list") == []
    assert "HOST:PORT" in lineal.refused("dashboard", "--listen", "7171")
    assert "--key" in lineal.refused("dashboard", "--cert", "cert.pem")
    assert "Cannot use" in lineal.refused("dashboard", "--cert", "none.pem", "--key", "none.pem")


def test_tls_answers_to_the_names_in_the_certificate(lineal):
    cert, key = lineal.folder / "cert.pem", lineal.folder / "key.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -out cert.pem -keyout key.pem"
    make += " -addext subjectAltName=DNS:lineal.example,IP:127.0.0.1"
    subprocess.run(make.split(), cwd=lineal.folder, check=True, capture_output=True)
    site = Site.serve(lineal, "--cert", cert, "--key", key)
    tls = ssl.create_default_context(cafile=cert)
    assert site.link.startswith("https://")
    own = {"Host": "lineal.example", "Origin": "https://lineal.example"}
    assert site.request("/api/studies", tls=tls, **own).status == 200
    assert site.request("/api/studies", tls=tls, Host="other.example").status == 403
    assert site.request("/api/studies", tls=tls, Authorization=None).status == 401
    with pytest.raises(ConnectionError):
        site.request("/api/studies")


def test_a_port_is_never_shared(lineal):
    first, second = (Site(lineal.start("dashboard")) for _ in range(2))
    assert first.port != second.port
    assert "in use" in lineal.refused("dashboard", "--listen", f"127.0.0.1:{first.port}")
    second.process.send_signal(signal.SIGINT)
    assert second.process.wait() == 0


def test_an_unknown_study_is_refused_at_the_start(toy):
    assert 'Did you mean "toy"' in toy.refused("dashboard", "tpy")


@pytest.mark.parametrize("lineage", [False, True])
def test_curves_are_the_history(toy, site, lineage):
    for curve in curves(site, "0,3,5,7", lineage=int(lineage)):
        rows = toy.table("history", "toy", curve["trial"], *["--lineage"] * lineage)
        assert curve["steps"] == list(range(1, 1001))
        expected = [None if row["loss"] == "NaN" else row["loss"] for row in rows]
        assert curve["mean"] == pytest.approx(expected, rel=1e-5)


def test_thinned_curves_keep_spikes_nan_and_the_mean(toy, site):
    spiky, odd = curves(site, "1,2", stretches=10)
    losses = [row["loss"] for row in toy.table("history", "toy", 1, "--to", 100)]
    assert len(spiky["steps"]) == 10
    assert spiky["high"][0] == 1000
    assert spiky["low"][0] == pytest.approx(min(losses), rel=1e-5)
    assert spiky["mean"][0] == pytest.approx(statistics.mean(losses), rel=1e-5)
    assert odd["flags"] == "N........."
    assert math.isfinite(odd["mean"][0])
    assert curves(site, 0, "grad_norm/block.10", stretches=10)[0]["flags"] == "..+..+..+."


def test_no_stretch_mixes_the_two_sides_of_an_exploit(toy, site):
    [whole] = curves(site, 0, stretches=1, lineage=1)
    assert len(whole["steps"]) == 1
    for curve in curves(site, "0,1,2,3", stretches=1):
        decisions = toy.table("decisions", "toy", curve["trial"])
        cuts = [0, *(row["step"] for row in decisions if row["action"] == "copy"), 1000]
        assert curve["steps"] == [(a + 1 + b) // 2 for a, b in itertools.pairwise(cuts)]


def test_thinned_histograms_keep_the_widest(toy):
    metric = "grad_hist/block.10"
    rows = toy.table("history", "toy", 0, "--metric", metric, "--max-points", 12)
    assert [row["step"] for row in rows][1:] == [300, 600, 900]


def test_a_chart_stays_under_a_megabyte(site):
    trials = ",".join(["0,1,2,3,4,5,6,7"] * 32)
    query = f"study=toy&metric=loss&from=1&to=1000&stretches=2000&trials={trials}"
    body = site.request(f"/api/curves?{query}").body
    assert len(json.loads(body)) == 256
    assert len(body) < 1_000_000


def test_each_segment_has_its_own_log(site):
    for id, trial, _, _, start, *_ in site.ask("segments", study="toy"):
        log = site.ask("segment", study="toy", id=id)["log"]
        assert log.endswith(f" {trial} from {start + 1}\n")
        assert log.count("\n") == 1


def test_workers_are_listed_and_a_dead_attempt_is_not_shown(lineal):
    run = held_toy(lineal, step=50)
    [row] = lineal.table("workers")
    assert (row["study"], row["trial"], row["step"], row["end_step"]) == ("toy", 0, 50, 100)
    apart = Site.serve(lineal)
    for site in run.site, apart:
        [worker] = site.ask("workers")["workers"]
        assert worker["slots"][0]["tasks"][0]["step"] == 50
        assert wait_for(lambda site=site: curves(site, 0))[0]["steps"][-1] == 50

    run.kill()
    run.wait()
    assert apart.ask("workers") == {"live": False, "workers": []}
    assert curves(apart, 0) == []
    assert {(t["state"], t["step"]) for t in apart.ask("study", study="toy")["trials"]} == {
        ("pending", 0)
    }
