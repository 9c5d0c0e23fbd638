"""As much of W&B's server as its client needs to log and resume runs, on loopback."""

import gzip
import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HISTORY = "wandb-history.jsonl"


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.down = False
        self.refusals = 0
        self.names = {}
        # By run and line. A line that is sent again replaces itself, as it does at W&B.
        self.lines = defaultdict(dict)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def rows(self, run):
        return [json.loads(line) for _, line in sorted(self.lines[run].copy().items())]

    def histories(self):
        return {name: self.rows(run) for run, name in self.names.copy().items()}

    def stream(self, run, body):
        if chunk := body.get("files", {}).get(HISTORY):
            self.lines[run].update(enumerate(chunk["content"], chunk["offset"]))
        return {}

    def graphql(self, query, variables):
        run = variables.get("name")
        project = {"id": "1", "name": "project", "entity": {"id": "1", "name": "team"}}
        if "upsertBucket" in query:
            name = self.names.setdefault(run, variables.get("displayName"))
            bucket = {"id": run, "name": run, "displayName": name, "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if "RunResumeStatus" in query:
            return {"model": project | {"bucket": self.resume(run) if run in self.names else None}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": self.url} for name in variables["files"]]
            return {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}
        viewer = {"id": "1", "entity": "team", "username": "user"}
        return {"viewer": viewer, "serverInfo": {"features": []}}

    def resume(self, run):
        lines = [json.dumps(row) for row in self.rows(run)]
        counts = {"historyLineCount": len(lines), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps(lines[-1:]), "eventsTail": "[]"}
        texts = {"summaryMetrics": "{}", "config": "{}", "wandbConfig": '{"t": 1}'}
        return {"id": run, "name": run} | counts | tails | texts

    def handle_error(self, request, address):
        """A client that is stopped drops its connection."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.down:
            self.server.refusals += 1
            return self.answer(503, {})
        if self.command == "PUT":
            return self.answer(200, {})
        body = json.loads(gzip.decompress(data) if self.headers["Content-Encoding"] else data)
        if self.path != "/graphql":
            return self.answer(200, self.server.stream(self.path.split("/")[-2], body))
        self.answer(200, {"data": self.server.graphql(body["query"], body.get("variables") or {})})

    do_PUT = do_POST

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
