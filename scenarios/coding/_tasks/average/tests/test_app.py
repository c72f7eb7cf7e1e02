import unittest

import app


class Test(unittest.TestCase):
    def test_the_average_keeps_its_fraction(self):
        assert app.average([1, 2]) == 1.5
        assert app.average([4]) == 4
