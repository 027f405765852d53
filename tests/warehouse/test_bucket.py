"""Tables in a bucket, on a real server: the same rows, one writer, and nothing lost or leaked."""

import os
import shutil
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from uuid import uuid4

import polars as pl
import pytest

from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.days import DAY, DayRange
from hts_pipeline.errors import BucketError, DamageError, HtsError, InputError
from hts_pipeline.home import Home
from hts_pipeline.pipeline.record import live_days
from hts_pipeline.settings import load_settings, remember
from hts_pipeline.warehouse import bucket, lease, maintenance
from hts_pipeline.warehouse import store as storage
from hts_pipeline.warehouse.bucket import Bucket, options_from
from hts_pipeline.warehouse.salvage import examine
from hts_pipeline.warehouse.store import Store
from tests.deployment.support import free_port
from tests.pipeline import own
from tests.pipeline.support import (
    as_source,
    assert_same,
    build_days,
    dataset_at,
    days,
    few,
    snapshot,
    sql,
)
from tests.pipeline.test_damage import LEVELS, MONTH, SMALL, repair
from tests.pipeline.test_recovery import stopped, troubles
from tests.warehouse import s3
from tests.warehouse.test_store import FIRST, rows, total

LIVE, NEXT = days("2023-01-30"), days("2023-01-31")
ONE_DAY = DayRange(FIRST, FIRST)


@pytest.fixture(scope="module", autouse=True)
def server():
    if not s3.WEED:
        pytest.skip(s3.NO_WEED)
    with s3.s3_server() as variables, pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, value)
        yield variables


def new_url():
    return f"s3://{s3.BUCKET}/{uuid4().hex}/hts"


def objects(url):
    return s3.client(os.environ, url.split("/", 3)[3])


def listed(url):
    return {one["path"]: one["e_tag"] for one in objects(url).list().collect()}


def rebuilt(home, folder):
    """A home on another machine, which has only the settings."""
    folder.mkdir()
    shutil.copy(home / "settings.toml", folder)
    return folder


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    demand = few(days("2023-01-14", "2023-01-31"), ("BANC", "CISO"))
    return as_source(demand, tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def on_disk(source, tmp_path_factory):
    remember(Home.at(folder := tmp_path_factory.mktemp("disk")), source=source, **SMALL)
    build_days(folder, LIVE, live=True)
    return folder


@pytest.fixture(scope="module")
def built(server, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    remember(Home.at(folder), source=source, tables_url=new_url(), **SMALL)
    build_days(folder, LIVE, live=True)
    return folder


@pytest.fixture
def url():
    return new_url()


@pytest.fixture
def home(built, url, tmp_path):
    """A copy of that home and of its prefix, to change."""
    folder, original = shutil.copytree(built, tmp_path / "home"), url_of(built)
    old, new = objects(original), objects(url)
    for name in listed(original):
        new.put(name, bytes(old.get(name).bytes()))
    for file in (*folder.rglob("settings.toml"), folder / "notes/tables.json"):
        file.write_text(file.read_text().replace(original, url))
    return folder


def url_of(home):
    return load_settings(Home.at(home)).tables_url


def test_a_bucket_holds_what_a_disk_would_and_answers_the_same_queries(built, on_disk):
    assert not (built / "tables").exists()
    assert_same(snapshot(built), snapshot(on_disk))
    for text in (
        "show tables",
        "describe published_forecasts",
        "select count(*) from superseded_published_forecasts",
        "select count(*) from demand_raw a join demand_clean b using (series_id, hour_ending)",
        "select series_id, q97_mw from published_forecasts where series_id in ('CISO', 'US48') "
        "and hour_ending > '2023-02-01 03:00' order by all limit 9",
    ):
        assert sql(built, text).equals(sql(on_disk, text))
    with pytest.raises(InputError, match="cannot write into the home"):
        sql(built, f"copy (select 1) to '{url_of(built)}/demand_raw/a.parquet'")


@pytest.mark.slow
def test_a_home_is_rebuilt_from_its_settings_and_completes_a_killed_run(
    home, source, on_disk, tmp_path
):
    original = snapshot(home, LIVE, without=())
    assert stopped("published_forecasts", home, source, NEXT, live=True)
    other = rebuilt(home, tmp_path / "other")
    shutil.rmtree(home)
    assert "interrupted" in str(troubles(other))
    run = build_days(other, LIVE)
    assert live_days(run.dataset) == {LIVE.first, NEXT.first}
    assert_same(snapshot(other, LIVE, without=()), original, ["published_forecasts"])
    build_days(undisturbed := shutil.copytree(on_disk, tmp_path / "disk"), NEXT, live=True)
    assert_same(snapshot(other), snapshot(undisturbed))


@pytest.mark.slow
def test_every_command_works_on_ones_own_data_and_the_keys_show_nowhere(url, tmp_path):
    home = own.init(tmp_path / "home", own.monthly(36), 1, levels=LEVELS)
    remember(Home.at(home), tables_url=url, **SMALL | {"models": ["seasonal_naive"]})
    said = own.command("run", "--home", home).output

    # Only the bucket is left.
    (other := tmp_path / "other").mkdir()
    (other / "settings.toml").write_text(f'tables_url = "{url}"\n')
    with pytest.raises(InputError, match="another dataset"):
        sql(other, "select 1")
    assert "has the tables' settings" in repair(other, "--adopt")
    for command in (("show", "total"), ("sql", "from published_forecasts order by all")):
        shown = [own.command(*command, "--home", one).stdout for one in (home, other)]
        assert shown[0] == shown[1] and shown[0].count("\n") > 1
    own.command("report", "--home", other)
    with pytest.raises(HtsError, match="The forecast is"):
        own.command("status", "--home", other)
    assert "Nothing is damaged" in repair(other)

    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    stored += [bytes(objects(url).get(name).bytes()) for name in listed(url)]
    assert not [one for one in (*stored, said.encode()) if b"hunter2" in one.lower()]

    (home / "settings.toml").write_text("")
    with pytest.raises(DamageError, match=r"settings\.toml has lost"):
        build_days(home, MONTH)
    repair(home)
    assert sql(home, "from published_forecasts").height


@pytest.mark.parametrize(
    ("pattern", "keep"),
    [
        ("published_forecasts/_delta_log/", 0),
        ("published_forecasts/_delta_log/", None),
        ("demand_clean/partition", 0.5),
        ("published_forecasts/partition", None),
        ("_manifests/published_forecasts", 0.5),
        ("_home.json", 0),
        ("_lock", None),
    ],
)
@pytest.mark.sampled(every=7)
def test_damage_is_harmless_or_refused_and_repaired(built, home, url, pattern, keep):
    name, held = max(name for name in listed(url) if name.startswith(pattern)), objects(url)
    content = bytes(held.get(name).bytes())
    held.delete(name) if keep is None else held.put(name, content[: int(keep * len(content))])
    if not pattern.startswith("_"):
        before = listed(url)
        with pytest.raises(DamageError, match="hts repair"):
            build_days(home, LIVE, live=True)
        assert listed(url) == before
        if pattern == "published_forecasts/partition":
            with pytest.raises(HtsError, match=f"Put back {url}/{name}"):
                repair(home)
            held.put(name, content)
        repair(home)
    build_days(home, LIVE, live=True)
    assert_same(snapshot(home, without=()), snapshot(built, without=()))


def test_an_emptied_prefix_does_not_pass_for_a_new_one(home, url):
    objects(url).delete(list(listed(url)))
    with pytest.raises(DamageError, match="tables are gone"):
        build_days(home, LIVE, live=True)
    assert "given up" in repair(home, "--accept-loss")
    assert not dataset_at(home).store.keys(TABLES.raw)


def test_changing_the_setting_is_refused_until_the_tables_are_moved(on_disk, tmp_path):
    home, expected = shutil.copytree(on_disk, tmp_path / "home"), snapshot(on_disk, without=())
    (home / "notes/tables.json").unlink()  # As the first release left a home.
    for url in (new_url(), new_url(), ""):
        remember(Home.at(home), tables_url=url)
        with pytest.raises(InputError, match="hts repair --move"):
            build_days(home, LIVE)
        with pytest.raises(InputError, match="nothing to adopt"):
            repair(home, "--adopt")
        if url:
            objects(url).put("format_version", b"")  # A move was killed.
        assert "The tables are now in" in repair(home, "--move")
        assert_same(snapshot(home, without=()), expected)


def test_no_other_home_writes_over_the_tables(home, url, source, on_disk, tmp_path):
    def refused(folder, span, why, **settings):
        remember(Home.at(folder), **settings)
        with pytest.raises(InputError, match=why):
            build_days(folder, span)

    before, same = listed(url), rebuilt(home, tmp_path / "same")
    shops = own.init(tmp_path / "shops", own.monthly(36), 1, levels=LEVELS)
    refused(shops, MONTH, "another dataset", tables_url=url)
    refused(shops, MONTH, "lies inside", tables_url=f"{url}/weather")
    refused(shops, MONTH, "already holds files", tables_url=url.removesuffix("/hts"))
    refused(same, LIVE, "other settings: horizon", horizon=24, workers=2)
    remember(Home.at(mover := shutil.copytree(on_disk, tmp_path / "mover")), tables_url=url)
    with pytest.raises(InputError, match="already holds other files"):
        repair(mover, "--move")
    assert listed(url) == before
    assert "now this home's" in repair(same, "--adopt")


def store_at(url, tmp_path):
    return Store(tmp_path, Bucket.at(url))


def write(store, value):
    store.replace_days(TABLES.clean, rows(ONE_DAY, value), [FIRST])


def test_tidying_merges_and_deletes_only_what_was_replaced(url, tmp_path, monkeypatch):
    monkeypatch.setattr(maintenance, "GRACE_HOURS", 0)
    with (store := store_at(url, tmp_path)).leased("home"):
        for day in DayRange(FIRST, FIRST + 10 * DAY):
            store.replace_days(TABLES.clean, rows(DayRange(day, day)), [day])
        store.tidy(TABLES.clean)
    held = {f"{url}/{name}" for name in listed(url) if "/partition_month" in name}
    assert held == set(store.files(TABLES.clean)) and len(held) == 3
    assert total(store_at(url, tmp_path)) == 11


def test_writers_take_turns_for_longer_than_a_silent_lease_lasts(url, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "SILENT_SECONDS", 3)

    def add_one(writer):
        with (store := store_at(url, tmp_path)).leased(writer):
            value = total(store) or 0.0
            time.sleep(4 if not value else 0)
            write(store, value + 1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(add_one, "abc"))
    assert total(store_at(url, tmp_path)) == 3


def test_a_home_takes_over_from_its_own_killed_run_at_once(url, tmp_path, monkeypatch):
    objects(url).put("_lock", b"its token\nhome")
    monkeypatch.setattr(lease.time, "sleep", lambda _: pytest.fail("it waited"))
    with (store := store_at(url, tmp_path)).leased("home"):
        write(store, 1.0)


@pytest.mark.parametrize("is_committing", [False, True])
def test_a_silent_writer_is_replaced_and_can_write_no_more(
    url, tmp_path, monkeypatch, caplog, is_committing
):
    monkeypatch.setattr(lease, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(lease.Lease, "_keep_renewing", lambda *_: None)
    paused, commit = store_at(url, tmp_path), storage.write_deltalake

    def take_over():
        with store_at(url, tmp_path).leased("another"):
            assert "Waiting for the run of paused" in caplog.text

    with paused.leased("paused"):
        write(paused, 1.0)
        if is_committing:
            monkeypatch.setattr(
                storage, "write_deltalake", lambda *a, **k: take_over() or commit(*a, **k)
            )
        else:
            take_over()
        for action in (lambda: write(paused, 2.0), lambda: paused.tidy(TABLES.clean)):
            with pytest.raises(BucketError, match="Another writer has taken over"):
                action()
    assert total(store_at(url, tmp_path)) == 1


def test_a_server_that_ignores_conditions_is_refused(url, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Bucket,
        "compare_and_swap",
        lambda file, content, _: file.client.transfer_store.put(file.key, content)["e_tag"],
    )
    with pytest.raises(BucketError, match="ignores"), store_at(url, tmp_path).leased("home"):
        pass


def assert_one_clean_line(error):
    assert str(error).isprintable() and "hunter2" not in str(error).lower()
    assert not isinstance(error, DamageError)


@pytest.mark.parametrize("fault", ["secret", "key", "closed", "silent"])
def test_a_bucket_out_of_reach_is_one_line_at_once(built, monkeypatch, fault):
    if fault == "silent":
        monkeypatch.setattr(bucket, "_ANSWER_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        variables, why = {
            "secret": ({"AWS_SECRET_ACCESS_KEY": "hunter2-wrong"}, "SignatureDoesNotMatch"),
            "key": ({"AWS_ACCESS_KEY_ID": "HUNTER2WRONG"}, "InvalidAccessKeyId"),
            "closed": (s3.environment(free_port()), "does not answer"),
            "silent": (s3.environment(silent.getsockname()[1]), "does not answer"),
        }[fault]
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        with pytest.raises(BucketError, match=why) as caught:
            own.command("status", "--home", built)
    assert_one_clean_line(caught.value)


@pytest.mark.slow
def test_an_outage_is_not_taken_for_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(bucket, "_RETRY_SECONDS", 1)
    with ExitStack() as server:
        for name, value in server.enter_context(s3.s3_server()).items():
            monkeypatch.setenv(name, value)
        reader, writer = (store_at(f"s3://{s3.BUCKET}/hts", tmp_path) for _ in range(2))
        with writer.leased("home"):
            write(writer, 1.0)
            scanned = reader.scan(TABLES.clean)
            server.close()
            for action in (
                lambda: write(writer, 2.0),
                lambda: reader.check([TABLES.clean]),
                lambda: examine(reader.place / TABLES.clean.name),
                scanned.collect,
            ):
                with pytest.raises(BucketError, match="does not answer") as caught:
                    action()
                assert_one_clean_line(caught.value)


def test_a_missing_bucket_is_named():
    with pytest.raises(BucketError, match="no such bucket"):
        Bucket.at("s3://absent/hts")


def test_a_key_refused_in_the_middle_of_a_read_is_one_line(built):
    store = dataset_at(built).store
    store.files(TABLES.raw)
    store.place.client.options["aws_secret_access_key"] = "hunter2-wrong"
    with pytest.raises(OSError, match="SignatureDoesNotMatch") as caught:
        store.scan(TABLES.raw).select(pl.len()).collect()
    assert_one_clean_line(caught.value)


def test_the_environment_is_checked_before_any_client_is_made(server):
    with pytest.raises(BucketError, match="needs AWS_SECRET_ACCESS_KEY in"):
        options_from(server | {"AWS_SECRET_ACCESS_KEY": ""})
    with pytest.raises(BucketError, match="AWS_ENDPOINT_URL must be") as caught:
        options_from(server | {"AWS_ENDPOINT_URL_S3": "http://me:hunter2@127.0.0.1"})
    assert_one_clean_line(caught.value)


@pytest.mark.parametrize("text", ["gs://a/b", "s3://me:hunter2@a/b", "s3://ab/../c", "tables", 3])
def test_an_address_that_is_no_bucket_is_refused(tmp_path, text):
    remember(Home.at(tmp_path), source=str(tmp_path), tables_url=text)
    with pytest.raises(InputError, match="tables_url in") as caught:
        sql(tmp_path, "select 1")
    assert_one_clean_line(caught.value)


def test_a_home_in_a_bucket_is_pointed_to_the_setting():
    with pytest.raises(InputError, match="set tables_url"):
        Home.at("s3://forecasts/hts")


@pytest.mark.slow
def test_adjustments_are_in_the_bucket_for_another_home_to_find(home, tmp_path):
    own.command("adjust", "CISO", "--add", 100, "--reason", "why", "--home", home)
    other = rebuilt(home, tmp_path / "other")
    assert "ADJUSTED: #1, add 100 at CISO" in own.command("show", "CAL", "--home", other).stderr
    own.command("adjust", "--revoke", 1, "--home", other)
    own.command("repair", "--home", home)
    assert "ADJUSTED" not in own.command("show", "CAL", "--home", home).stderr
    assert sql(home, "select revoked_by from adjustments").item()
