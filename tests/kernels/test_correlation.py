import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edgeasd.kernels.correlation import Correlator


@given(
    count=st.integers(1, 3), length=st.integers(1, 300), reach=st.integers(0, 100), seed=st.integers(0, 99)
)
def test_it_is_numpys_correlation(count, length, reach, seed):
    signal, *patterns = np.random.default_rng(seed).standard_normal((1 + count, length), np.float32).clip(0)
    expected = [np.correlate(np.pad(signal, reach), pattern) for pattern in patterns]
    np.testing.assert_allclose(Correlator(np.array(patterns), reach)(signal), expected, rtol=1e-5)
