import csv
import random

import pandas as pd
import pytest

COLUMNS = ["user_id", "poi_id", "timestamp", "latitude", "longitude"]


def table(names, at):
    rows = [[f"u{row}", f"p{row}", "2024-05-17T18:30:00Z", "40.7", "-74.0"] for row in range(len(names))]
    frame = pd.DataFrame(rows, columns=COLUMNS)
    frame.insert(at, "name", names)
    return frame


def typed(frame, separator):
    return "\n".join(separator.join(row) for row in [frame.columns, *frame.to_numpy()])


@pytest.mark.parametrize("separator", "\t,;")
@pytest.mark.parametrize("at", [0, 2, 5])
@pytest.mark.parametrize("between", [0, 1000])
def test_typed_quotes_swallow_no_rows(read, separator, at, between):
    names = ["Inn", '"Odd Bar', *["Deli"] * between, 'Subs 12"', '"The" Anchor', 'A "B" C', '"', '"Last']
    found = read(typed(table(names, at), separator))
    assert found.name.tolist() == names
    assert found.attrs["summary"]["rows_read"] == len(names)


@pytest.mark.parametrize("seed", range(12))
def test_rightly_quoted_cells_may_hold_anything(read, seed):
    rng = random.Random(seed)
    separator = ",\t"[seed % 2]
    names = ["x" + "".join(rng.choices(['"', separator, "\n", "a", "b"], k=rng.randrange(12))) for _ in range(200)]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    found = read(table(names, [0, 2, 5][seed % 3]).to_csv(index=False, sep=separator, quoting=quoting))
    assert found.name.tolist() == [" ".join(name.split()) for name in names]


def test_both_kinds_in_one_file_keep_their_line_numbers(read):
    names = ['"Odd Bar', '"Two\nlines"', '"Fish, chips"', 'Subs 12"', '"Open, and cut', "Inn"]
    found = read(typed(table(names, 5), ","))
    assert found.name.tolist() == ['"Odd Bar', "Two lines", "Fish, chips", 'Subs 12"', "Inn"]
    assert found.attrs["summary"]["skipped"] == {"malformed": {"count": 1, "first_line": 7}}
