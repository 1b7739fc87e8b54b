"""A series that is cut short is never contoured as if it were whole."""

import time

import pytest
from dicom_network import LOOPBACK, eventually, instance_uids, referenced_slices, rewritten, store
from pydicom import uid

import shapecontour as sc
from shapecontour.course import node
from shapecontour.course.node import wholeness


def associate(port):
    sender = pytest.importorskip("pynetdicom").AE("LINAC")
    sender.add_requested_context(uid.CTImageStorage, uid.ImplicitVRLittleEndian)
    return sender.associate(LOOPBACK, port, ae_title="SHAPECONTOUR")


def only_day(folder):
    course = sc.course.read(folder)
    [day] = course.days
    return referenced_slices(course.path(day.contours)), [flag.code for flag in day.flags]


def test_each_sign_of_a_loss_holds_the_series_until_the_rest_comes(site, patient):
    course, slices = site.with_course(patient), patient.scans[1]
    site.start()

    def other(name, files, **attributes):
        return rewritten(files, site.folder / name, salt=name, **attributes)

    site.send(*other("gap", slices[:4] + slices[5:9], InstanceNumber=None), *other("odd", slices[:9:2]))
    site.send(*other("late", slices[3:9]), *other("counted", slices[:5], ImagesInAcquisition=57), *slices[:36])
    held = site.settled()
    assert [row["code"] for row in held] == ["incomplete"] * 5
    for sign in ("Slices are missing", "4 of the image numbers", "start at 4", "has 57 images", "ends inside"):
        assert any(sign in row["reason"] for row in held), sign

    for file in slices[36:]:
        site.send(file)
    eventually(lambda: len(site.held()) == 4)
    assert only_day(course) == (instance_uids(slices), [])


def test_a_broken_transfer_is_held_across_a_restart_and_a_person_can_release_it(site, patient):
    course, slices = site.with_course(patient), patient.scans[1][:-2]
    site.start()
    store(site.node.port, "--abort", *slices)
    assert "broke off" in site.settled()[0]["reason"]
    site.node.stop()
    site.start()
    time.sleep(2)
    [held] = site.settled()
    assert "broke off" in held["reason"]

    node.release(site.courses, held["id"])
    site.emptied()
    assert only_day(course) == (instance_uids(slices), ["series-may-be-cut"])

    site.send(*patient.scans[1][-2:])
    site.emptied()
    assert only_day(course) == (instance_uids(patient.scans[1]), [])


def test_a_sender_may_pause_for_as_long_as_its_association_is_open(site, patient):
    course, slices = site.with_course(patient), patient.scans[1]
    association = associate(site.start(quiet_seconds=0).port)
    for file in slices:
        if file == slices[-2]:
            time.sleep(2)
            assert [row["code"] for row in site.held()] == ["waiting"]
        assert association.send_c_store(file).Status == 0
    association.release()
    site.emptied()
    assert (only_day(course), sc.course.read(course).revision) == ((instance_uids(slices), []), 2)


def test_the_length_of_earlier_days_ends_the_wait_and_a_shorter_day_is_flagged(site, patient, course):
    site.courses, slices = course.parent, patient.scans[2]
    site.start(quiet_seconds=3600)
    site.send(*slices[:-2])
    time.sleep(2)
    assert [row["code"] for row in site.held()] == ["waiting"]
    site.send(*slices[-2:])
    site.emptied()
    assert [day.flags for day in sc.course.read(course).days] == [(), (), ()]

    site.node.stop()
    site.start(quiet_seconds=0)
    site.send(*rewritten(slices[:-2], site.folder / "short", salt="short", StudyDate="20260310"))
    site.emptied()
    assert [flag.code for flag in sc.course.read(course).days[-1].flags] == ["series-may-be-cut"]


def test_a_day_of_a_usual_length_may_be_shorter_than_planning_and_cut_an_organ(site, patient, monkeypatch):
    monkeypatch.setattr(wholeness, "SHORTEST_USUAL_MM", 100)  # The phantom's scans are short.
    course, slices = site.with_course(patient), patient.scans[1][:40]
    site.start()
    site.send(*slices)
    site.emptied()
    assert "cut-by-scan" in only_day(course)[1]


def test_a_course_is_not_started_without_every_slice_that_its_structures_name(site, patient):
    site.start()
    site.send(*patient.scans[0][:-1], patient.structures[0])
    assert site.codes() == [("CT", "planning-scan"), ("RTSTRUCT", "incomplete")]
    assert node.status(site.courses)["courses"] == []
