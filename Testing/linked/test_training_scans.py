import pydicom
import pytest

import shapecontour as sc
from shapecontour.io.dicom.writer import write_series
from shapecontour.phantom.pair import PhantomPair


def test_a_model_does_not_learn_from_an_adc_map(tmp_path):
    pairs = [PhantomPair(seed) for seed in range(3)]
    write_series(pairs[0].mri, tmp_path, modality="MR", patient_id="P0", patient_name="Phantom")
    for path in tmp_path.iterdir():
        dataset = pydicom.dcmread(path)
        dataset.SeriesDescription = "ep2d_diff_ADC"
        dataset.save_as(path)
    rows = [{"patient": f"P{pair.seed}", "mri": pair.mri, "mri_structures": [pair.mri_gland]} for pair in pairs]
    rows[0]["mri"] = tmp_path
    with pytest.raises(sc.InputError, match="ADC map"):
        sc.linked.train([sc.linked.read_case(row, "mri") for row in rows], "mri")
