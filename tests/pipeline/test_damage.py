"""Damage is found before anything is written, and `hts repair` mends it or explains it."""

import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from hts_pipeline.datasets.eia.tables import TABLES
from hts_pipeline.errors import DamageError, HtsError
from hts_pipeline.home import Home
from hts_pipeline.orchestration.history.damage import reporting_corruption
from hts_pipeline.orchestration.history.instance import open_instance
from hts_pipeline.settings import load_settings, remember
from hts_pipeline.warehouse import maintenance
from tests.pipeline import own
from tests.pipeline.support import (
    altered,
    as_source,
    assert_same,
    build_days,
    dataset_at,
    days,
    during,
    few,
    snapshot,
)

LIVE, MONTH = days("2023-01-30"), days("2022-12-01")
LEVELS = "region/shop*product"
SMALL = {"models": ["ets"], "methods": ["bottom_up"], "workers": 1}
HARMS = {
    "emptied": lambda file: file.write_bytes(b""),
    "truncated": lambda file: os.truncate(file, file.stat().st_size // 2),
    "deleted": Path.unlink,
}


@pytest.fixture(scope="module")
def demand():
    return few(days("2023-01-14", "2023-02-01"), ("BANC", "CISO"))


@pytest.fixture(scope="module")
def built(demand, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    remember(Home.at(folder), source=as_source(demand, tmp_path_factory.mktemp("source")), **SMALL)
    build_days(folder, days("2023-01-29"), live=True)
    build_days(folder, LIVE, live=True)
    return folder


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    folder = own.init(tmp_path_factory.mktemp("shops") / "home", own.monthly(36), 1, levels=LEVELS)
    remember(Home.at(folder), **SMALL | {"models": ["seasonal_naive"]})
    build_days(folder, MONTH, live=True)
    return folder


@pytest.fixture(scope="module")
def unused_history(tmp_path_factory):
    open_instance(Home.at(folder := tmp_path_factory.mktemp("history"))).dispose()
    return folder


def newest(folder, pattern):
    return max(folder.glob(pattern), key=lambda file: file.stat().st_mtime_ns)


def contents(folder):
    return {file.read_bytes() for file in folder.rglob("part-*.parquet")}


def repair(folder, *options):
    return own.command("repair", "--home", folder, *options).stderr


FILLED = [
    table.name
    for table in (TABLES.raw, TABLES.clean, TABLES.nodes, TABLES.metrics, TABLES.published)
]
KINDS = [
    "tables/published_forecasts/_delta_log/*.json",
    "tables/_manifests/published_forecasts.json",
    "tables/published_forecasts/partition*/*.parquet",
    "tables/demand_raw/partition*/*.parquet",
    "tables/demand_clean/partition*/*.parquet",
    "tables/hierarchy_nodes/*.parquet",
    "tables/forecast_metrics/partition*/*.parquet",
    "tables/format_version",
    "settings.toml",
    "notes/settings.toml",
    "notes/tables.json",
    "run.lock",
    "cache/fits/**/*.*",
]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled(every=4)
def test_damage_to_each_kind_of_file_is_harmless_or_refused_and_repaired(built, home, kind, harm):
    HARMS[harm](newest(home, kind))
    intact, is_record = contents(home), kind == KINDS[2]
    try:
        build_days(home, LIVE, live=True)
    except HtsError as error:
        assert "\n" not in str(error)
        assert contents(home) == intact
        assert "hts repair" in str(error)
        if is_record:
            with pytest.raises(HtsError, match=r"published_forecasts for .*2023-01-30. Put back"):
                repair(home)
            return
        repair(home)
    assert not is_record
    assert intact <= contents(home)
    assert_same(snapshot(home, without=()), snapshot(built, without=()))


@pytest.mark.parametrize("name", ["", *FILLED])
@pytest.mark.sampled(every=3)
def test_a_deleted_folder_does_not_pass_for_an_empty_table(built, home, name):
    shutil.rmtree(home / "tables" / name)
    with pytest.raises(DamageError, match="hts repair"):
        build_days(home, LIVE, live=True)
    if not name or name in TABLES.superseded:
        with pytest.raises(HtsError, match=r"Put back .* --accept-loss"):
            repair(home)
        assert "given up" in repair(home, "--accept-loss")
        build_days(home, LIVE, live=True)
    else:
        repair(home)
        assert_same(snapshot(home, without=()), snapshot(built, without=()))


def test_settings_cut_within_any_line_are_refused_and_edited_ones_are_not(built, home):
    file, expected = home / "settings.toml", load_settings(Home.at(built))
    lines = file.read_text().splitlines(keepends=True)
    for count, line in enumerate(lines[:-1]):
        if len(line) > 4:
            file.write_text("".join(lines[:count]) + line[:2])
            with pytest.raises(DamageError, match=r"settings\.toml has lost"):
                load_settings(Home.at(home))
    repair(home)
    assert load_settings(Home.at(home)) == expected
    file.write_text("horizon = 7")
    assert load_settings(Home.at(home)).horizon == 7


@pytest.mark.parametrize("has_manifest", [True, False])
@pytest.mark.parametrize("harm", ["emptied", "deleted"])
@pytest.mark.sampled(every=4)
def test_a_lost_commit_does_not_let_revised_data_rewrite_a_forecast(
    built, home, demand, tmp_path, monkeypatch, harm, has_manifest
):
    monkeypatch.setattr(maintenance, "GRACE_HOURS", 0)
    for table in TABLES.forecasts:
        HARMS[harm](newest(home / "tables" / table.name, "_delta_log/*.json"))
        if not has_manifest:
            (home / "tables" / "_manifests" / f"{table.name}.json").unlink()
    raised = altered(demand, during(LIVE), (pl.col("reported_mw") * 1.05).round())
    later = {"span": days("2023-01-30", "2023-02-01"), "live": True}
    later["source"], before = as_source(raised, tmp_path / "revised"), contents(home)
    with pytest.raises(DamageError, match="hts repair"):
        build_days(home, **later)
    assert contents(home) == before
    repair(home)
    build_days(home, **later)
    names = [table.name for table in TABLES.forecasts]
    assert_same(snapshot(home, LIVE, without=()), snapshot(built, LIVE, without=()), names)


def test_a_hole_inside_a_file_that_was_never_flushed_is_found(built, home):
    (home / "tables/_manifests/demand_clean.json").unlink()
    file = Path(dataset_at(home).store.files(TABLES.clean)[-1])
    file.write_bytes(bytes(file.stat().st_size - 100) + file.read_bytes()[-100:])
    with pytest.raises(DamageError):
        build_days(home, LIVE, live=True)
    repair(home)
    assert_same(snapshot(home), snapshot(built))


def test_a_lost_forecast_is_given_up_only_when_asked(built, home):
    newest(home, KINDS[2]).unlink()
    assert "are given up" in repair(home, "--accept-loss")
    assert "Nothing is damaged" in repair(home)
    build_days(home, LIVE, live=True)
    assert_same(snapshot(home), snapshot(built))


@pytest.mark.parametrize(
    "kind", ["settings.toml", "tables/history_raw/partition*/*", "tables/base*/_delta_log/*.json"]
)
def test_a_home_of_ones_own_is_repaired(shops, tmp_path, kind):
    home = shutil.copytree(shops, tmp_path / "home")
    newest(home, kind).write_bytes(b"")
    with pytest.raises(DamageError, match="hts repair"):
        build_days(home, MONTH, live=True)
    repair(home)
    assert_same(snapshot(home, without=()), snapshot(shops, without=()))


def test_a_damaged_run_history_is_named_and_started_afresh(unused_history, tmp_path):
    home = Home.at(tmp_path / "home")
    shutil.copytree(unused_history, home.folder)
    HARMS["truncated"](home.dagster / "history" / "runs.db")
    for log in home.dagster.glob("history/runs.db-*"):
        log.unlink()
    with pytest.raises(DamageError, match=r"run history .* `hts repair`"):
        open_instance(home)
    assert "runs.db cannot be rebuilt" in repair(home.folder)
    open_instance(home).dispose()


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize(
    "kind", ["history/runs/index.db", "schedules/schedules.db", "dagster.yaml", "merged/*.yaml"]
)
def test_dagsters_other_files_are_harmless_or_repaired(unused_history, tmp_path, kind, harm):
    home = Home.at(shutil.copytree(unused_history, tmp_path / "home"))
    HARMS[harm](newest(home.dagster, kind))

    def recorded():
        with reporting_corruption(home), open_instance(home) as instance:
            return [*instance.all_asset_keys(), *instance.all_instigator_state()]

    try:
        recorded()
    except DamageError:
        repair(home.folder)
    assert not recorded()


def test_what_a_run_publishes_is_flushed(home, monkeypatch):
    flushed, old = set(), set(home.rglob("*"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.add(os.fstat(descriptor).st_ino))
    build_days(home, days("2023-01-31", "2023-02-01"), live=True)
    new = set((home / "tables").rglob("*")) - old
    assert len(new) > 20
    assert not [
        path for path in {*new, *(p.parent for p in new)} if path.stat().st_ino not in flushed
    ]


def test_blanks_in_the_source_do_not_erase_stored_reports(built, home, demand, tmp_path, caplog):
    blanked = altered(demand, during(days("2023-01-25"), "BANC"), None)
    build_days(home, LIVE, live=True, source=as_source(blanked, tmp_path / "blanked"))
    assert "blanks for 24 stored values, of 2023-01-25" in caplog.text
    assert_same(snapshot(home), snapshot(built))


def test_blanks_in_ones_own_source_do_not_erase_stored_values(shops, tmp_path, caplog):
    home, rows = shutil.copytree(shops, tmp_path / "home"), own.monthly(36)
    altered(rows, pl.col("date").dt.month() == 3, None, "units").write_parquet(
        tmp_path / "b.parquet"
    )
    build_days(home, MONTH, live=True, source=str(tmp_path / "b.parquet"))
    assert "The stored ones are kept" in caplog.text
    assert_same(snapshot(home), snapshot(shops))


def test_only_a_home_without_a_source_remembers_a_runs(built, home, demand, tmp_path):
    where, other = Home.at(home), as_source(demand, tmp_path / "other")
    build_days(home, LIVE, source=other)
    assert load_settings(where).source == load_settings(Home.at(built)).source
    where.settings_file.write_text("workers = 1\n")
    build_days(home, LIVE, source=other, **SMALL)
    assert load_settings(where).source == other


@pytest.mark.parametrize("text", ["", "# source = \n"])
def test_empty_settings_beside_tables_do_not_mean_eia(home, text):
    (home / "settings.toml").write_text(text)
    with pytest.raises(DamageError, match=r"settings\.toml has lost"):
        dataset_at(home)


def test_tables_without_any_settings_are_read_but_not_run_on_eia(home):
    (home / "settings.toml").unlink()
    shutil.rmtree(home / "notes")
    with pytest.raises(HtsError, match="give --source"):
        _ = dataset_at(home).source


def test_a_damaged_note_of_an_unfinished_run_is_explained(home):
    (home / "tables/unfinished/2023-01-29_2023-01-30_1f.json").write_text("")
    with pytest.raises(DamageError):
        build_days(home, LIVE, live=True)
    assert "Run 2023-01-29 to 2023-01-30 again" in repair(home)
    build_days(home, LIVE, live=True)


def test_a_bad_cell_in_ones_own_source_is_passed_over_only_in_a_stored_row(shops, tmp_path, caplog):
    home, file = shutil.copytree(shops, tmp_path / "home"), tmp_path / "sales.csv"

    def spoilt(month):
        cell = (pl.col("date") == month.first) & (pl.col("shop") == "a")
        new = own.monthly(37).filter(pl.col("date") > MONTH.last)
        rows = own.monthly(36).vstack(new).cast({"units": pl.String})
        altered(rows, cell, pl.lit("oops"), "units").write_csv(file)
        return str(file)

    with pytest.raises(HtsError, match="'oops' is not a number"):
        build_days(home, MONTH, source=spoilt(days("2023-01-01")))
    build_days(home, MONTH, live=True, source=spoilt(days("2021-03-01")))
    assert "'oops' is not a number" in caplog.text
    assert_same(snapshot(home), snapshot(shops))
