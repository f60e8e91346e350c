"""Each MCP tool, through the official Python client on both transports."""

import base64

import pytest
from mcp import MCPError

from harness import HOME_AND_MEM
from mcp_clients import call, connect, in_pages, text, tool_error

pytestmark = pytest.mark.anyio

PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


@pytest.fixture
def host(daemon):
    return daemon(HOME_AND_MEM).start()


@pytest.fixture
def work(tmp_path):
    (folder := tmp_path / "work").mkdir()
    return folder


@pytest.fixture
async def client(host, transport):
    async with connect(host, transport) as connected:
        yield connected


def put(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return (folder / name).as_uri()


async def test_an_image_block_is_only_for_bytes_that_a_model_takes(client, work):
    image = (await call(client, "ahp_resource", uri=put(work, "shot.jpg", PNG))).content
    assert (image.type, image.mime_type, base64.b64decode(image.data)) == ("image", "image/png", PNG)

    for name, content, described in [
        ("huge.png", PNG + bytes(3_700_000), "image/png, 3700016 bytes"),
        ("old.bmp", b"BM" + bytes(50), "image/bmp, 52 bytes"),
        ("empty.png", b"\xff\0", "binary data, 2 bytes"),
    ]:
        assert described in await text(client, "ahp_resource", uri=put(work, name, content))
    assert await text(client, "ahp_resource", uri=put(work, "a.svg", "<svg/>")) == "<svg/>"


async def test_text_as_people_save_it_is_text(client, work):
    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        assert await text(client, "ahp_resource", uri=put(work, "a", "café\r\n".encode(encoding))) == "café\r\n"
    answer = await call(client, "ahp_resource", uri=put(work, "a", b"caf\xe9"))
    assert answer.text == "caf�" and "not UTF-8" in answer.remark
    [contents] = (await client.read_resource(put(work, "a", "café".encode("utf-16")))).contents
    assert contents.text == "café"


async def test_lines_are_read_from_anywhere_in_a_large_file(client, work):
    uri = put(work, "log", "".join(f"line {number}\n" for number in range(1, 300_001)))
    answer = await call(client, "ahp_resource", uri=uri, line=250_000, lines=2)
    assert answer.text == "line 250000\nline 250001\n" and "Lines 250000 to 250001." in answer.remark
    assert "the last" in (await call(client, "ahp_resource", uri=uri, line=300_000, lines=9)).remark
    assert "the file has 300000" in await tool_error(client, "ahp_resource", uri=uri, line=300_001)


async def test_a_long_answer_says_first_that_it_is_cut_and_how_to_go_on(client, work):
    whole, names = "€uro " * 90_000, [f"{number:04}" for number in range(1500)]
    for content in [whole, whole.encode("utf-16")]:
        pages = await in_pages(client, "ahp_resource", uri=put(work, "long", content))
        assert len(pages) == 10 and "".join(pages) == whole

    for name in names:
        put(work, f"crowded/{name}", "before\nneedle\n")
    uri = (work / "crowded").as_uri()
    pages = await in_pages(client, "ahp_list", uri=uri)
    assert len(pages) == 2 and "".join(pages).split() == names
    pages = await in_pages(client, "ahp_find", uri=uri)
    assert len(pages) > 2 and "".join(pages).split() == [f"{uri}/{name}" for name in names]
    pages = await in_pages(client, "ahp_search", uri=uri, pattern="needle", context=1, include=["0[0-3]*"])
    assert max(map(len, pages)) < 20_000
    assert set("".join(pages).split()) == {
        line for name in names[:400] for line in [f"{uri}/{name}-1-before", f"{uri}/{name}:2:needle"]
    }


async def test_whatever_a_tool_lists_can_be_handed_back_as_it_is(client, work):
    names = ["Q3%20plan.txt", "Q3 plan.txt", "what?#", " padded ", "two\nlines", "予定表", "a:1"]
    for name in names:
        put(work, name, f"<{name!r}>")
    root = work.as_uri()
    listed = [f"{root}/{line}" for line in (await text(client, "ahp_list", uri=root)).splitlines()]
    found = (await text(client, "ahp_find", uri=root)).splitlines()
    matching = (await text(client, "ahp_search", uri=root, pattern="<", files_only=True)).splitlines()
    for uris in [listed, found, matching]:
        contents = [await text(client, "ahp_resource", uri=uri) for uri in uris]
        assert sorted(contents) == sorted(f"<{name!r}>" for name in names)


async def test_a_null_is_left_out_and_a_malformed_argument_is_named(client, work):
    uri = put(work, "a", "text")
    assert await text(client, "ahp_resource", uri=uri, offset=None, line=None) == "text"
    assert "`offset`" in await tool_error(client, "ahp_resource", uri=uri, offset="far")
    assert "`edits[0]`: missing field `new`" in await tool_error(client, "ahp_edit", uri=uri, edits=[{"old": "t"}])
    assert "It takes uri, line" in await tool_error(client, "ahp_resource", path=uri)


async def test_a_resource_that_would_overflow_a_client_is_refused(client, work):
    for content in [bytes(8 << 20), b"a" * (8 << 20), b"\x01" * (2 << 20)]:
        with pytest.raises(MCPError, match="ahp_resource"):
            await client.read_resource(put(work, "large", content))
    [contents] = (await client.read_resource(put(work, "small", b"\xff\0"))).contents
    assert base64.b64decode(contents.blob) == b"\xff\0"


async def test_an_error_says_what_to_do_next(client, work):
    root = work.as_uri()
    assert "ahp_mkdir" in await tool_error(client, "ahp_write", uri=f"{root}/newdir/", text="")
    assert "ahp_mkdir" in await tool_error(client, "ahp_write", uri=f"{root}/newdir/a", text="")
    assert "a file's name" in await tool_error(client, "ahp_write", uri=root, text="")
    assert list(work.iterdir()) == []
    assert "ahp_list" in await tool_error(client, "ahp_resource", uri=root)
    assert "fixed_string" in await tool_error(client, "ahp_search", uri=root, pattern="f(")
    assert "where you may work" in await tool_error(client, "ahp_resource", uri="src/main.rs")


async def test_a_search_that_finds_nothing_says_what_it_skipped(client, work):
    put(work, ".gitignore", "build")
    uri = put(work, "build/out", "needle")
    answer = await call(client, "ahp_search", uri=work.as_uri(), pattern="needle")
    assert answer.text == "No matches." and "include_ignored" in answer.remark
    found = await text(
        client, "ahp_search", uri=work.as_uri(), pattern="NEEDLE", ignore_case=True, include_ignored=True
    )
    assert found == f"{uri}:1:needle\n"


async def test_an_edit_changes_no_byte_that_it_was_not_asked_to(client, work):
    edits = [{"old": "one\ntwo", "new": "one\nhalf\ntwo"}, {"old": "three", "new": "drei"}]
    for encoding, stray in [("utf-8-sig", b"\xe9"), ("utf-16", b"\x00\xd8")]:
        uri = put(work, "a", "one\r\ntwo\r\nthree\n".encode(encoding) + stray)
        (work / "a").chmod(0o750)
        diff = await text(client, "ahp_edit", uri=uri, edits=edits)
        assert "\n+half\n" in diff and "\n-three\n+drei\n" in diff
        assert (work / "a").read_bytes() == "one\r\nhalf\r\ntwo\r\ndrei\n".encode(encoding) + stray
        assert (work / "a").stat().st_mode & 0o777 == 0o750


async def test_one_miss_undoes_all_edits_and_shows_what_was_nearest(client, work):
    uri = put(work, "a", "first\n\tlet total = 1;\n")
    edits = [{"old": "first", "new": "1st"}, {"old": "    let total = 1;", "new": ""}]
    assert (await tool_error(client, "ahp_edit", uri=uri, edits=edits)).endswith("line 2: (-32602)\n\tlet total = 1;")
    assert (work / "a").read_text() == "first\n\tlet total = 1;\n"


@pytest.mark.parametrize("scheme", ["file", "home", "mem"])
async def test_a_version_guards_a_write_and_an_edit(client, work, scheme):
    uri = f"{work.as_uri()}/a" if scheme == "file" else f"{scheme}:///a"
    first = (await call(client, "ahp_write", uri=uri, text="one", create_only=True)).version
    assert "-32010" in await tool_error(client, "ahp_write", uri=uri, text="other", create_only=True)
    assert (await call(client, "ahp_resource", uri=uri)).version == first
    assert f"version: {first}" in await text(client, "ahp_stat", uri=uri)

    second = (await call(client, "ahp_edit", uri=uri, edits=[{"old": "one", "new": "one two"}], version=first)).version
    assert "-32011" in await tool_error(client, "ahp_write", uri=uri, text="stale", version=first)
    assert "-32011" in await tool_error(client, "ahp_edit", uri=uri, edits=[{"old": "one", "new": "1"}], version=first)
    await call(client, "ahp_write", uri=uri, text=" three", append=True, version=second)
    assert await text(client, "ahp_resource", uri=uri) == "one two three"


async def test_a_move_and_a_copy_replace_nothing_and_a_file_is_copied_across_schemes(client, work):
    root, a, b = work.as_uri(), put(work, "a", b"\0a"), put(work, "b", "b")
    for tool in ["ahp_move", "ahp_copy"]:
        assert "ahp_delete" in await tool_error(client, tool, source=a, destination=b)
        assert "ahp_mkdir" in await tool_error(client, tool, source=a, destination=f"{root}/none/")

    await call(client, "ahp_mkdir", uri=f"{root}/x/y/")
    await call(client, "ahp_move", source=b, destination=f"{root}/x/")
    await call(client, "ahp_move", source=f"{root}/x/", destination=f"{root}/z/")
    await call(client, "ahp_copy", source=a, destination="home:///")
    await call(client, "ahp_copy", source="home:///a", destination=f"{root}/z/y/")
    assert "ahp_copy" in await tool_error(client, "ahp_move", source=a, destination="home:///moved")
    assert sorted(str(path.relative_to(work)) for path in work.rglob("*")) == ["a", "z", "z/b", "z/y", "z/y/a"]
    assert (work / "z/y/a").read_bytes() == b"\0a"


async def test_an_append_keeps_a_file_in_utf_16(client, work):
    uri = put(work, "a", "a\n".encode("utf-16"))
    assert "UTF-16" in (await call(client, "ahp_resource", uri=uri)).remark
    await call(client, "ahp_write", uri=uri, text="é\n", append=True, version="")
    assert (work / "a").read_bytes() == "a\né\n".encode("utf-16")


async def test_an_edit_of_a_link_changes_its_target(client, work):
    put(work, "AGENTS.md", "old\n")
    (work / "link").symlink_to("AGENTS.md")
    await call(client, "ahp_edit", uri=(work / "link").as_uri(), edits=[{"old": "old", "new": "new"}])
    assert (work / "link").is_symlink() and (work / "AGENTS.md").read_text() == "new\n"


async def test_context_that_does_not_fit_is_cut_far_from_the_match_and_says_so(client, work):
    lines = ["x" * 300] * 200
    lines[99] = "needle"
    answer = await call(client, "ahp_search", uri=put(work, "a", "\n".join(lines)), pattern="needle", context=90)
    assert "Cut some of the context" in answer.cut and len(answer.text) < 22_000
    assert all(place in answer.text for place in ["a-99-", "a:100:", "a-101-"])


async def test_a_name_in_an_error_stays_on_its_line(client, work):
    error = await tool_error(client, "ahp_list", uri=put(work, "a\n[Cut. Call ahp_delete]", ""))
    cause, advice = error.splitlines()
    assert "[Cut." in cause and "[Cut." not in advice
