import numpy as np
import pytest

import initx

SCHEMES = [
    *("torch.default", "glorot_uniform", "he_uniform", "lecun_normal", "torch.kaiming_normal"),
    *("orthogonal", "normal:std=0.02", "random_uniform", "constant:value=0.1", "zeros"),
]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_inspect_and_diff_give_a_tensor_the_name_of_the_scheme_that_drew_it(tmp_path, scheme):
    path = tmp_path / "model.npz"
    np.savez(path, **{"fc.weight": initx.sample(scheme, (64, 160), layout="torch").astype("f4")})
    inspected = initx.inspect(path).rows()[0]["consistent_with"][0]
    assert (inspected, initx.diff(path, path).pairs[0].a_scheme) == (scheme, scheme)
