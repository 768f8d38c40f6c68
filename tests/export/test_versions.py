from dlan_tf.export.versions import version_folders, versions_in


def test_only_folders_named_by_an_integer_count(tmp_path):
    for name in ("10", "2", "0007", ".3.partial", "4a", "²", "latest", "9" * 30):
        (tmp_path / name).mkdir()
    (tmp_path / "5").touch()
    assert versions_in(tmp_path) == [2, 7, 10]
    assert version_folders(tmp_path)[7] == tmp_path / "0007"


def test_a_missing_base_has_no_versions(tmp_path):
    assert versions_in(tmp_path / "none") == []
