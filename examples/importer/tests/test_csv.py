from importer import read_prices


def prices_in(folder, text):
    (folder / "prices.csv").write_text(text, encoding="utf-8")
    return read_prices(folder / "prices.csv")


def test_plain(tmp_path):
    assert prices_in(tmp_path, "item,price\ntea,2.50\n") == {"tea": 2.5}


def test_empty(tmp_path):
    assert prices_in(tmp_path, "item,price\n") == {}


def test_bom(tmp_path):
    assert prices_in(tmp_path, "\ufeffitem,price\ntea,2.50\n") == {"tea": 2.5}
