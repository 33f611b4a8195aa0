import unittest
from pathlib import Path

from shop.prices import cents, total


class Prices(unittest.TestCase):
    def test_no_cent_is_lost(self):
        self.assertEqual(cents("19.99"), 1999)

    def test_a_list_with_decimal_points(self):
        self.assertEqual(total(Path("data/leeds.csv")), 125449)

    def test_a_list_with_decimal_commas(self):
        self.assertEqual(total(Path("data/bremen.csv")), 121750)
