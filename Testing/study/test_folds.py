from hypothesis import given
from hypothesis import strategies as st

from shapecontour.io.cohort import CohortRow
from shapecontour.study.folds import across_patients, same_patients, within_courses
from shapecontour.study.trials import Entry


def entry(patient, line, scan=None, patient_id=None):
    return Entry(CohortRow(patient, line), scans=(scan or str(line),), patient_ids=(patient_id,) * bool(patient_id))


def lines(entries):
    return [each.row.line for each in entries]


@given(st.lists(st.sampled_from("abcdefAB"), min_size=1), st.none() | st.integers(2, 9))
def test_every_scan_is_held_out_once_and_never_with_its_patient_in_training(names, count):
    folds = across_patients(same_patients([entry(name, line) for line, name in enumerate(names)]), count)
    assert sorted(line for fold in folds for line in lines(fold.tested)) == list(range(len(names)))
    for fold in folds:
        training, tested = ({each.row.patient.lower() for each in side} for side in (fold.training, fold.tested))
        assert not training & tested
        assert len(fold.training) + len(fold.tested) == len(names)


def test_one_patient_under_two_names_is_known_by_his_scan_or_his_id():
    entries = [entry("A", 0, "x"), entry("B", 1, "x", "77"), entry("C", 2, patient_id="77"), entry("D", 3)]
    assert list(map(lines, same_patients(entries))) == [[0, 1, 2], [3]]
    assert list(map(lines, same_patients(entries, trust_ids=False))) == [[0, 1], [2], [3]]


def test_the_planning_day_always_trains_and_courses_do_not_mix():
    entries = [entry(name, line) for line, name in enumerate("ABAABAC")]

    def sides(*scheme):
        return [(lines(fold.training), lines(fold.tested)) for fold in within_courses(entries, *scheme)]

    assert sides(None, None) == [([0, 3, 5], [2]), ([0, 2, 5], [3]), ([0, 2, 3], [5]), ([1], [4])]
    assert sides(2, None) == [([0, 3], [2, 5]), ([0, 2, 5], [3]), ([1], [4])]
    assert sides(None, 2) == [([0, 2], [3, 5])]


def test_a_scan_listed_twice_is_never_tested_on_a_model_of_itself():
    first, second = within_courses([entry("A", 0), entry("A", 1, "x"), entry("A", 2, "x")], None, None)
    assert lines(first.training) == [0]
    assert "same scan as line 1" in second.tested[0].failure.message
