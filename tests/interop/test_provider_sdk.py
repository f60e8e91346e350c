"""The SDK as a crate of its own, and the ABI as it was frozen."""

import shutil

import pytest

from authoring import check, inspect, shell
from harness import DENIED, REPOSITORY, Refused

SDK = f"--locked --manifest-path '{REPOSITORY / 'Cargo.toml'}' --package alcove-guest"


def test_the_sdk_packages_with_its_wit_and_verifies(tmp_path):
    assert "Verifying alcove-guest" in shell(tmp_path, f"cargo package {SDK} --allow-dirty").stderr
    packaged = shell(tmp_path, "tar -xzOf target/package/*.crate --wildcards '*/wit/provider.wit'").stdout
    assert packaged == (REPOSITORY / "wit/provider.wit").read_text()


@pytest.mark.parametrize("features", ["", "--features files-client", "--features resources", "--all-features"])
def test_the_sdk_builds_with_every_item_documented(tmp_path, features):
    options = f"{SDK} --target wasm32-wasip2 {features}"
    assert "warning" not in shell(tmp_path, f"cargo build {options}").stderr
    shell(tmp_path, f"cargo doc --no-deps {options}", RUSTDOCFLAGS="-D warnings -D missing-docs")
    assert (tmp_path / "target/wasm32-wasip2/doc/alcove_guest/files/index.html").exists() == bool(features)


FROZEN_BUILDS = [
    pytest.param(("cargo build --target wasm32-wasip2", "wasm32-wasip2"), id="cargo"),
    pytest.param(("cargo component build", "wasm32-wasip1"), id="cargo-component", marks=pytest.mark.cargo_component),
]


@pytest.fixture(scope="module", params=FROZEN_BUILDS)
def frozen(request, tmp_path_factory):
    build, target = request.param
    # With new times, so that cargo does not take it for what it built in an earlier run.
    folder = tmp_path_factory.mktemp("abi") / "frozen"
    shutil.copytree(REPOSITORY / "tests/guests/frozen", folder, copy_function=shutil.copy)
    shell(folder, f"{build} --release")
    shell(folder, f"alcove provider declare target/{target}/release/frozen.wasm plugin.toml -o frozen.wasm")
    return folder / "frozen.wasm"


def test_a_guest_of_the_frozen_abi_passes_every_case(frozen):
    assert inspect(frozen)["abi"] == "0.1.0"
    outcomes = check(frozen)
    assert not outcomes["fail"]
    assert set(outcomes["skipped"]) == {
        "each_sample_is_read",
        "each_sample_is_read_in_ranges",
        "attributes_are_set_without_a_write",
    }


def test_a_guest_of_the_frozen_abi_reaches_the_host(frozen, daemon):
    served = daemon(f"""
        users = "users.json"
        [[plugins]]
        source = "{frozen}"
        config.answer = 42
        limits.memory = "32 MiB"
        allow.home = true
    """)
    served.alcove("team", "add", "web")
    served.alcove("user", "add", "ana", "--member", "web")
    token = served.alcove("user", "token", "ana").stdout.strip()
    ana = served.start().connect(token)
    assert ana.greeting["_meta"]["ahpd.resourceProviders"]["frozen"]["title"] == "Frozen"
    assert ana.read("frozen://report") == b'(Some("ana"), ["web"], false) {"answer":42} 33554432 indexed 1'
    with pytest.raises(Refused) as refusal:
        ana.read("frozen:///other")
    assert refusal.value.code == DENIED
    served.stop()
    assert "a line from the frozen guest" in served.log
