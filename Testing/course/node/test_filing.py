"""What becomes of each thing that a clinic sends."""

import shutil

import pydicom
from dicom_network import eventually, instance_uids, referenced_slices, reserved_port, rewritten, storescp

import shapecontour as sc
from shapecontour.course import node


def test_a_plan_in_any_order_starts_a_course_and_a_day_comes_back_once(site, patient, command):
    with reserved_port() as port:
        site.start(send=f"TPS@127.0.0.1:{port}", goals=sc.dose.EXAMPLE_GOALS)
        site.send(*patient.scans[1], patient.structures[0], patient.dose)
        assert site.codes() == [("CT", "unknown-patient"), ("RTDOSE", "unknown-patient"), ("RTSTRUCT", "no-scan")]

        site.send(*patient.scans[0])
        eventually(lambda: site.codes() == [("RTDOSE", "no-plan")])
        site.send(patient.plan)
        site.emptied()
        listed = eventually(
            lambda: (found := command("serve", site.courses, "--list"))["courses"][0]["report"] and found
        )
        assert "cannot be reached" in listed["unsent"][0]["reason"]

        site.node.stop()
        with storescp(port, site.folder / "tps") as tps:
            site.start(send=f"TPS@127.0.0.1:{port}")
            eventually(lambda: not node.status(site.courses)["unsent"])
            [sent] = tps.iterdir()
            site.send(*patient.scans[0], patient.structures[0], patient.plan, patient.dose, *patient.scans[1], sent)
            site.emptied()
            assert (list(tps.iterdir()), node.status(site.courses)["unsent"]) == ([sent], [])

    course = sc.course.read(listed["courses"][0]["course"])
    [day] = course.days
    assert (course.plan.fractions, bool(day.mapped_dose), day.flags) == (20, True, ())
    assert course.path("goals.csv").exists()
    assert referenced_slices(sent) == instance_uids(patient.scans[1])
    assert min(row["dice"] for row in command("compare", sent, patient.structures[1])["structures"].values()) > 0.9

    site.send(patient.structures[1])
    assert site.codes() == [("RTSTRUCT", "needs-review")]
    assert sc.course.read(course) == course
    assert len(sc.distmatch.load_model(course.path(course.model)).days) == 1


def test_after_a_replan_a_person_chooses_the_course(site, patient, command):
    first = site.with_course(patient)
    site.start()
    site.send(*rewritten([*patient.scans[0], patient.structures[0]], site.folder / "replan", salt="replan"))
    site.emptied()
    site.send(*patient.scans[1], *patient.scans[2][:20])
    held, cut_short = sorted(site.settled(), key=lambda row: -row["files"])
    assert (held["code"], cut_short["code"]) == ("several-courses", "several-courses")

    node.release(site.courses, cut_short["id"], course=first)
    assert site.codes() == [("CT", "incomplete"), ("CT", "several-courses")]
    node.discard(site.courses, cut_short["id"])

    assert "not a course" in command("serve", site.courses, "--release", held["id"], "--course", "other")["error"]
    command("serve", site.courses, "--release", held["id"], "--course", first.name)
    site.emptied()
    days = {row["course"]: row["days"] for row in node.status(site.courses)["courses"]}
    assert (days.pop(str(first)), list(days.values())) == (1, [0])


def test_a_scan_that_may_not_be_a_day_of_the_course_is_held(site, patient, command):
    course, few = site.with_course(patient), patient.scans[1][:5]
    site.start()
    for code, changes in {
        "name-differs": {"PatientName": "Other^Man"},
        "before-treatment": {"StudyDate": "20260101"},
        "unknown-patient": {"PatientID": ""},
    }.items():
        site.send(*rewritten(few, site.folder / code, salt=code, **changes))
    assert site.codes() == [("CT", "before-treatment"), ("CT", "name-differs"), ("CT", "unknown-patient")]

    assert "holds nothing" in command("serve", site.courses, "--discard", f"../../{course.name}")["error"]
    for row in site.held():
        command("serve", site.courses, "--discard", row["id"])
    assert (site.held(), sc.course.read(course).days) == ([], ())


def test_a_second_scan_of_one_date_waits_and_can_replace_the_first(site, patient, course):
    site.courses = course.parent
    site.start()
    site.send(*rewritten(patient.scans[2], site.folder / "again", StudyDate="20260303"))
    [held] = site.settled()
    assert (held["code"], "as day 1 is" in held["reason"]) == ("refused", True)

    node.release(site.courses, held["id"], replacing=1)
    site.emptied()
    days = sc.course.read(course).days
    assert (len(days), days[0].series_uid) == (2, pydicom.dcmread(patient.scans[2][0]).SeriesInstanceUID)


def test_other_pixels_under_the_uids_of_a_day_are_kept_and_listed(site, patient, course):
    site.courses = course.parent
    site.start()
    pixels = pydicom.dcmread(patient.scans[2][20]).PixelData
    site.send(*rewritten(patient.scans[1][20:21], site.folder / "other", PixelData=pixels))
    [held] = site.settled()
    assert "different images at one position" in held["reason"]


def test_a_plan_that_comes_after_its_dose_gives_the_course_its_fractions(site, patient):
    course = sc.course.change(site.with_course(patient), fractions=5)
    site.start()
    site.send(patient.dose)
    site.emptied()
    assert (bool((plan := sc.course.read(course).plan).dose), plan.fractions) == (True, 5)
    site.send(patient.plan)
    site.emptied()
    assert sc.course.read(course).plan.fractions == 20


def test_a_day_that_meets_a_full_disk_is_filed_once_there_is_room(site, patient, full_disk):
    site.start()
    site.send(*patient.scans[1])
    aside = shutil.copytree(patient.course, site.folder / "aside")
    with full_disk():
        course = aside.rename(site.courses / "course")
        eventually(lambda: site.codes() == [("CT", "failed")])
    site.emptied()
    assert len(sc.course.read(course).days) == 1


def test_of_two_doses_or_two_structure_sets_none_is_chosen_without_a_person(site, patient):
    course, frame = site.with_course(patient), sc.course.read(patient.course).plan.frame_of_reference
    other = rewritten([patient.dose, patient.plan], site.folder / "other", salt="other", FrameOfReferenceUID=frame)
    planning = rewritten([*patient.scans[0][:5], patient.structures[0]], site.folder / "b", PatientID="B")
    revised = rewritten(planning[-1:], site.folder / "revised", SOPInstanceUID="1.2.3.4.5")
    site.start()
    site.send(patient.dose, patient.plan, *other, *planning, *revised)
    held = site.settled()
    assert [row["code"] for row in held if row["kind"] == "RTSTRUCT"] == ["several-plans"] * 2
    doses = [row for row in held if row["kind"] == "RTDOSE"]
    assert [row["code"] for row in doses] == ["another-dose"] * 2

    chosen = sc.dose.read_dose(doses[0]["folder"]).plan_uid
    node.release(site.courses, doses[0]["id"])
    eventually(lambda: len(site.held()) == len(held) - 2)
    assert sc.course.read(course).plan.plan_uid == chosen
    assert ("RTDOSE", "another-dose") in site.codes()
