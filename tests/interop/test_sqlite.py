"""`sqlite:` against the `sqlite3` program, and beside it while it writes."""

import json
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import pytest

from authoring import check
from catalogue import SQLITE, mounted, paged_names, pages, sqlite3, token
from harness import DENIED, INVALID, NOT_FOUND, TIMEOUT, Refused
from stores import refusal

SHOP = """
CREATE TABLE items(id INTEGER PRIMARY KEY, name TEXT, price REAL, note);
INSERT INTO items VALUES (1, 'téa "green"', 2.5, NULL), (-7, 'line' || char(10) || 'two', 1e300, 9007199254740993);
CREATE TABLE stock(shop TEXT COLLATE NOCASE, item, count, PRIMARY KEY(shop, item)) WITHOUT ROWID;
INSERT INTO stock VALUES ('a/b', 1, 5), ('a/b', '1', 6), ('North', x'00ff', 7), ('..', 1.5, 8);
CREATE TABLE "odd/""name"(rowid TEXT, picture);
INSERT INTO "odd/""name" VALUES ('mine', x'89504e47');
CREATE INDEX by_name ON items(name);
CREATE VIEW cheap AS SELECT name FROM items WHERE price < 3;
"""

# Each transaction moves money between two accounts that lie far apart, so the sum shows a torn state.
BANK = """
CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance, padding);
INSERT INTO accounts SELECT value, 100, zeroblob(500) FROM generate_series(1, 200);
CREATE TABLE clock(tick);
INSERT INTO clock VALUES (0);
"""
AUDIT = "SELECT sum(balance) AS total, (SELECT tick FROM clock) AS tick FROM accounts"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "databases").mkdir()
    return tmp_path / "databases"


@pytest.fixture
def shop(folder):
    sqlite3(folder / "shop.db", SHOP)
    return folder / "shop.db"


@pytest.fixture
def host(daemon, folder):
    return daemon(mounted(SQLITE, "/databases", folder)).start()


@pytest.fixture
def client(host):
    return host.connect()


@pytest.fixture
def hasty(daemon, folder):
    """A client of a provider that has little time."""
    return daemon(mounted(SQLITE, "/databases", folder, 'limits.timeout = "4s"')).start().connect()


def query(client, name, sql):
    return json.loads(client.read(f"sqlite:///{name}?sql={quote(sql)}"))


@contextmanager
def writer(database):
    """Keeps `sqlite3` open, and yields a function that has it run some statements to their end."""
    command = ["sqlite3", "-init", "/dev/null", "-bail", database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as process:

        def execute(sql):
            process.stdin.write(f"{sql}\n.print done\n")
            while (line := process.stdout.readline()) != "done\n":
                assert line, "sqlite3 has ended"

        try:
            yield execute
        finally:
            process.kill()


def is_busy(refused):
    return "is busy" in refused.message and refused.data["alcove.busy"]


def test_rows_and_the_schema_are_as_sqlite3_gives_them(client, shop, folder):
    (folder / "notes.txt").write_text("hidden")
    assert client.names("sqlite:///") == ["shop.db"]
    assert client.names("sqlite:///shop.db") == ["items", 'odd%2F"name', "stock", "schema.sql"]
    assert client.read("sqlite:///shop.db/schema.sql").decode() == sqlite3(shop, "SELECT sql || ';' FROM sqlite_schema")

    names = paged_names(client, "sqlite:///shop.db/items", limit=1)
    rows = [json.loads(client.read(f"sqlite:///shop.db/items/{name}")) for name in names]
    assert names == ["-7.json", "1.json"] and rows == json.loads(sqlite3(shop, "SELECT * FROM items", "-json"))
    odd = json.loads(client.read(f"sqlite:///shop.db/{quote('odd%2F')}%22name/1.json"))
    assert odd == {"rowid": "mine", "picture": {"base64": "iVBORw=="}}


def test_a_row_without_a_rowid_has_one_name_from_its_key(client, shop):
    names = paged_names(client, "sqlite:///shop.db/stock", limit=1)
    assert names == ["..,1.5.json", "a%2Fb,1.json", "a%2Fb,'1'.json", "North,x'00ff'.json"]
    counts = [json.loads(client.read(f"sqlite:///shop.db/stock/{quote(name)}"))["count"] for name in names]
    assert counts == [8, 5, 6, 7]

    for alias in ["stock/north,x'00ff'.json", "items/01.json", "items/1.0.json", "ITEMS/1.json", "items/2.json"]:
        refusal(client.read, f"sqlite:///shop.db/{alias}", code=NOT_FOUND)


def test_pages_go_past_any_key_in_the_order_of_the_index(client, folder):
    keys = "(1, 'b'), (1, 'a'), (1, CAST(x'61fc' AS TEXT)), (1, 'a' || hex(zeroblob(5000))), (2, 'z'), (2, 'y')"
    sqlite3(
        folder / "a.db", f"CREATE TABLE t(a, b, PRIMARY KEY(a, b DESC)) WITHOUT ROWID; INSERT INTO t VALUES {keys};"
    )

    names = paged_names(client, "sqlite:///a.db/t", limit=1)

    assert names == ["1,b.json", "1,a%FC.json", "1,a.json", "2,z.json", "2,y.json"]
    assert json.loads(client.read("sqlite:///a.db/t/1,a%25FC.json")) == {"a": 1, "b": {"base64": "Yfw="}}


def test_a_million_rows_are_paged_through(client, folder):
    sqlite3(folder / "big.db", "CREATE TABLE t AS SELECT value, 'row ' || value FROM generate_series(1, 1000000);")

    count = 0
    for page in pages(client, "sqlite:///big.db/t", limit=4096):
        assert [entry["name"] for entry in page] == [f"{count + 1 + index}.json" for index in range(len(page))]
        count += len(page)

    assert count == 1_000_000
    assert "list it in pages" in refusal(client.names, "sqlite:///big.db/t", code=INVALID)
    sql = "SELECT value FROM t ORDER BY value % 1000, value DESC LIMIT 3"
    assert query(client, "big.db", sql) == json.loads(sqlite3(folder / "big.db", sql, "-json"))


def test_a_query_only_reads(client, shop):
    sqlite3(shop, "CREATE VIRTUAL TABLE words USING fts5(text); INSERT INTO words VALUES ('hello world');")
    before = shop.read_bytes()
    assert query(client, "shop.db", "SELECT * FROM cheap") == [{"name": 'téa "green"'}]
    assert query(client, "shop.db", "SELECT * FROM words('hello')") == [{"text": "hello world"}]
    assert query(client, "shop.db", "SELECT 1 WHERE 0") == []
    assert query(client, "shop.db", "SELECT random()") != query(client, "shop.db", "SELECT random()")

    for sql in [
        "DELETE FROM items RETURNING id",
        "CREATE TEMP TABLE t(a)",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'copy.db'",
        "PRAGMA hard_heap_limit = 1",
        "SELECT 1; DELETE FROM items",
        "SELECT load_extension('a')",
        "",
    ]:
        refusal(query, client, "shop.db", sql, code=INVALID)
    assert "no such column: nme" in refusal(query, client, "shop.db", "SELECT nme FROM items", code=INVALID)
    assert "%26" in refusal(client.read, "sqlite:///shop.db?sql=SELECT%201&2", code=INVALID)
    assert shop.read_bytes() == before and len(list(shop.parent.iterdir())) == 1


def test_a_query_ends_at_each_limit(client, hasty, shop):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert "limits.timeout" in refusal(query, hasty, "shop.db", endless.format("count(*)"), code=INVALID)
    wide = "SELECT " + ", ".join(["CAST(zeroblob(7000000) AS TEXT)"] * 12)
    for sql in [endless.format("zeroblob(99999)"), endless.format("randomblob(99999)") + " ORDER BY 1", wide]:
        assert "limits.memory" in refusal(query, client, "shop.db", sql, code=INVALID)
    assert query(hasty, "shop.db", "SELECT 1 AS one") == query(client, "shop.db", "SELECT 1 AS one") == [{"one": 1}]


def test_a_query_needs_all_of_its_database(host, shop, folder):
    (folder / "open").mkdir()
    (folder / "open/link.db").symlink_to("../shop.db")
    whole = token(host, "--read", "sqlite:///shop.db")
    assert query(whole, "shop.db", "SELECT count(*) AS n FROM stock") == [{"n": 4}]

    without_stock = token(host, "--read", "sqlite:///shop.db", "--hide", "stock")
    for narrowed, name in [
        (without_stock, "shop.db"),
        (token(host, "--read", "sqlite:///shop.db/items"), "shop.db"),
        (token(host, "--read", "sqlite:///open"), "open/link.db"),
        (token(host, "--read", "sqlite:///", "--hide", "shop.db/stock"), "open/link.db"),
    ]:
        refusal(query, narrowed, name, "SELECT * FROM stock", code=DENIED)


def test_nothing_of_a_hidden_table_shows_elsewhere(host, shop, folder):
    (folder / "link.db").symlink_to("shop.db")
    trigger = "CREATE TRIGGER told AFTER INSERT ON STOCK BEGIN SELECT 'stock'; END;"
    words = "CREATE VIRTUAL TABLE words USING fts5(text); INSERT INTO words VALUES ('hush');"
    sqlite3(shop, f"{trigger} {words} CREATE VIEW counts AS SELECT count FROM stock;")
    narrowed = token(host, "--read", "sqlite:///", "--hide", "shop.db/stock", "--hide", "shop.db/words")

    for name in ["shop.db", "link.db"]:
        schema = narrowed.read(f"sqlite:///{name}/schema.sql")
        assert b"by_name" in schema and b"stock" not in schema and b"words" not in schema
    refusal(narrowed.read, "sqlite:///shop.db/words_content/1.json", code=NOT_FOUND)


@pytest.mark.parametrize("mode", ["wal", "delete", "truncate", "persist"])
def test_each_commit_shows_at_once_and_nothing_before_it(hasty, folder, mode):
    with writer(folder / "live.db") as execute:
        execute(f"PRAGMA journal_mode = {mode}; PRAGMA wal_autocheckpoint = 3; {BANK}")
        for tick in range(1, 12):
            execute(f"UPDATE clock SET tick = {tick};")
            assert json.loads(hasty.read("sqlite:///live.db/clock/1.json")) == {"tick": tick}

        # With so small a cache, the writer puts pages on the disk that it has not committed.
        execute("PRAGMA cache_size = 2; BEGIN; UPDATE accounts SET balance = 0;")
        if mode == "wal":
            assert query(hasty, "live.db", AUDIT) == [{"total": 20_000, "tick": 11}]
        else:
            assert "a transaction is being written" in refusal(query, hasty, "live.db", AUDIT)
        execute("ROLLBACK;")
        assert query(hasty, "live.db", AUDIT) == [{"total": 20_000, "tick": 11}]


@pytest.mark.parametrize("settings", ["journal_mode = wal", "journal_mode = delete"])
def test_no_answer_is_torn_or_stale_beside_a_busy_writer(client, folder, settings):
    committed, done, chance = [0], threading.Event(), random.Random(3)

    def keep_writing(execute):
        while not done.wait(chance.choice([0, 0, 0.002, 0.06])):
            moves = [(-1, chance.randint(1, 100)), (1, chance.randint(101, 200))]
            updates = "".join(f"UPDATE accounts SET balance = balance + {by} WHERE id = {id};" for by, id in moves)
            execute(f"BEGIN; {updates} UPDATE clock SET tick = tick + 1; COMMIT;")
            committed[0] += 1
            if committed[0] % 7 == 0:
                execute("PRAGMA wal_checkpoint(TRUNCATE);")

    with writer(folder / "live.db") as execute:
        execute(f"PRAGMA {settings}; PRAGMA synchronous = off; PRAGMA wal_autocheckpoint = 8; {BANK}")
        thread = threading.Thread(target=keep_writing, args=[execute])
        thread.start()
        try:
            ticks = set()
            while len(ticks) < 60:
                assert thread.is_alive()
                floor = committed[0]
                try:
                    [answer] = query(client, "live.db", AUDIT)
                except Refused as refused:
                    assert is_busy(refused), refused
                    continue
                assert answer["total"] == 20_000 and answer["tick"] >= floor
                ticks.add(answer["tick"])
        finally:
            done.set()
            thread.join(TIMEOUT)


MOVE = "BEGIN; UPDATE accounts SET balance = balance + {0} * (id = 1) - {0} * (id = 200) WHERE id IN (1, 200); COMMIT;"
CHECKPOINT = "PRAGMA wal_checkpoint(TRUNCATE);"


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ("cache_size = 2", ["BEGIN; UPDATE accounts SET balance = 99;", "ROLLBACK;"]),
        ("journal_mode = delete", [MOVE.format(10), MOVE.format(-10)]),
        ("journal_mode = wal", [MOVE.format(10) + CHECKPOINT, MOVE.format(-10) + CHECKPOINT]),
    ],
    ids=["rollbacks", "commits", "checkpoints"],
)
def test_no_answer_is_torn_beside_a_writer_that_puts_each_page_back(client, folder, settings, steps):
    def take_steps(execute):
        for step in steps * 25:
            execute(step)
            time.sleep(0.003)

    with writer(folder / "live.db") as execute, ThreadPoolExecutor(1) as pool:
        execute(f"PRAGMA {settings}; PRAGMA synchronous = off; {BANK}")
        assert query(client, "live.db", AUDIT)[0]["total"] == 20_000
        for _ in range(15):
            writing = pool.submit(take_steps, execute)
            while not writing.done():
                assert query(client, "live.db", AUDIT)[0]["total"] == 20_000
            writing.result()


def test_the_log_of_a_writer_that_was_killed_is_read(client, folder):
    with writer(folder / "live.db") as execute:
        execute(f"PRAGMA journal_mode = wal; {BANK} UPDATE clock SET tick = 1;")
    with (folder / "live.db-wal").open("ab") as log:
        log.write(random.Random(4).randbytes(9000))

    assert query(client, "live.db", AUDIT) == [{"total": 20_000, "tick": 1}]


def test_damage_fails_that_call_with_its_cause(client, shop, folder):
    (folder / "text.db").write_text("This is no database, though it is long enough for one.")
    (folder / "empty.db").touch()
    (folder / "cut.db").write_bytes(shop.read_bytes()[:5000])
    data = bytearray(shop.read_bytes())
    data[4096:4200] = b"\xff" * 104
    (folder / "torn.db").write_bytes(data)

    assert "is no SQLite database" in refusal(client.names, "sqlite:///text.db")
    for name in ["cut.db", "torn.db"]:
        assert f"{name}: database disk image is malformed" in refusal(client.read, f"sqlite:///{name}/items/1.json")
    assert len(client.names("sqlite:///torn.db/stock")) == 4
    assert client.names("sqlite:///empty.db") == ["schema.sql"]


def test_a_watch_tells_of_a_commit(host, shop):
    on_root, on_row = host.connect(), host.connect()
    on_root.watch("sqlite:///", recursive=True)
    on_row.watch("sqlite:///shop.db/items/1.json")

    sqlite3(shop, "UPDATE items SET price = 3;")

    on_root.await_change("updated", "sqlite:///shop.db")
    on_row.await_change("updated", "sqlite:///shop.db/items/1.json")


def test_it_passes_provider_check(shop):
    flags = ["--set", "root=home:///", "--seed", shop, "home:///shop.db"]

    outcomes = check(SQLITE, *flags, "--sample", "sqlite:///shop.db?sql=SELECT%20*%20FROM%20stock")

    assert not outcomes["fail"] and {"what_is_listed_can_be_read", "each_sample_is_read"} <= {*outcomes["pass"]}
