"""Suppliers' price lists."""

import csv


def cents(price):
    return int(float(price) * 100)


def total(path):
    with path.open(encoding="utf-8", newline="") as rows:
        return sum(cents(row["price"]) for row in csv.DictReader(rows, delimiter=";"))
