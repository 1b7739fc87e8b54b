import base64
import io
import os
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image as Pillow

from shapecontour import distmatch, linked, study
from shapecontour.cli.main import main
from shapecontour.core.progress import run_steps
from shapecontour.errors import InputError
from shapecontour.io.cohort import read_cohort
from shapecontour.io.images import read_image
from shapecontour.io.volumes import write_volume
from shapecontour.phantom.pair import PhantomPair
from shapecontour.study.shape_curves import mean_curve

ODD_NAME = '=O\'Neil <b>"007"</b> & Co'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def run(table, plan, **options):
    return study.evaluate(table, table.parent / "out", plan, **options)


@pytest.fixture(scope="module")
def course(days, tmp_path_factory):
    """A planning day, two good days, a lost one and one without contours."""
    table, name = tmp_path_factory.mktemp("study") / "course.csv", ODD_NAME.replace('"', '""')
    cells = [*(day.values() for day in days[:3]), ("lost.nii", "lost.dcm"), (days[3]["ct"], "")]
    table.write_text("patient,ct,ct_structures\n" + "".join(f'"{name}",{ct},{contours}\n' for ct, contours in cells))
    progress = []
    result = study.evaluate(table, table.parent / "out", study.DailyValidation(), progress=progress.append)
    assert [step.fraction for step in progress] == pytest.approx(sorted(step.fraction for step in progress))
    return result


def test_the_fit_beats_the_unfitted_mean_and_a_lost_case_is_counted(course):
    found = {(each.structure, each.method): each for each in course.summaries()}
    assert len(found) == 9
    assert all((each.scored, each.cases) == ((1, 2) if each.method == "global" else (2, 3)) for each in found.values())
    for organ in ("Prostate", "Rectum", "Bladder"):
        fitted = found[organ, "regional"]
        assert fitted.dice > max(0.85, found[organ, "mean"].dice)
        assert fitted.dice_with_unscored_as_zero == pytest.approx(fitted.dice * 2 / 3)
    assert "Rows without contours took no part: line 6." in course.notes


def test_a_score_is_what_the_commands_give_from_the_earlier_days(course, days, command, read_csv, tmp_path):
    model, out = tmp_path / "m.model", tmp_path / "day1.seg.nrrd"
    command("distmatch", "train", "--case", *days[0].values(), "--case", *days[1].values(), "--out", model)
    command("distmatch", "segment", days[2]["ct"], "--model", model, "--out", out)
    compared = command("compare", out, days[2]["ct_structures"], "--image", days[2]["ct"])["structures"]
    rows = [row for row in read_csv(course.scores) if (row["line"], row["method"]) == ("4", "regional")]
    assert {row["patient"] for row in rows} == {f"'{ODD_NAME}"}
    for measure in ("dice", "hausdorff_mm"):
        expected = {name: scores[measure] for name, scores in compared.items()}
        assert {row["structure"]: float(row[measure]) for row in rows} == pytest.approx(expected, abs=1e-4)


def test_the_report_keeps_names_as_text_and_loads_nothing(course):
    page = Page(course.report.read_text("utf-8"))
    names = {name for name, _ in page.tags}
    assert ODD_NAME in page.texts and any("lost.dcm does not exist" in text for text in page.texts)
    assert {"svg", "table"} <= names and not names & {"b", "script", "link", "a", "iframe"}
    pictures = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(pictures) == 3
    for source in pictures:
        pixels = np.array(Pillow.open(io.BytesIO(base64.b64decode(source.removeprefix("data:image/jpeg;base64,")))))
        assert (np.ptp(pixels, axis=2) > 80).sum() > 500


def test_a_browser_reads_the_report_as_it_was_meant(course, program, tmp_path):
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    options = ["--headless", *quiet.split(), "--disable-sync", *as_root, f"--user-data-dir={tmp_path}", "--dump-dom"]
    options.append("--host-resolver-rules=MAP * ~NOTFOUND")
    shown = subprocess.run([program("chromium"), *options, course.report.as_uri()], capture_output=True, check=True)
    assert Page(shown.stdout.decode()).tags == Page(course.report.read_text("utf-8")).tags


def test_a_mode_brings_the_model_nearer_to_an_unseen_day(course):
    assert mean_curve([curve.explained for curve in course.curves]) == pytest.approx([0, 1])
    without, with_one = mean_curve([curve.errors_mm for curve in course.curves])
    assert 0 < with_one < without < 6


def test_an_earlier_report_is_refused_before_any_work(course):
    with pytest.raises(InputError, match="already exists"):
        (study.evaluate(course.report.parents[1] / "course.csv", course.report.parent, study.DailyValidation()))


def test_a_population_model_is_tested_on_the_other_patient(days, other_patient, cohort, command, tmp_path):
    table = cohort({"patient": "A", **days[0]}, {"patient": "B", **other_patient})
    with pytest.raises(InputError, match="population=True"):
        run(table, study.DailyValidation())
    report = command("evaluate", "distmatch", table, "--population", "--out", tmp_path / "out", "--jobs", 1)
    assert report["design"].startswith("Leave-one-out over 2 patients")
    scored = {each["method"]: each["scored"] for each in report["overview"]}
    assert scored == {"regional": 2, "mean": 2}
    assert "global method is left out" in report["cautions"][-1]


def test_a_copy_of_a_patient_does_not_count_as_another(days, cohort):
    with pytest.raises(InputError, match="A, B count as one patient"):
        run(cohort({"patient": "A", **days[0]}, {"patient": "B", **days[0]}), study.DailyValidation(population=True))


def test_kinds_stand_side_by_side_and_a_borrowed_appearance_is_declared(pairs, cohort):
    # Only the first patient is tested through fusion, which is the slow part.
    rows = [
        pairs[0],
        *({column: cell for column, cell in pair.items() if "ct" not in column.split("_")} for pair in pairs[1:]),
    ]
    result = run(cohort(*rows), study.LinkedValidation(kinds=("mri", "fused"), methods=("learned",)))
    found = {(each.structure, each.kind, each.method): each for each in result.summaries()}
    assert found["Prostate on MRI", "mri", "learned"].scored == 4
    assert found["Prostate on CT", "mri", "learned"].dice > 0.75
    assert found["Prostate on MRI", "fused", "learned"].scored == 0
    assert all("needs at least 3 patients" in trial.failure.message for trial in result.unscored)
    assert any("NCI-ISBI" in text for text in Page(result.report.read_text("utf-8")).texts)
    errors = mean_curve([curve.errors_mm for curve in result.curves])
    assert 0 < errors[-1] <= errors[0] < 2


def test_zones_are_scored_as_drawn_and_never_against_our_own(pairs, cohort, read_csv, tmp_path):
    pair = PhantomPair(0)
    gland, transition = (each.region.mask(pair.mri.grid) for each in (pair.mri_gland, pair.mri_transition_zone))
    drawn = {"Prostate": gland, "Prostate_PZ": gland & ~transition, "Prostate_TZ": gland & transition}
    write_volume((gland + drawn["Prostate_TZ"].astype(int)).astype(np.uint8), pair.mri.grid, tmp_path / "zones.nrrd")
    linked.segment(pairs[2]["mri"], zones=True).save(tmp_path / "ours.seg.nrrd")
    rows = [
        {"patient": "Drawn", "mri": pairs[0]["mri"], "mri_structures": "zones.nrrd"},
        {"patient": "No zones", "mri": pairs[1]["mri"], "mri_structures": pairs[1]["mri_structures"]},
        {"patient": "Unedited", "mri": pairs[2]["mri"], "mri_structures": "ours.seg.nrrd"},
    ]
    options = ["--zones", "--kinds", "shipped", "--jobs", "1", "--allow-flagged", "--out", tmp_path / "out"]
    assert main(["evaluate", "lssm", *map(str, [cohort(*rows), *options])]) == 3

    scores = {(row["patient"], row["method"], row["structure"]): row for row in read_csv(tmp_path / "out/scores.csv")}
    result = linked.segment(pairs[0]["mri"], zones=True)
    for name, truth in drawn.items():
        found = result.to_numpy(name)
        learned, intensity, unfitted = (
            float(scores["Drawn", method, f"{name} on MRI"]["dice"]) for method in ("learned", "intensity", "mean")
        )
        assert learned == pytest.approx(2 * (found & truth).sum() / (found.sum() + truth.sum()), abs=1e-3)
        assert learned > unfitted > 0.2 and intensity > 0.2
        assert "does not hold both zones" in scores["No zones", "learned", f"{name} on MRI"]["message"]
        assert "nobody has edited them" in scores["Unedited", "learned", f"{name} on MRI"]["message"]


def test_neither_training_nor_validation_takes_zones_on_ct_alone(pairs, cohort):
    with pytest.raises(InputError, match="CT does not show"):
        linked.train(cohort(*pairs), "ct", zones=True)
    with pytest.raises(InputError, match="CT does not show"):
        run(cohort(*pairs), study.LinkedValidation(kinds=("ct",), zones=True))


def test_the_fused_model_of_a_fold_is_the_one_that_training_gives(pairs, cohort):
    rows, plan = read_cohort(cohort(*pairs[:3])), study.LinkedValidation(kinds=("fused",))
    entries = [run_steps(plan.check(row)) for row in rows]
    [found] = run_steps(plan._models(entries, plan.kinds)).values()
    trained = linked.train([linked.read_case(row, "fused") for row in rows], "fused")
    assert found.summary() == trained.summary()
    assert np.array_equal(
        found.shapes.by_modality["CT"].components.modes, trained.shapes.by_modality["CT"].components.modes
    )


def test_a_ct_model_borrows_nothing_and_says_that_it_was_given_the_centre(pairs, cohort):
    result = run(cohort(*pairs), study.LinkedValidation(kinds=("ct",)))
    assert [(each.method, each.scored) for each in result.summaries()] == [("intensity", 4), ("mean", 4)]
    assert ["given the centroid" in caution for caution in result.cautions] == [True]


def test_a_training_scan_is_known_when_converted_reoriented_or_cropped(days, cohort, tmp_path):
    image = read_image(days[0]["ct"])
    copies = {
        "float": image.with_values(image.values.astype(np.float32)),
        "turned": image.transposed((1, 2, 0)).crop((slice(None, None, -1),) * 3),
        "cropped": image.crop((slice(2, None), slice(5, None), slice(9, -9))),
    }
    rows = [{"patient": "A", **days[0]}]
    for name, copy in copies.items():
        write_volume(np.ascontiguousarray(copy.values), copy.grid, tmp_path / f"{name}.nrrd")
        rows.append(rows[0] | {"ct": tmp_path / f"{name}.nrrd"})
    result = run(cohort(*rows), study.DailyValidation())
    assert {trial.failure.message[:32] for trial in result.trials} == {"This is the same scan as line 2,"}


def test_our_own_unedited_result_is_no_reference(days, model, cohort, tmp_path):
    distmatch.segment(days[1]["ct"], model).save(own := tmp_path / "own.seg.nrrd")
    rows = [{"patient": "A", **days[0]}, {"patient": "A", "ct": days[1]["ct"], "ct_structures": own}]
    result = run(cohort(*rows), study.DailyValidation(allow_flagged=True))
    assert result.trials and all("nobody has edited them" in trial.failure.message for trial in result.trials)
