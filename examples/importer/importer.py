import csv


def read_prices(path):
    with open(path, encoding="utf-8", newline="") as file:
        return {row["item"]: float(row["price"]) for row in csv.DictReader(file)}
