"""Times each feature through each interface, on a small study and on two that are 100 times it.

`wide` has 100 times the trials, and `long` 100 times the steps and segments.
"""

import functools
import subprocess
import time
from contextlib import closing
from dataclasses import dataclass, field

from tests.benchmarks.report import Benchmark, Run, goal
from tests.benchmarks.runs import pbt_job
from tests.dashboard.browser import VIEWPORT, chromium, wait_until_drawn
from tests.dashboard.toy import Site
from tests.support.lineal_cli import Lineal

SIZES = {"small": (8, 1000), "wide": (800, 1000), "long": (8, 100_000)}
GROWTH = 100
SPACE = {"learning_rate": {"loguniform": [1e-5, 1e-2]}, "weight_decay": {"uniform": [0, 0.1]}}
STUDY = "bench"
# Whatever does not write out a whole study should be done by then.
PROMPT_SECONDS = 1
WHOLE_STUDY = ("cli run", "cli replay", "cli export", "cli backup", "cli delete")

QUERIES = [
    "list",
    "status bench",
    "trials bench",
    "history bench 0",
    "history bench best --lineage --format csv",
    "history bench 0 --format json",
    "history bench 0 --metric loss --max-points 1000",
    "history bench 0 --from 500 --to 600",
    "history bench 0 --metric grad_hist/* --max-points 100",
    "schedule bench",
    "schedule bench --pytorch found.py",
    "decisions bench",
    "decisions bench 0",
    "logs bench",
    "logs bench 0",
    "best bench --output best",
    "watch bench",
    "export bench --csv bench.csv",
    "export bench --tensorboard runs",
    "backup copy",
]
STEERING = [
    "extend bench --steps 200000",
    "pause bench",
    "resume bench",
    "cancel bench",
    "delete bench",
]
VIEWS = ["curves", "curves?lineage=1", "tree", "trials", "layers"]


@dataclass
class Timings(Run):
    features: dict = field(default_factory=dict)


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def through_cli(lineal, commands):
    options = {"env": lineal.env, "cwd": lineal.folder, "stdout": subprocess.DEVNULL, "check": True}
    for command in commands:
        yield f"cli {command}", lambda c=command: subprocess.run(["lineal", *c.split()], **options)


def through_grpc(lineal):
    import grpc

    from lineal.v1 import study_service_pb2 as api
    from lineal.v1.study_service_pb2_grpc import StudyServiceStub

    metadata = [("authorization", f"Bearer {(lineal.home / 'token').read_text().strip()}")]
    address = (lineal.home / "address").read_text().strip()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        grpc.channel_ready_future(channel).result()

        def call(method, fields):
            request = getattr(api, f"{method}Request")(**fields)
            reply = getattr(StudyServiceStub(channel), method)(request, metadata=metadata)
            return list(reply) if isinstance(reply, grpc.Call) else reply

        yield "grpc ListStudies", functools.partial(call, "ListStudies", {})
        methods = "GetStudy ListTrials ReadHistory ReadDecisions ReadLogs DownloadBest WatchStudy"
        for method in methods.split():
            yield f"grpc {method}", functools.partial(call, method, {"study": STUDY})


def through_python(lineal):
    from lineal import Client

    client = Client(lineal.home)
    yield "python studies", client.studies
    for name in "status", "trials", "history", "schedule", "segments", "decisions", "logs", "best":
        yield f"python {name}", functools.partial(getattr(client, name), STUDY)
    yield "python history, thinned", lambda: client.history(STUDY, 0, max_points=1000)
    yield "python history, histograms", lambda: client.history(STUDY, 0, metrics="grad_hist/*")


def through_dashboard(lineal):
    """Each view in a new page, from its address until it is drawn."""
    site = Site.serve(lineal)
    with chromium() as browser:
        context = browser.new_context(viewport=VIEWPORT)
        context.new_page().goto(site.link)
        context.pages[0].close()

        def draw(page, path):
            page.goto(f"{site.root}/#/{path}")
            wait_until_drawn(page)
            assert not page.get_by_text("This cannot be shown").count()

        paths = {"studies": "", "compare": f"compare?studies={STUDY}"}
        for name, path in (paths | {view: f"study/{STUDY}/{view}" for view in VIEWS}).items():
            with context.new_page() as page:
                yield f"dashboard {name}", functools.partial(draw, page, path)


def features(lineal):
    """Pairs of a name and an action, on a finished study. The first have no scheduler running."""
    yield from through_cli(lineal, QUERIES)
    yield from through_python(lineal)
    yield from through_dashboard(lineal)
    yield "cli scheduler", lambda: lineal.start_scheduler("--no-dashboard")
    yield from through_grpc(lineal)
    yield from through_cli(lineal, ["replay bench --no-dashboard", *STEERING])


def measure(scratch, population, steps):
    seconds = scratch.lineal(pbt_job("python busy_lineal.py", population, steps, 100, SPACE))
    with closing(Lineal(scratch.path)) as lineal:
        times = {name: timed(action) for name, action in features(lineal)}
    return Timings(seconds, features={"cli run": seconds} | times)


def judge(runs):
    best = {
        name: [min(run.features[name] for run in runs[size]) for size in SIZES]
        for name in runs["small"][0].features
    }
    lines = [f"{'milliseconds':58}" + "".join(f"{size:>9}" for size in SIZES)]
    for name, times in best.items():
        lines.append(f"{name:58}" + "".join(f"{1000 * seconds:9.1f}" for seconds in times))
    slowest, slow = max((max(t), n) for n, t in best.items() if not n.startswith(WHOLE_STUDY))
    growth, steep = max((max(times) / times[0], name) for name, times in best.items())
    return [
        *lines,
        goal(slowest <= PROMPT_SECONDS, f"{slow}: {slowest:.2f} s, goal {PROMPT_SECONDS} s"),
        goal(growth <= GROWTH, f"{steep}: grows {growth:.0f}x, goal at most {GROWTH}x"),
    ]


def interfaces():
    sides = {
        size: functools.partial(measure, population=population, steps=steps)
        for size, (population, steps) in SIZES.items()
    }
    return Benchmark(sides, judge)
