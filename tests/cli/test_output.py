from slurmroll_apps.cli.output import fitted, indented, table


def test_a_tables_last_column_wraps_within_itself_and_keeps_host_lists_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    rows = [(("vacate", "waits for the jobs that run on gpu-st-t4-[1-20]"), ""), (("undo", ""), "")]

    assert [line.text for line in fitted(indented(table(rows)))] == [
        "  vacate  waits for the jobs that run on",
        "          gpu-st-t4-[1-20]",
        "  undo",
    ]
