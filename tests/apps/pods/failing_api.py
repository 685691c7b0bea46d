"""An API server that fails, on a loopback port that it prints.

The first two parts of a path choose how: /STATUS/all fails every request with that status, and
/STATUS/pods lets kubectl discover the API first.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REASONS = {429: "TooManyRequests", 500: "InternalError", 503: "ServiceUnavailable", 504: "Timeout"}
PODS = {"name": "pods", "singularName": "pod", "namespaced": True, "kind": "Pod", "verbs": ["get"]}
DISCOVERY = {
    "api": {"kind": "APIVersions", "versions": ["v1"]},
    "apis": {"kind": "APIGroupList", "groups": []},
    "api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": [PODS]},
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, code, scope, path = self.path.partition("?")[0].split("/", 3)
        code = int(code)
        body = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code}
        body |= {"reason": REASONS[code], "message": "try again later"}
        if scope == "pods" and path in DISCOVERY:
            code, body = 200, DISCOVERY[path]
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
