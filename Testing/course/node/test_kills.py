"""Ten patients at once from DCMTK's storescu, with the node killed at each stage of its work."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pydicom
from dicom_network import (
    eventually,
    instance_uids,
    referenced_slices,
    reserved_port,
    rewritten,
    start_command,
    store,
    storescp,
)

import shapecontour as sc
from shapecontour.course import node


def test_nothing_acknowledged_is_lost_and_nothing_is_counted_twice(patient, tmp_path):
    courses, log, sendings, days = tmp_path / "courses", tmp_path / "log", [], {}
    for number in range(10):
        who = {"salt": str(number), "PatientID": f"SECRET-{number}", "PatientName": f"Secret^{number}"}
        plan = rewritten([*patient.scans[0], patient.structures[0]], tmp_path / f"plan{number}", **who)
        day = days[who["PatientID"]] = rewritten(patient.scans[1 + number % 3], tmp_path / f"day{number}", **who)
        in_pieces = [day[start : start + 12] for start in range(0, len(day), 12)]
        sendings.append([plan, *in_pieces] if number < 3 else [day, plan] if number < 6 else [plan + day])

    with reserved_port() as port, reserved_port() as tps_port, ThreadPoolExecutor(10) as pool:
        options = ("--port", port, "--send", f"TPS@127.0.0.1:{tps_port}", "--quiet-seconds", 8)
        process = start_command(log, courses, *options)

        def send(associations):
            for files in associations:
                eventually(lambda files=files: store(port, *files))

        def kill_when(condition):
            nonlocal process
            eventually(condition, 600)
            process.kill()
            process.wait()
            process = start_command(log, courses, *options)

        def count(pattern):
            try:
                return len(list(courses.glob(pattern)))
            except FileNotFoundError:
                return 0

        try:
            senders = [pool.submit(send, associations) for associations in sendings]
            kill_when(lambda: count("node/inbox/*/*.dcm") > 200)
            kill_when(lambda: all(sender.done() for sender in senders))
            kill_when(lambda: count("*/plan") >= 3)
            kill_when(lambda: count("*/days/*") >= 5)
            with storescp(tps_port, tmp_path / "tps") as tps:
                kill_when(lambda: any(tps.iterdir()))
                eventually(lambda: not (now := node.status(courses))["held"] and not now["unsent"], 600)
            eventually(lambda: log.read_text("utf-8").count("with 1 day(s)") and count("*/report.html") == 10, 600)
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert [sender.result() for sender in senders] == [None] * 10

    returned = {(pydicom.dcmread(file).PatientID, frozenset(referenced_slices(file))) for file in tps.iterdir()}
    assert returned == {(patient_id, frozenset(instance_uids(files))) for patient_id, files in days.items()}
    found = [sc.course.read(row["course"]) for row in node.status(courses)["courses"]]
    assert sorted((course.patient_id, len(course.days)) for course in found) == [(each, 1) for each in days]
    assert not any(course.day(1).accepted for course in found)
    assert "secret" not in log.read_text("utf-8").casefold()
    assert "Traceback" not in log.read_text("utf-8")
