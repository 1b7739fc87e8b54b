"""Who may connect, the limits, TLS, and what is said when the node cannot start."""

import logging
import socket
import subprocess
import sys

import pytest
from dicom_network import LOOPBACK, dcmtk, eventually, reserved_port, rewritten, run_scu, store, storescp
from pydicom import dcmread, uid

import shapecontour as sc
from shapecontour.course import node


def files_held(site):
    return sum(row["files"] for row in site.held())


def test_only_the_given_titles_are_answered(site, patient):
    port = site.start().port
    assert run_scu("echoscu", port)
    assert not run_scu("echoscu", port, calling="STRANGER")
    assert not store(port, patient.scans[1][0], called="ANOTHER")
    assert site.held() == []


def test_it_listens_on_the_loopback_address_by_default(site, caplog):
    with caplog.at_level(logging.INFO, "shapecontour"):
        site.start()
    assert "SHAPECONTOUR on 127.0.0.1 port" in caplog.text


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_no_text_of_a_sender_becomes_a_path_or_reaches_the_log(site, patient, caplog):
    text = "../../Escaped"
    files = rewritten(patient.scans[1][:2], site.folder / "in", PatientID=text, SeriesInstanceUID=text)
    caplog.clear()
    with caplog.at_level(logging.INFO, "shapecontour"):
        site.start()
        site.send(*files)
        [held] = site.settled()
    assert (held["patient_id"], held["files"]) == (text, 2)
    assert [path for path in site.folder.rglob("*") if "Escaped" in path.name] == []
    assert (held["id"] in caplog.text, "Escaped" in caplog.text, "Phantom" in caplog.text) == (True, False, False)


def test_what_is_past_a_limit_is_refused_and_the_rest_is_kept(site, patient):
    port = site.start(limits=node.Limits(object_bytes=100_000, series_files=3, entries=2)).port
    assert not store(port, patient.dose)
    store(port, *patient.scans[1][:4])
    assert files_held(site) == 3
    store(port, patient.scans[2][0], patient.scans[3][0])
    assert files_held(site) == 4


def test_a_fast_sender_is_slowed(site, patient):
    site.start(limits=node.Limits(objects_per_second=4))
    site.send(*patient.scans[1][:5])
    written = [file.stat().st_mtime for file in site.courses.rglob("*.dcm")]
    assert (len(written), max(written) - min(written) > 0.7) == (5, True)


def test_an_association_past_the_limit_waits_until_a_silent_one_is_dropped(site):
    port = site.start(limits=node.Limits(associations=1, silent_seconds=3)).port
    sender = pytest.importorskip("pynetdicom").AE("LINAC")
    sender.add_requested_context(uid.CTImageStorage)
    first, second = (sender.associate(LOOPBACK, port, ae_title="SHAPECONTOUR") for _ in range(2))
    assert second.is_rejected
    eventually(lambda: first.is_aborted and run_scu("echoscu", port))


def test_a_slice_that_cannot_be_written_or_read_is_not_acknowledged(site, patient, full_disk):
    first, second = map(dcmread, patient.scans[1][:2])
    sender = pytest.importorskip("pynetdicom").AE("LINAC")
    sender.add_requested_context(uid.CTImageStorage, uid.ImplicitVRLittleEndian)
    association = sender.associate(LOOPBACK, site.start().port, ae_title="SHAPECONTOUR")
    with full_disk():
        status = association.send_c_store(first).Status
    assert (status, [path for path in site.courses.rglob("*") if path.is_file() and path.stat().st_size]) == (
        0xA700,
        [],
    )
    del second.PixelData
    assert [association.send_c_store(each).Status for each in (first, second)] == [0, 0xC000]
    association.release()
    assert files_held(site) == 1


@pytest.fixture
def certified(tmp_path, program):
    """Makes a key with a self-signed certificate for the loopback address."""

    def make(name):
        key, certificate = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:{LOOPBACK}".split()
        subprocess.run([program("openssl"), *request, "-keyout", key, "-out", certificate], capture_output=True)
        return key, certificate

    return make


def test_with_tls_only_trusted_peers_send_and_receive(site, patient, certified):
    ours, clinic, stranger = map(certified, ("node", "clinic", "stranger"))
    site.with_course(patient)
    compressed = site.folder / "compressed.dcm"
    subprocess.run([dcmtk("dcmcjpeg"), patient.scans[1][20], compressed], check=True)
    with reserved_port() as port:
        site.start(send=f"TPS@{LOOPBACK}:{port}", tls_key=ours[0], tls_certificate=ours[1], tls_trust=clinic[1])
        trusting = ("--add-cert-file", ours[1])
        assert not run_scu("echoscu", site.node.port)
        assert not run_scu("echoscu", site.node.port, "--enable-tls", *stranger, *trusting)
        with storescp(port, site.folder / "tps", "--enable-tls", *stranger, *trusting) as tps:
            with socket.create_connection((LOOPBACK, site.node.port)):  # It says nothing, and holds nobody up.
                slices = [*patient.scans[1][:20], compressed, *patient.scans[1][21:]]
                site.send("--propose-lossless", "--enable-tls", *clinic, *trusting, *slices)
            eventually(lambda: "TLS" in str(node.status(site.courses)["unsent"]))
            assert not any(tps.iterdir())
        with storescp(port, tps, "--enable-tls", *clinic, *trusting):
            eventually(lambda: not node.status(site.courses)["unsent"])
        assert dcmread(*tps.iterdir()).Modality == "RTSTRUCT"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"accept": []}, "only the senders that it is given"),
        ({"accept": " "}, "not an AE title"),
        ({"title": "SEVENTEEN_LETTERS"}, "not an AE title"),
        ({"send": "127.0.0.1:104"}, "not a DICOM destination"),
        ({"port": 70000}, "not a port"),
        ({"bind": ""}, "is empty"),
        ({"tls_key": __file__}, "own certificate"),
        ({"tls_certificate": __file__}, "TLS cannot be set up"),
    ],
)
def test_a_wrong_setting_is_refused_before_anything_is_made(tmp_path, settings, message):
    with pytest.raises(sc.InputError, match=message):
        node.Node(tmp_path / "courses", **{"accept": "LINAC", "port": 0, **settings})
    assert not any(tmp_path.iterdir())


def test_a_folder_or_a_port_has_one_node(site):
    port = site.start().port
    with pytest.raises(sc.InputError, match="Another node"):
        node.Node(site.courses, "LINAC", port=0)
    with pytest.raises(sc.InputError, match="cannot listen"):
        node.Node(site.folder / "other", "LINAC", port=port)


def test_without_pynetdicom_the_message_says_what_to_install(tmp_path, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "pynetdicom", None)
    assert ".[serve]" in command("serve", tmp_path, "--accept", "LINAC", "--port", "0")["error"]
