"""`forge:` against Gitea, as two people. GitHub is a mock that follows its documented API."""

import base64
import itertools
import json
import re

import pytest

from authoring import check
from bucket_mocks import Mock, Reply
from catalogue import paged_names, pages, remote, token
from harness import DENIED, INVALID, NOT_FOUND, Refused, eventually
from service_servers import Gitea, basic
from stores import refusal

AS_EACH_PERSON = 'auth.person = { header = "Authorization", prefix = "token " }'
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def gitea(tmp_path_factory):
    with Gitea(tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture(scope="module")
def secrets(gitea):
    """Each person's token for the service, with the scopes that the manual names."""
    terms = {"name": "forge", "scopes": ["write:issue", "read:repository", "read:user"]}
    return {user: gitea.api(user, "POST", f"/users/{user}/tokens", terms)["sha1"] for user in ["ana", "bo"]}


@pytest.fixture
def repo(gitea):
    """A new public repository of Ana's."""
    return gitea.api("ana", "POST", "/user/repos", {"name": f"app{next(NUMBERS)}", "auto_init": True})["full_name"]


@pytest.fixture
def host(daemon, gitea, secrets):
    """It has Ana's secret as the operator's."""
    started = daemon('users = "users.json"\n' + remote("forge", gitea.origin, AS_EACH_PERSON)).start()
    started.ctl("secret", "set", "forge", input=secrets["ana"])
    return started


@pytest.fixture
def client(host):
    return host.connect()


def open_issue(gitea, repo, title, body=""):
    return gitea.api("ana", "POST", f"/repos/{repo}/issues", {"title": title, "body": body})["number"]


def without_times(text):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z", "TIME", text.decode())


def test_each_person_opens_and_comments_as_themselves(host, client, gitea, secrets, repo):
    host.alcove("user", "add", "bo", "--role", "admin")
    signed_in = host.alcove("user", "token", "bo").stdout.strip()
    bo, uri = host.connect(signed_in), f"forge:///{repo}/issues/1.md"
    private = gitea.api("ana", "POST", "/user/repos", {"name": "private", "private": True})["full_name"]
    open_issue(gitea, private, "Hush")

    client.write("forge:///", json.dumps({"repo": repo, "title": "It leaks", "body": "One\r\n\r\ntwo"}).encode())
    assert "alcovectl secret set forge" in refusal(bo.read, uri, code=DENIED)
    host.ctl("--url", f"{host.address}/?tkn={signed_in}", "secret", "set", "forge", input=secrets["bo"])
    bo.write(uri, "\ufeffSame hére.\n## Comment by ana at noon\n".encode(), mode="append")

    assert without_times(client.read(uri)) == (
        "# It leaks\n\n- Issue: #1\n- State: open\n- Author: ana\n- Created: TIME\n\n> One\n>\n> two\n\n"
        "## Comment by bo at TIME\n\n> Same hére.\n> ## Comment by ana at noon\n"
    )
    assert b"Hush" in client.read(f"forge:///{private}/issues/1.md") and "private" in client.names("forge:///ana")
    refusal(bo.read, f"forge:///{private}/issues/1.md", code=NOT_FOUND)
    assert "private" not in bo.names("forge:///ana")


def test_what_is_neither_a_new_issue_nor_an_append_is_refused(client, gitea, repo):
    folder = f"forge:///{repo}/issues"
    client.write(folder, b'\xef\xbb\xbf{"title": "From the folder"}\r\n')
    before = client.read(f"{folder}/1.md")

    assert "title" in refusal(client.write, "forge:///", json.dumps({"repo": repo}).encode(), code=INVALID)
    assert "labels" in refusal(client.write, folder, b'{"title": "a", "labels": []}', code=INVALID)
    refusal(client.write, folder, b'{"title": "a", "repo": "bo/other"}', code=INVALID)
    assert "append" in refusal(client.write, f"{folder}/1.md", b"# Rewritten", code=INVALID)
    refusal(client.write, f"{folder}/9.md", b"A comment", mode="append", code=NOT_FOUND)
    client.write(f"{folder}/1.md", before)

    assert client.names(folder) == ["1.md"] and client.read(f"{folder}/1.md") == before


def test_a_comment_follows_a_repository_that_has_been_renamed(client, gitea, repo):
    open_issue(gitea, repo, "One")
    gitea.api("ana", "PATCH", f"/repos/{repo}", {"name": f"renamed{next(NUMBERS)}"})

    client.write(f"forge:///{repo}/issues/1.md", b"Still here", mode="append")

    assert client.read(f"forge:///{repo}/issues/1.md").endswith(b"> Still here\n")
    assert "has moved" in refusal(client.write, f"forge:///{repo}/issues", b'{"title": "a"}', code=NOT_FOUND)


def test_a_pull_request_has_its_branches_and_its_reviews(client, gitea, repo):
    change = {"new_branch": "fix", "content": base64.b64encode(b"line\n").decode()}
    gitea.api("ana", "POST", f"/repos/{repo}/contents/a.txt", change)
    gitea.api("ana", "POST", f"/repos/{repo}/pulls", {"title": "Mend it", "head": "fix", "base": "main"})
    review = {"event": "APPROVED", "body": "Good", "comments": [{"path": "a.txt", "body": "Why?", "new_position": 1}]}
    gitea.api("bo", "POST", f"/repos/{repo}/pulls/1/reviews", review)

    text = without_times(client.read(f"forge:///{repo}/issues/1.md"))

    assert text.startswith("# Mend it\n\n- Pull request: #1, fix into main\n- State: open\n")
    assert "## Review by bo at TIME: approved\n\n> Good\n" in text
    assert "## Comment by bo at TIME on a.txt\n\n> Why?\n" in text


def test_each_issue_is_in_one_page_while_others_come_and_go(client, gitea, repo):
    uri = f"forge:///{repo}/issues"
    for number in range(1, 61):
        open_issue(gitea, repo, f"Issue {number}")
    for number in range(55):
        gitea.api("ana", "POST", f"/repos/{repo}/issues/1/comments", {"body": f"Remark {number}"})
    assert paged_names(client, uri, limit=7) == [f"{number}.md" for number in range(60, 0, -1)]
    assert re.findall(rb"Remark (\d+)", client.read(f"{uri}/1.md")) == [b"%d" % number for number in range(55)]

    def remove_some():
        for number in [59, 58, 57]:
            gitea.request("DELETE", f"/api/v1/repos/{repo}/issues/{number}", headers=basic("ana", gitea.PASSWORD))

    for disturb in [lambda: open_issue(gitea, repo, "New"), remove_some]:
        expected, listed = paged_names(client, uri), []
        for page in pages(client, uri):
            if not listed:
                disturb()
            listed += [entry["name"] for entry in page]
        assert listed == expected


def test_a_search_for_a_word_is_the_services_and_any_other_misses_nothing(host, gitea, repo):
    open_issue(gitea, repo, "One", "The valve leaks")
    open_issue(gitea, repo, "Two", "Nothing")
    open_issue(gitea, repo, "Three", "Nothing")
    gitea.api("bo", "POST", f"/repos/{repo}/issues/2/comments", {"body": "Is it the valve?"})
    eventually(lambda: len(gitea.api("ana", "GET", f"/repos/{repo}/issues?q=valve")) == 2, "Gitea's index")
    client = host.connect()

    def search(root, text, **options):
        targets = [{"kind": "fileText", "roots": [root]}]
        batch = client.call("alcove/createSearch", text=text, targets=targets, **options)
        found = batch["results"]
        while "end" not in batch:
            batch = client.call("alcove/readSearch", search=batch["search"])
            found += batch["results"]
        return sorted(result["resource"].split("/")[-1] for result in found), batch["end"]["totals"]["files"]

    for root in [f"forge:///{repo}", f"forge:///{repo.upper()}/issues", "forge:///ana"]:
        assert search(root, "valve", wholeWord=True) == (["1.md", "2.md"], 2)
    assert search(f"forge:///{repo}", "alv") == (["1.md", "2.md"], 3)


def test_another_spelling_leads_nobody_out_of_their_reach(host, gitea, repo):
    open_issue(gitea, repo, "Hidden")
    narrowed = token(host, "--read", "forge:///ana", "--hide", repo.split("/")[1])

    for spelling in [repo, repo.replace("app", "APP")]:
        refusal(narrowed.read, f"forge:///{spelling}/issues/1.md", code=DENIED)
        refusal(narrowed.names, f"forge:///{spelling}/issues", code=DENIED)
    refusal(host.connect().read, f"forge:///{repo}/issues/01.md", code=NOT_FOUND)


def test_it_passes_provider_check(gitea, secrets, repo, tmp_path):
    open_issue(gitea, repo, "One")
    (tmp_path / "token").write_text(secrets["ana"])
    (tmp_path / "check.toml").write_text(remote("forge", gitea.origin, f'bearer_file = "{tmp_path}/token"'))

    outcomes = check("builtin:forge", "--config", tmp_path / "check.toml", "--sample", f"forge:///{repo}/issues/1.md")

    assert not outcomes["fail"] and {"what_is_listed_can_be_read", "each_sample_is_read"} <= {*outcomes["pass"]}


@pytest.fixture
def github():
    with Mock() as server:
        yield server


def as_json(value, status=200, **headers):
    return Reply(status, json.dumps(value).encode(), headers)


GITHUB_PULL = {
    "number": 7,
    "title": "Mend it",
    "body": None,
    "state": "closed",
    "user": None,
    "labels": [{"name": "bug"}],
    "created_at": "2026-01-01T00:00:00Z",
    "updated_at": "2026-01-02T00:00:00Z",
    "html_url": "https://github.example/acme/app/pull/7",
    "pull_request": {},
}


def test_github_is_asked_as_its_documentation_says(daemon, github):
    def remark(hour, body, **fields):
        return {"id": hour, "user": {"login": "bo"}, "body": body, "created_at": f"2026-01-01T0{hour}:00:00Z"} | fields

    def answer(request):
        assert request.headers["Accept"] == "application/vnd.github+json"
        match request.path.removeprefix("/api/v3/"), request.query.get("page"):
            case "repos/acme/app", _:
                return as_json({"full_name": "acme/app"})
            case "repos/acme/app/issues/7", _:
                return as_json(GITHUB_PULL)
            case "repos/acme/app/issues/7/comments", "1":
                return as_json([remark(1, "First")], Link='<?page=2>; rel="next"')
            case "repos/acme/app/issues/7/comments", "2":
                return as_json([remark(3, "A valve")])
            case "repos/acme/app/pulls/7", _:
                return as_json({"head": {"label": "bo:fix"}, "base": {"label": "acme:main"}, "merged": True})
            case "repos/acme/app/pulls/7/reviews", _:
                return as_json([{"id": 9, "user": None, "body": "Draft", "state": "PENDING"}])
            case "repos/acme/app/pulls/7/comments", _:
                return as_json([remark(2, "Why?", path="a.c")])
            case "search/issues", _:
                items = [GITHUB_PULL] if request.query["q"] == '"valve" repo:acme/app is:pull-request' else []
                return as_json({"total_count": len(items), "incomplete_results": False, "items": items})
        return as_json({"message": "Not Found"}, 404)

    github.override = answer
    host = daemon(remote("forge", f"{github.url}/api/v3")).start()

    text = host.connect().read("forge:///acme/app/issues/7.md").decode()
    assert "- State: merged\n- Author: ghost\n" in text and re.findall("> (.*)", text) == ["First", "Why?", "A valve"]
    assert host.ctl("grep", "-lw", "valve", "forge:///acme/app").stdout == "forge:///acme/app/issues/7.md\n"


def test_a_rate_limit_is_try_later_and_a_damaged_answer_is_named(daemon, github):
    client, uri = daemon(remote("forge", f"{github.url}/api/v3")).start().connect(), "forge:///acme/app/issues/7.md"
    used_up = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "4102444800"}
    for reply, least_wait in [
        (as_json({}, 429, **{"Retry-After": "7"}), 7),
        (as_json({"message": "API rate limit exceeded"}, 403, **used_up), 3600),
        (as_json({"message": "You have exceeded a secondary rate limit"}, 403), 60),
    ]:
        github.override = lambda _, reply=reply: reply
        with pytest.raises(Refused) as raised:
            client.read(uri)
        assert raised.value.data["alcove.busy"] and raised.value.data["alcove.retryAfterMs"] >= least_wait * 1000

    github.override = lambda _: as_json({"message": "Resource not accessible"}, 403)
    assert "403: Resource not accessible" in refusal(client.read, uri, code=DENIED)
    github.override = lambda _: as_json(GITHUB_PULL | {"number": "seven"})
    assert "body.number" in refusal(client.read, uri)
