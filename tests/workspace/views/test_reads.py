"""Seeing which files were opened."""

from gungnir_loop.workspace.views.reads import Reads


def test_a_thousand_files_with_names_of_every_length_are_all_seen(tmp_path):
    names = {f"{number}{'x' * (number % 70)}" for number in range(1000)}
    reads = Reads(tmp_path, [""])
    for name in sorted(names):
        (tmp_path / name).write_text("")
    assert reads.finish() == names
