import numpy as np

from shapecontour.dose.histogram import Histogram
from shapecontour.dose.picture import draw_histograms


def test_a_long_legend_is_wrapped_and_not_cut_off():
    histogram = Histogram(np.linspace(10, 0, 50), 5.0, 60.0, 30.0, uncovered_cc=2.0)
    names = ["Rectum", "PTV_Prostate_and_vesicles_6000_eval", "W" * 64]
    picture = draw_histograms(dict.fromkeys(names, histogram), dict.fromkeys(names, (200, 0, 0)), None, (300, 230), 140)
    is_ink = np.asarray(picture.convert("L")) < 200
    assert is_ink[-30:, 340:].any() and not is_ink[:, -1].any() and not is_ink[-1].any()
