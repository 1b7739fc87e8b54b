import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import shapecontour as sc
from shapecontour import study
from shapecontour.cli.main import main
from shapecontour.errors import InputError
from shapecontour.io.comparison import compare_files
from shapecontour.io.structure_file import open_structures
from shapecontour.phantom.dose import phantom_dose
from Testing.study.in_workers import CrashingBatch

WITHOUT_ZONES = Path(__file__).parents[1] / "linked/models/format-1/mri.model"


def run(table, plan, **options):
    return study.batch(table, table.parent / "out", plan, **options)


def statuses(batch):
    return [outcome.status for outcome in batch.outcomes]


def test_a_course_trains_its_own_model_and_contours_the_other_days(days, cohort, read_csv, tmp_path):
    wrong_day = {"ct": days[1]["ct"], "ct_structures": tmp_path / "lost.dcm"}
    rows = [days[0], wrong_day, {"ct": days[2]["ct"]}, {"ct": days[3]["ct"]}]
    table = cohort(*({"patient": "007", **row} for row in rows), {"patient": "no plan", "ct": days[1]["ct"]})

    batch = run(table, study.DailyBatch())

    assert statuses(batch) == ["trained", "refused", "done", "done", "refused"]
    assert "lost.dcm does not exist" in batch.outcomes[1].message
    assert "planning day of no plan" in batch.outcomes[4].message
    outputs = [outcome.outputs[0] for outcome in batch.outcomes[2:4]]
    assert outputs == ["007_day2_ct.seg.nrrd", "007_day3_ct.dcm"]
    for name, day in zip(outputs, days[2:], strict=True):
        scores = compare_files(tmp_path / "out" / name, day["ct_structures"], day["ct"]).scores
        assert len(scores) == 3 and min(score.agreement.dice for score in scores) > 0.85
    row = read_csv(batch.summary)[2]
    assert (row["patient"], row["outputs"]) == ("'007", outputs[0])
    assert float(row["Prostate volume (cc)"]) == pytest.approx(4 / 3 * 3.1416 * 2.3 * 1.7 * 1.9, rel=0.1)
    assert statuses(run(table, study.DailyBatch())) == ["trained", "refused", "unchanged", "unchanged", "refused"]

    rows[2]["ct_structures"] = shutil.copy(days[2]["ct_structures"], tmp_path / "out" / outputs[0])
    with_correction = cohort(*({"patient": "007", **row} for row in rows))
    assert statuses(run(with_correction, study.DailyBatch())) == ["trained", "refused", "trained", "done"]


def test_a_batch_writes_what_the_single_command_writes(days, model, cohort, command, tmp_path):
    with ThreadPoolExecutor(1) as threads:
        [outcome] = run(cohort({"ct": days[3]["ct"]}), study.DailyBatch(model=model), executor=threads).outcomes
    command("distmatch", "segment", days[3]["ct"], "--model", model, "--out", tmp_path / "single.dcm")
    assert (tmp_path / "out" / outcome.outputs[0]).read_bytes() == (tmp_path / "single.dcm").read_bytes()


def test_a_changed_scan_model_or_method_is_not_taken_for_done(days, other_patient, model, cohort, command, tmp_path):
    scan, own_model = shutil.copy(days[1]["ct"], tmp_path), shutil.copy(model, tmp_path)
    table, plan = cohort({"patient": "A", "ct": scan}), study.DailyBatch(model=own_model, method="mean")
    assert [statuses(run(table, plan)) for _ in range(2)] == [["done"], ["unchanged"]]
    shutil.copy(days[2]["ct"], scan)
    assert statuses(run(table, plan)) == ["done"]
    command("distmatch", "train", "--case", *other_patient.values(), "--out", own_model, "--overwrite")
    assert statuses(run(table, plan)) == ["done"]

    [outcome] = run(table, study.DailyBatch(model=own_model, method="global")).outcomes
    assert outcome.status == "refused"
    assert outcome.notes == ["A_ct.seg.nrrd is in the folder, but is not this run's result."]


def test_a_worker_that_dies_costs_one_case(days, model, cohort, read_csv):
    table = cohort(*({"patient": "A", "ct": day["ct"]} for day in days[1:3]))
    with study.Workers(1) as workers:
        batch = run(table, CrashingBatch(model=model, method="mean"), executor=workers)
    died, done = read_csv(batch.summary)
    assert died["status"] == "failed" and "worker process died" in died["message"]
    assert done["status"] == "done" and "not fitted to the scan" in done["flags"]
    assert statuses(run(table, study.DailyBatch(model=model, method="mean"))) == ["done", "unchanged"]
    assert not any(path.is_dir() for path in batch.summary.parent.glob(".shapecontour/*"))


def test_the_exit_code_tells_of_bad_cases(days, model, cohort, tmp_path, capsys):
    (tmp_path / "cut.nii").write_bytes(days[1]["ct"].read_bytes()[:9000])
    good = {"patient": "A", "ct": days[1]["ct"]}
    table = cohort({"patient": "A", "ct": "cut.nii"}, good, good, {"patient": "A"})
    arguments = ["batch", "distmatch", table, "--model", model, "--method", "mean", "--out", tmp_path / "out", "--json"]
    assert main([*map(str, arguments), "--jobs", "1"]) == 3
    cases = json.loads(capsys.readouterr().out)["cases"]
    assert [case["status"] for case in cases] == ["refused", "done", "refused", "refused"]
    assert "truncated" in cases[0]["message"] and "repeats line 3" in cases[2]["message"]
    assert cases[1]["flags"] == list(open_structures(cases[1]["outputs"][0]).flags) != []


def test_a_stopped_batch_says_what_was_not_run(days, model, cohort, read_csv, tmp_path):
    table = cohort(*({"patient": "A", "ct": day["ct"]} for day in days[1:3]))
    steps = study.batch.steps(table, tmp_path / "out", study.DailyBatch(model=model, method="mean"))
    next(progress for progress in steps if "line 3: Aligning" in progress.stage)
    steps.close()
    assert [row["status"] for row in read_csv(tmp_path / "out/summary.csv")] == ["done", "not run"]
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        ".shapecontour",
        "summary.csv",
        "A_day1_ct.seg.nrrd",
    }


def test_an_input_is_not_replaced_even_with_overwrite(days, model, cohort, tmp_path):
    (tmp_path / "out").mkdir()
    corrected = shutil.copy(days[1]["ct_structures"], tmp_path / "out/A_day1_ct.seg.nrrd")
    table = cohort({"patient": "A", "ct": days[1]["ct"], "ct_structures": corrected})
    [outcome] = run(table, study.DailyBatch(model=model), overwrite=True).outcomes
    assert "is one of the inputs" in outcome.message
    assert corrected.read_bytes() == days[1]["ct_structures"].read_bytes()


def test_a_mistake_common_to_all_rows_is_refused_at_once(days, model, cohort, tmp_path):
    table = cohort({"patient": "A", "ct": days[1]["ct"]})
    for plan, message in (
        (study.DailyBatch(), "no ct_structures to train on"),
        (study.DailyBatch(model=model, method="best"), "best is not a method"),
        (study.LinkedBatch(model=model), "is a model for `distmatch`"),
        (study.LinkedBatch(), "no column named mri"),
        (study.LinkedBatch(model=WITHOUT_ZONES, zones=True), "has not learned the gland's zones"),
    ):
        with pytest.raises(InputError, match=message):
            run(table, plan)
    assert not (tmp_path / "out").exists()


def test_an_mri_batch_also_contours_the_ct_of_a_row_that_has_one(pairs, cohort, tmp_path):
    batch = run(cohort(pairs[0], {"patient": "B", "mri": pairs[1]["mri"]}), study.LinkedBatch())
    assert [len(outcome.outputs) for outcome in batch.outcomes] == [2, 1]
    for name, scan in zip(batch.outcomes[0].outputs, ("mri", "ct"), strict=True):
        [score] = compare_files(tmp_path / "out" / name, pairs[0][f"{scan}_structures"]).scores
        assert score.agreement.dice > 0.75


def test_an_mri_batch_gives_zones_when_asked_and_only_then_works_again(pairs, cohort, command, read_csv, tmp_path):
    table, out = cohort(pairs[0]), tmp_path / "out"
    assert statuses(run(table, study.LinkedBatch())) == ["done"]
    [case] = command("batch", "lssm", table, "--out", out, "--zones", "--jobs", "1")["cases"]
    [row] = read_csv(out / "summary.csv")
    for path, scan in zip(case["outputs"], ("MRI", "CT"), strict=True):
        assert [each.name for each in sc.read_structures(path)] == ["Prostate", "Prostate_PZ", "Prostate_TZ"]
        gland, *zones = (float(row[f"{name} on {scan} (cc)"]) for name in ("Volume", "Prostate_PZ", "Prostate_TZ"))
        assert sum(zones) == pytest.approx(gland, abs=0.02) and min(zones) > 3
    assert statuses(run(table, study.LinkedBatch(zones=True))) == ["unchanged"]


def test_a_batch_runs_on_a_dask_cluster(days, model, cohort, command, tmp_path):
    distributed = pytest.importorskip("distributed")
    table = cohort({"patient": "A", "ct": days[1]["ct"]}, {"patient": "A", "ct": "lost.nii"})
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        options = ("--model", model, "--out", tmp_path / "out", "--scheduler", cluster.scheduler_address)
        report = command("batch", "distmatch", table, *options)
        assert cluster.scheduler.n_tasks == 2
    assert report["counts"] == {"done": 1, "refused": 1}


@pytest.mark.parametrize("has_marker", [True, False])
def test_one_method_never_replaces_the_others_results(days, model, pairs, cohort, tmp_path, has_marker):
    table, out = cohort({"patient": "A", "ct": days[1]["ct"], "mri": pairs[0]["mri"]}), tmp_path / "out"
    study.batch(table, out, study.DailyBatch(model=model, method="mean"))
    if not has_marker:
        (out / ".shapecontour/method").unlink()
    before = {path: path.read_bytes() for path in out.glob("[!.]*")}
    with pytest.raises(InputError, match="holds the results of a batch of distmatch"):
        study.batch(table, out, study.LinkedBatch())
    assert {path: path.read_bytes() for path in out.glob("[!.]*")} == before


def test_a_batch_and_the_course_commands_share_one_record(days, cohort, read_csv, tmp_path):
    rows = [days[0], days[1], {"ct": days[3]["ct"]}]
    table, folder = cohort(*({"patient": "A", **row} for row in rows)), tmp_path / "out" / "patient_A"
    summary = read_csv(run(table, study.DailyBatch()).summary)
    assert [row["date"] for row in summary] == ["", "", "'2026-03-05"]
    drawn = sc.read_structures(days[1]["ct_structures"])[2]
    assert float(summary[1]["Bladder volume (cc)"]) == pytest.approx(drawn.volume_cc, rel=0.02)
    record = sc.course.read(folder)
    assert [record.status(day) for day in record.days] == ["accepted", "unreviewed"]
    assert record.path(record.day(2).contours).samefile(tmp_path / "out" / "A_day3_ct.dcm")

    dose = phantom_dose(sc.read_structures(days[0]["ct_structures"])[0].region)
    sc.course.change(folder, dose=dose, fractions=20)
    sc.course.accept(folder, 2, days[3]["ct_structures"])
    again = run(table, study.DailyBatch())
    assert statuses(again) == ["trained"] * 3
    assert again.outcomes[2].figures["Prostate volume (cc)"] == pytest.approx(31.1, rel=0.03)
    assert sc.course.report(folder).structures["Prostate"].in_gy.mean_gy == pytest.approx(6, rel=0.02)
    run(cohort({"patient": "A", **rows[0]}, {"patient": "A", **rows[2]}), study.DailyBatch())
    assert [day.date for day in sc.course.read(folder).days] == ["2026-03-05"]
