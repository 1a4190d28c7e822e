from nntypes.hal.json.positions import find_positions

TEXT = '\n{"a": [1, {"b": "x]}\\""},\r\n  {"c" : [[], 7]}],\n "d": {}}'


def test_locations_are_found_in_one_pass():
    positions = find_positions(TEXT, [("d",), ("a", 2, "c", 1), ("a", 1, "b"), ()])
    found = {path: (p.line, p.column, TEXT[p.start : p.end]) for path, p in positions.items()}
    assert found == {
        (): (2, 1, TEXT[1:]),
        ("a", 1, "b"): (2, 17, '"x]}\\""'),
        ("a", 2, "c", 1): (3, 15, "7"),
        ("d",): (4, 7, "{}"),
    }


def test_a_field_that_was_left_out_is_placed_at_its_parent():
    positions = find_positions(TEXT, [("d", "scale"), ("d",), ("a", 0, "x"), ("a", 0)])
    assert (positions["d", "scale"], positions["a", 0, "x"]) == (positions["d",], positions["a", 0])


def test_a_key_may_hold_what_a_path_is_written_with():
    text = '{"a": [1], "a[0]": 2}'
    assert text[find_positions(text, [("a[0]",)])["a[0]",].start] == "2"
