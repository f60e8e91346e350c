"""Runs the recipe of `docs/mount.md` as it stands: a command in a sandbox, whose home is a Home on MinIO."""

import json
import os
import re

from harness import ALCOVE, REPOSITORY, run
from mounts import needs_fuse
from stores import HOME

pytestmark = needs_fuse

SHOWN_BUCKET = "http://127.0.0.1:9000/homes"

# It prints all that the command can learn of the processes, the mounts and the network around it.
LOOK_AROUND = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/self/mountinfo /proc/net/dev; ls -a / /tmp ~/.."


def test_a_sandbox_has_a_home_in_a_bucket_and_no_secret(daemon, minio, s3, tmp_path):
    recipe = (REPOSITORY / "docs/mount.md").read_text().split("## Give a sandbox a Home")[1].split("\n## ")[0]
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```$", recipe, re.MULTILINE | re.DOTALL))
    host = daemon(blocks["toml"].replace(SHOWN_BUCKET, s3.table["url"]))
    (host.folder / "keys.json").write_text(json.dumps(s3.credential()))
    (tmp_path / "in-home").write_text(blocks["bash"])
    (tmp_path / "in-home").chmod(0o755)
    (tmp_path / "temporary").mkdir()
    env = host.start().env | {"PATH": f"{ALCOVE.parent}:{os.environ['PATH']}"}
    env |= {"XDG_STATE_HOME": str(tmp_path / "state"), "TMPDIR": str(tmp_path / "temporary")}

    assert re.search(r"\d\d:\d\d:\d\d", run("bash", "-ec", blocks["sh"], cwd=tmp_path, env=env).stdout)
    assert "agents/ada/notes/.git/HEAD" in minio.objects(s3.name, HOME)

    seen = run("./in-home", "home:///agents/ada", "sh", "-c", LOOK_AROUND, cwd=tmp_path, env=env).stdout
    assert "fuse" in seen
    assert re.findall(r"^ *(\w+): +\d+ +\d+ ", seen, re.MULTILINE)[0] == "lo" and "eth" not in seen
    for secret in ["alcove_", "ALCOVE", host.token, minio.KEY]:
        assert secret not in seen

    tokens = host.connect().call("alcove/listTokens")["tokens"]
    assert [token["expiresMs"] - token["createdMs"] for token in tokens] == [3_600_000] * 2
    assert os.listdir(tmp_path / "temporary") == []
