"""Arguments that can't be used are refused before anything is read."""

from functools import partial

import pytest

import sandbox


@pytest.mark.parametrize("path", ["", "a\0b", "\ud800"], ids=ascii)
@pytest.mark.parametrize("function", [partial(sandbox.run, image="i"), sandbox.verify, sandbox.load_run])
def test_a_path_that_can_name_no_file(function, path):
    with pytest.raises(sandbox.InputError, match="is not a path"):
        function(path)


@pytest.mark.parametrize("keyword", [{"thresholds": ["a"]}, {"cluster": 3}, {"upstream_proxy": 3}], ids=str)
def test_an_argument_of_the_wrong_type(keyword):
    with pytest.raises(TypeError, match=next(iter(keyword))):
        sandbox.run("scenario.yaml", image="i", **keyword)
