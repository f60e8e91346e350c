"""Gitea and rclone's WebDAV, on loopback and with nothing that calls home."""

import base64
import json
import re
import ssl
from http.client import HTTPSConnection
from http.cookiejar import CookieJar
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, HTTPRedirectHandler, ProxyHandler, build_opener

from bucket_servers import ServerProcess, make_certificate
from harness import TIMEOUT, environment, run

# An access token ends after this many seconds, so that a test sees several.
OAUTH_LIFETIME = 3

GITEA_CONFIG = """
RUN_MODE = prod
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
INVALIDATE_REFRESH_TOKENS = true
ACCESS_TOKEN_EXPIRATION_TIME = {lifetime}
[cron]
ENABLED = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
"""


def basic(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


class StopAtRedirect(HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


class Gitea(ServerProcess):
    """Has the accounts `ana` and `bo`."""

    PASSWORD = "dummy-gitea-password"

    def __init__(self, folder):
        super().__init__(folder)
        self.origin = f"http://127.0.0.1:{self.port}"
        (folder / "app.ini").write_text(GITEA_CONFIG.format(port=self.port, lifetime=OAUTH_LIFETIME))
        self.program = ["gitea", "--work-path", str(folder), "--config", str(folder / "app.ini")]

        run(*self.program, "migrate", env=environment(HOME=folder))
        for user in ["ana", "bo"]:
            account = ["--username", user, "--password", self.PASSWORD, "--email", f"{user}@example.com"]
            create = ["admin", "user", "create", *account, "--must-change-password=false"]
            run(*self.program, *create, env=environment(HOME=folder))

    def command(self):
        return [*self.program, "web"]

    def is_ready(self):
        return self.request("GET", "/api/healthz")[0] == 200

    def api(self, user, method, path, body=None):
        headers = basic(user, self.PASSWORD) | {"Content-Type": "application/json"}
        status, answer = self.request(method, f"/api/v1{path}", json.dumps(body).encode(), headers)
        assert status < 300, answer
        return json.loads(answer)

    def access_token(self, user, name):
        return self.api(user, "POST", f"/users/{user}/tokens", {"name": name, "scopes": ["all"]})["sha1"]

    def authorize_application(self, user):
        """Goes through the consent pages as `user`. Returns the client's id, its secret and a refresh token."""
        back = f"{self.origin}/back"
        terms = {"name": "alcove", "redirect_uris": [back], "confidential_client": True}
        application = self.api(user, "POST", "/user/applications/oauth2", terms)
        client = {"client_id": application["client_id"], "redirect_uri": back}
        browser = build_opener(ProxyHandler({}), HTTPCookieProcessor(CookieJar()), StopAtRedirect())

        def submit(page, action, fields):
            """Fills in the form of `page`, and returns where its answer redirects to."""
            html = browser.open(self.origin + page, timeout=TIMEOUT).read().decode()
            hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', html))
            try:
                browser.open(self.origin + action, urlencode(hidden | fields).encode(), TIMEOUT)
            except HTTPError as redirect:
                return redirect.headers["Location"]
            raise AssertionError(f"{action} did not redirect")

        submit("/user/login", "/user/login", {"user_name": user, "password": self.PASSWORD})
        consent = "/login/oauth/authorize?" + urlencode(client | {"response_type": "code", "state": "s"})
        code = parse_qs(urlsplit(submit(consent, "/login/oauth/grant", {"granted": "true"})).query)["code"][0]

        form = client | {
            "client_secret": application["client_secret"],
            "grant_type": "authorization_code",
            "code": code,
        }
        tokens = json.load(browser.open(f"{self.origin}/login/oauth/access_token", urlencode(form).encode(), TIMEOUT))
        return application["client_id"], application["client_secret"], tokens["refresh_token"]


class RcloneDav(ServerProcess):
    """Serves `folder/files` over TLS, with a certificate of its own.

    It does not see a change on the disk to a folder that it has listed. With no cache, it fails a request now and then.
    """

    USER = "ci"
    PASSWORD = "dummy-webdav-password"

    def __init__(self, folder):
        super().__init__(folder)
        self.origin = f"https://127.0.0.1:{self.port}"
        self.certificate = make_certificate(folder)
        self.files = folder / "files"
        self.files.mkdir()

    def command(self):
        return (
            f"rclone serve webdav files --addr 127.0.0.1:{self.port} --user {self.USER} --pass {self.PASSWORD} "
            "--cert cert.pem --key key.pem --config /dev/null"
        ).split()

    def connection(self):
        trust = ssl.create_default_context(cafile=self.certificate)
        return HTTPSConnection("127.0.0.1", self.port, timeout=TIMEOUT, context=trust)

    def is_ready(self):
        return self.request("OPTIONS", "/", headers=basic(self.USER, self.PASSWORD))[0] == 200
